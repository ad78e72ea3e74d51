"""Finds the ends of sentences by rule, in text that is already split into tokens."""

import enum
from collections.abc import Iterable, Iterator, Sequence

import regex

from glossax.text.composing import composed, lowered
from glossax.text.splitting import Token

# Text with no punctuation, such as a transcript, would be one sentence. From this many tokens it is cut at a space, and
# from twice as many anywhere.
_LONG_SENTENCE = 500

# Thai and Lao have no full stop. A space ends a clause or a sentence, and counts as the latter after so many letters.
_THAI_SENTENCE = 60

_TERMINAL = regex.compile(r"\p{Sentence_Terminal}+")
_CLOSING = regex.compile(r"[\p{Pe}\p{Pf}]+")
_OPENING = regex.compile(r"[\p{Ps}\p{Pi}]+")
_INITIALS = regex.compile(r"(?:\p{L}\.)+\p{Lu}|(?!I)\p{Lu}")
_THAI = regex.compile(r"[\p{Thai}\p{Lao}]")

# Many languages write an ordinal with a full stop, but only German follows it with a capital letter.
_BEFORE_ORDINALS = regex.compile(r"d(?:er|ie|as|em|en|es)|[ai]m|zu[mr]|vom|beim|(?:sein|ihr)e[mnrs]?")
_MONTHS = regex.compile(r"jan(?:uar)?|februar|märz|april|mai|ju[nl]i|august|(?:septem|okto|novem|dezem)ber")


class Mark(enum.IntEnum):
    """What the rules make of the place after a token. A segmenter's weights depend on these numbers."""

    NONE = 0
    END = 1
    INITIAL = 2  # a full stop that belongs to a name's initial
    ORDINAL = 3
    CLOSING_FOLLOWS = 4  # final punctuation, with a closing quote or bracket attached to it


# The marks at which a sentence might seem to end, and does not.
FALSE_ENDS = (Mark.INITIAL, Mark.ORDINAL, Mark.CLOSING_FOLLOWS)


def split_sentences(tokens: Sequence[Token], lower_starts: bool = False) -> Iterator[Sequence[Token]]:
    return cut(tokens, (mark == Mark.END for mark in marks(tokens, lower_starts)))


def cut(tokens: Sequence[Token], is_end: Iterable[bool]) -> Iterator[Sequence[Token]]:
    """Yields the tokens of each sentence. The last token ends one, and so does a limit on their length."""
    start = 0
    for after, (token, ends) in enumerate(zip(tokens, is_end, strict=True), start=1):
        if ends or after == len(tokens) or after - start >= _LONG_SENTENCE * (1 if token.space_after else 2):
            yield tokens[start:after]
            start = after


def marks(tokens: Sequence[Token], lower_starts: bool = False) -> list[Mark]:
    """Returns the mark after each token.

    A sentence ends after final punctuation and any closing quotes or brackets, unless a lower-case letter follows.
    With `lower_starts`, it ends there too.
    """
    found, start, letters, ended = [], 0, 0, False
    for index, token in enumerate(tokens[:-1]):
        form, following = composed(token.form), tokens[index + 1]
        next_start, mark = composed(following.form)[0], Mark.NONE
        letters += len(form)
        # German closes a quotation with the marks that other languages open one with.
        is_attached = ended and not tokens[index - 1].space_after
        closes = ended and (_CLOSING.fullmatch(form) or form in "\"'" or (is_attached and _OPENING.fullmatch(form)))
        ended = bool(closes or _TERMINAL.fullmatch(form))
        if ended:
            opens = next_start.isalnum() or (_OPENING.match(next_start) and not following.space_after)
            has_gap = token.space_after or (not form.isascii() and opens)
            is_closed_next = _CLOSING.match(next_start) and following.space_after
            goes_on = is_closed_next or (next_start.islower() and not lower_starts)
            if _CLOSING.match(next_start) and not token.space_after:
                mark = Mark.CLOSING_FOLLOWS
            elif has_gap and not (goes_on or _closes_apart(tokens, start, index + 1)):
                mark = _of_full_stop(tokens[max(start, index - 2) : index], following) if form == "." else Mark.END
        elif token.space_after and letters >= _THAI_SENTENCE and _THAI.match(form[-1]) and _THAI.match(next_start):
            mark = Mark.END
        found.append(mark)
        if mark == Mark.END:
            start, letters, ended = index + 1, 0, False
    return [*found, Mark.END] if tokens else []


def _closes_apart(tokens: Sequence[Token], start: int, index: int) -> bool:
    """Whether a token is the French `»`, which follows a space. In German it opens a quotation."""
    earlier = tokens[max(start, index - _LONG_SENTENCE) : index]
    return tokens[index].form == "»" and tokens[index].space_after and any(token.form == "«" for token in earlier)


def _of_full_stop(before: Sequence[Token], following: Token) -> Mark:
    """`before` holds the two tokens before the full stop, or fewer at the start of a sentence."""
    if not before or before[-1].space_after:
        return Mark.END
    word = composed(before[-1].form)
    if _INITIALS.fullmatch(word) and (len(before) == 1 or before[0].space_after or before[0].form in ".-("):
        return Mark.INITIAL
    if word.isdecimal() and len(word) <= 3:
        has_article = len(before) == 2 and _BEFORE_ORDINALS.fullmatch(lowered(before[0].form))
        if len(before) == 1 or has_article or _MONTHS.fullmatch(lowered(following.form)):
            return Mark.ORDINAL
    return Mark.END
