"""Scores a system that has split the text into other words or sentences, as the CoNLL 2018 scorer does."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glossax.messages import UserError
from glossax.tasks.comparing import percent
from glossax.tasks.task import Scores
from glossax.tasks.ud import ud_scores
from glossax.text.composing import composed
from glossax.text.conllu import Sentence

UNITS = ("tokens", "words", "sentences")

Span = tuple[int, int]  # of characters, not counting spaces


class _Word(NamedTuple):
    form: str  # in lower case
    start: int  # the words of a multiword token all have the token's span
    end: int
    is_part: bool  # of a multiword token


class _Side:
    """The gold or the system's sentences, laid over their text."""

    def __init__(self, sentences: Sequence[Sentence]) -> None:
        self.sentences = sentences
        self.sentence_spans: list[Span] = []
        self.token_spans: list[Span] = []
        self.words: list[_Word] = []
        self.heads: list[int | None] = []  # indices in `words`, and -1 for the root
        forms, offset = [], 0
        for sentence in sentences:
            first_word, first = len(self.words), offset
            for token in sentence.tokens:
                forms.append(_plain(token.form))
                start, offset = offset, offset + len(forms[-1])
                self.token_spans.append((start, offset))
                self.words += [_Word(_plain(word).lower(), start, offset, len(token.words) > 1) for word in token.words]
            self.sentence_spans.append((first, offset))
            self.heads += [head and first_word + head for head in sentence.heads]
        self.heads = [None if head is None else head - 1 for head in self.heads]
        self.text = "".join(forms)

    def place(self, offset: int) -> str:
        spans = zip(self.sentences, self.sentence_spans, strict=True)
        return next((one for one, (_, end) in spans if end > offset), self.sentences[-1]).place()


class Alignment:
    def __init__(self, gold: Sequence[Sentence], system: Sequence[Sentence]) -> None:
        """Raises UserError if the two have different texts."""
        self._gold, self._system = sides = _Side(gold), _Side(system)
        if self._gold.text != self._system.text:
            offset = sum(1 for _ in itertools.takewhile(bool, map(operator.eq, self._gold.text, self._system.text)))
            wanted, found = (repr(rest) if (rest := side.text[offset : offset + 20]) else "no more" for side in sides)
            raise UserError(
                f"the texts differ, apart from their spaces: the sentence at {self._system.place(offset)} has {found} "
                f"where that at {self._gold.place(offset)} has {wanted}"
            )
        self._pairs = list(_aligned(self._gold.words, self._system.words))

    def tallies(self) -> dict[str, tuple[int, int]]:
        """Returns the numerator and the denominator of the F1 of each of the `UNITS`."""
        gold, system = self._gold, self._system

        def of_spans(wanted: Sequence[Span], found: Sequence[Span]) -> tuple[int, int]:
            return 2 * len(set(wanted) & set(found)), len(wanted) + len(found)

        return {
            "tokens": of_spans(gold.token_spans, system.token_spans),
            "words": (2 * len(self._pairs), len(gold.words) + len(system.words)),
            "sentences": of_spans(gold.sentence_spans, system.sentence_spans),
        }

    def scores(self, metrics: Sequence[str] = ()) -> Scores:
        """Returns the F1 of each of the `UNITS`, and of these metrics of `ud_scores`."""
        return {unit: percent(*tally) for unit, tally in self.tallies().items()} | {m: self._f1(m) for m in metrics}

    def _f1(self, metric: str) -> float:
        """A gold word with no annotation is not scored, and nor is the system's word that is aligned with it."""
        answers, guesses = (ud_scores.answers(side.sentences, metric) for side in (self._gold, self._system))
        in_gold = {-1: -1} | {theirs: ours for ours, theirs in self._pairs}
        right = unscored = 0
        for ours, theirs in self._pairs:
            answer, guess = answers[ours], guesses[theirs]
            if None in answer:
                unscored += 1
            elif ud_scores.COLUMNS[metric][0] == "head":
                head = self._system.heads[theirs]
                right += head is not None and in_gold.get(head) == self._gold.heads[ours] and answer[1:] == guess[1:]
            else:
                right += ud_scores.agree(metric, answer, guess)
        return percent(2 * right, sum(None not in answer for answer in answers) + len(guesses) - unscored)


def _plain(form: str) -> str:
    return "".join(map(composed, form.split()))


def _aligned(gold: Sequence[_Word], system: Sequence[_Word]) -> Iterator[tuple[int, int]]:
    """Yields the indices of the words that match: by their spans, or around multiword tokens by their forms."""
    ours = theirs = 0
    while ours < len(gold) and theirs < len(system):
        if gold[ours].is_part or system[theirs].is_part:
            left, right = _around_multiword(gold, system, ours, theirs)
            common = _longest_common([gold[i].form for i in left], [system[i].form for i in right])
            yield from ((left[a], right[b]) for a, b in common)
            ours, theirs = left.stop, right.stop
        elif (gold[ours].start, gold[ours].end) == (system[theirs].start, system[theirs].end):
            yield ours, theirs
            ours, theirs = ours + 1, theirs + 1
        elif gold[ours].start <= system[theirs].start:
            ours += 1
        else:
            theirs += 1


def _around_multiword(gold: Sequence[_Word], system: Sequence[_Word], ours: int, theirs: int) -> tuple[range, range]:
    """Returns the words of both sides in the shortest stretch of text that splits no multiword token."""
    sides, at = (gold, system), [ours, theirs]
    leader = 0 if gold[ours].is_part else 1
    token, other = sides[leader][at[leader]], sides[1 - leader][at[1 - leader]]
    if not other.is_part and other.start < token.start:
        at[1 - leader] += 1
    first, end = list(at), token.end

    def upcoming() -> list[tuple[int, int]]:
        return [(sides[side][at[side]].start, side) for side in (0, 1) if at[side] < len(sides[side])]

    def is_within(word: _Word) -> bool:
        return word.start < end if word.is_part else word.end <= end

    while any(is_within(sides[side][at[side]]) for _, side in upcoming()):
        _, side = min(upcoming())
        if (word := sides[side][at[side]]).is_part:
            end = max(end, word.end)
        at[side] += 1
    return range(first[0], at[0]), range(first[1], at[1])


def _longest_common(left: Sequence[str], right: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yields the index pairs of a longest common subsequence."""
    lengths = [[0] * (len(right) + 1) for _ in range(len(left) + 1)]  # of the two suffixes
    for a in reversed(range(len(left))):
        for b in reversed(range(len(right))):
            matched = lengths[a + 1][b + 1] + 1 if left[a] == right[b] else 0
            lengths[a][b] = max(matched, lengths[a + 1][b], lengths[a][b + 1])
    a = b = 0
    while a < len(left) and b < len(right):
        if left[a] == right[b]:
            yield a, b
            a, b = a + 1, b + 1
        elif lengths[a][b] == lengths[a + 1][b]:
            a += 1
        else:
            b += 1
