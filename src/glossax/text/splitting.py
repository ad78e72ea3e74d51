"""Splits running text into words by rules, following the tokenisation of the training data.

The candidate cuts are Unicode's word boundaries (UAX 29, from the regex library) and both sides of each apostrophe. A
candidate's context is the text on its two sides. If that context occurs in the training data, the text is cut there if
it usually was in training. A token that was usually a multiword token in training is expanded into its words.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import regex

from glossax.text import composing, private
from glossax.text.composing import composed, lowered
from glossax.text.private import is_private

Rules = dict[str, Any]  # "cuts": {context: bool}, "words": {token: its words}, and "endings" such as n't

# The rules have this key if so many sentences begin in lower case, as transcriptions do, that the case says nothing.
LOWER_STARTS, _LOWER_STARTS_SHARE = "lower_starts", 0.25

# A candidate cut is described by five contexts, from the most specific (level 1) to the most general (level 5). The
# first three levels are lexical: they contain words. The others contain only classes of characters.
_LEXICAL_LEVELS = 3

_BOUNDARY = regex.compile(r"(?V1w)\b")
_APOSTROPHE = regex.compile(r"['’]")
_ENDING = regex.compile(r"\p{L}+['’]\p{L}+")
_WHOLE = regex.compile(r"(?:https?://|www\.)\S*[\w/]|\w[\w.+-]{0,63}@\w[\w.-]*\w|(?<!\w)[@#]\w+")
_LETTER, _DIGIT = regex.compile(r"[\p{L}\p{M}]"), regex.compile(r"\p{N}")
_ASCII = regex.compile(r"[!-~]+")


class Token(NamedTuple):
    form: str
    words: Sequence[str]  # more than one in a multiword token
    space_after: bool = True


def learn(sentences: Iterable[Sequence[Token]]) -> Rules:
    """Learns, from sentences that are already tokenised, the rules with which `split_tokens` tokenises new text.

    The rules say where to cut between tokens, and how to expand multiword tokens. They are saved with the model, so any
    rule that would contain private text, such as an e-mail address, is left out.
    """
    sentences = [[token._replace(form=composed(token.form)) for token in sentence] for sentence in sentences]
    has_spacing = any(not token.space_after for sentence in sentences for token in sentence)
    votes: dict[str, int] = defaultdict(int)
    readings: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    endings = Counter[str]()
    places: set[tuple[tuple[str, ...], bool]] = set()
    for sentence in sentences:
        for before, token in itertools.pairwise(sentence):
            if _ENDING.fullmatch(token.form):
                endings[_plain(token.form)] += 1 if not before.space_after and before.form[-1].isalpha() else -1
        for token in sentence:
            readings[_plain(token.form)][tuple(map(lowered, token.words))] += 1
        for forms in _runs(sentence, has_spacing):
            ends = set(itertools.accumulate(map(len, forms)))
            run = "".join(forms)
            # A context can reach past a punctuation mark to the next word, so a cut just outside a private span is
            # private too.
            near_private = {offset for start, end in private.spans(run) for offset in range(start - 1, end + 2)}
            for offset, contexts, default in _candidate_cuts(run):
                places.add((tuple(contexts), default))
                for context in contexts[_LEXICAL_LEVELS:] if offset in near_private else contexts:
                    votes[context] += 1 if offset in ends else -1
    usual = {form: counts.most_common(1)[0][0] for form, counts in readings.items()}
    rules = {
        "cuts": _needed({context: vote > 0 for context, vote in votes.items() if vote}, places),
        "words": {form: list(words) for form, words in sorted(usual.items()) if len(words) > 1},
        "endings": sorted(ending for ending, vote in endings.items() if vote > 0),
    }
    starts = [sentence[0].form[0] for sentence in sentences if sentence]
    lower, upper = sum(map(str.islower, starts)), sum(map(str.isupper, starts))
    return without_private(rules | ({LOWER_STARTS: True} if lower > _LOWER_STARTS_SHARE * (lower + upper) else {}))


def composed_rules(rules: Rules) -> Rules:
    """Returns the rules in NFC, as `split_tokens` needs them. glossax 0.1.0 stored words without composing them."""
    # Where both spellings have a rule, that of the composed one comes last and wins.
    cuts, words = (sorted(rules.get(name, {}).items(), key=_has_composed_key) for name in ("cuts", "words"))
    return rules | {
        "cuts": {composed(context): cut for context, cut in cuts},
        "words": {composed(form): list(map(composed, own)) for form, own in words},
        "endings": list(map(composed, rules.get("endings", ()))),
    }


def joined(earlier: Rules, new: Rules) -> Rules:
    """Merges the rules of an earlier model with those of the data that it is trained further on.

    The earlier rule wins a conflict, so that a few new sentences cannot overturn it.
    """
    earlier = composed_rules(earlier)
    return (
        new
        | earlier
        | {
            "cuts": dict(sorted((new.get("cuts", {}) | earlier["cuts"]).items())),
            "words": dict(sorted((new.get("words", {}) | earlier["words"]).items())),
            "endings": sorted({*earlier["endings"], *new.get("endings", ())}),
        }
    )


def without_private(rules: Rules) -> Rules:
    cuts = {context: cut for context, cut in rules.get("cuts", {}).items() if not _is_private_context(context)}
    words = {form: own for form, own in rules.get("words", {}).items() if not any(map(is_private, [form, *own]))}
    return rules | {"cuts": cuts, "words": words}


def has_words(rules: Rules) -> bool:
    """Returns whether the rules contain any word of the training data, as opposed to only classes of characters."""
    is_lexical = (int(context[0]) <= _LEXICAL_LEVELS for context in rules.get("cuts", ()))
    return bool(rules.get("words") or rules.get("endings") or any(is_lexical))


def split_tokens(text: str, rules: Rules) -> list[Token]:
    """Splits text into tokens. The rules match the text in NFC, but each form keeps the characters of `text`."""
    cuts, expansions = rules.get("cuts", {}), rules.get("words", {})
    tokens = []
    for written in text.split():
        run = composed(written)
        offsets = [offset for offset, contexts, default in _candidate_cuts(run) if _is_cut(contexts, default, cuts)]
        for start, end in itertools.pairwise([0, *offsets, len(run)]):
            form = _plain(run[start:end])
            fitting = [ending for ending in rules.get("endings", ()) if form != ending and form.endswith(ending)]
            if fitting and form not in expansions:
                offsets.append(end - max(map(len, fitting)))
        if run != written:
            offsets = composing.origins(written)[offsets, 0].tolist()
        for start, end in itertools.pairwise(sorted({0, *offsets, len(written)})):
            form = written[start:end]
            words = cased_like(composed(form), expansions.get(_plain(form), [form]))
            tokens.append(Token(form, words, end == len(written)))
    return tokens


def cased_like(form: str, words: Sequence[str]) -> list[str]:
    """Returns the lower-case words of a multiword token, with the capitals of its `form`."""
    if len(words) < 2 or not form[0].isupper():
        return list(words)
    if sum(map(len, words)) == len(form) and "".join(words) == "".join(letter.lower()[0] for letter in form):
        return [form[a:b] for a, b in itertools.pairwise(itertools.accumulate(map(len, words), initial=0))]
    return [word.upper() for word in words] if form.isupper() else [words[0].capitalize(), *words[1:]]


def possible_cuts(run: str) -> list[int]:
    """Returns the offsets in a run without spaces at which rules may cut it."""
    return [offset for offset, _, _ in _candidate_cuts(run)]


def unicode_cuts(run: str) -> list[int]:
    """Returns the offsets at which a run without spaces is cut if no rule has been learned."""
    if run.isascii() and run.isalnum():
        return []
    offsets = {match.start() for match in _BOUNDARY.finditer(run)} - {0, len(run)}
    for match in _WHOLE.finditer(run):
        offsets.difference_update(range(match.start() + 1, match.end()))
    return sorted(offsets)


def address_spans(run: str) -> list[tuple[int, int]]:
    """Returns the spans of the URLs and e-mail addresses in a run, up to their first letter that is not ASCII."""
    if not ("@" in run[1:] or "://" in run or "www." in run):
        return []
    parts = ((part.start(), _WHOLE.finditer(part[0])) for part in _ASCII.finditer(run))
    return [(at + one.start(), at + one.end()) for at, found in parts for one in found if one[0][0] not in "@#"]


def _has_composed_key(item: tuple[str, Any]) -> bool:
    return item[0] == composed(item[0])


def _is_cut(contexts: Sequence[str], default: bool, cuts: Mapping[str, bool]) -> bool:
    return next((cuts[context] for context in contexts if context in cuts), default)


def _needed(cuts: Mapping[str, bool], places: set[tuple[tuple[str, ...], bool]]) -> dict[str, bool]:
    """Returns `cuts` without the lexical rules that are redundant, because a more general rule decides the same.

    `places` has, for each candidate cut in the training data, its contexts and whether Unicode cuts there.
    """
    kept = {context: cut for context, cut in cuts.items() if int(context[0]) > _LEXICAL_LEVELS}
    for level in reversed(range(_LEXICAL_LEVELS)):
        for contexts, default in places:
            context, broader = contexts[level], contexts[level + 1 :]
            if context in cuts and cuts[context] != _is_cut(broader, default, kept):
                kept[context] = cuts[context]
    return dict(sorted(kept.items()))


def _is_private_context(context: str) -> bool:
    """Returns whether the words in a context are private.

    Any digit counts as private, because rules with a few digits each could be chained into a whole telephone number.
    """
    level, _, sides = context.partition(" ")
    # At levels 2 and 3 one side has only classes of characters, in which 0 stands for any digit.
    words_by_level = {"1": sides.replace(" ", "", 1), "2": sides.rpartition(" ")[0], "3": sides.partition(" ")[2]}
    lexical = words_by_level.get(level, "")
    return bool(_DIGIT.search(lexical)) or is_private(lexical)


def _runs(tokens: Sequence[Token], has_spacing: bool) -> Iterator[list[str]]:
    """Yields the forms of each run of tokens that have no space between them.

    If the data does not record spacing, it is assumed that there is no space beside punctuation.
    """
    run: list[str] = []
    for token, following in itertools.zip_longest(tokens, tokens[1:]):
        run.append(token.form)
        if has_spacing:
            is_last = token.space_after or following is None
        else:
            is_last = following is None or all(_kind(letter) in "a0" for letter in (token.form[-1], following.form[0]))
        if is_last:
            yield run
            run = []


def _candidate_cuts(run: str) -> Iterator[tuple[int, list[str], bool]]:
    """Yields each candidate cut in a run without spaces: its offset, its contexts, and whether Unicode cuts there."""
    if run.isascii() and run.isalnum():
        return
    by_unicode = {match.start() for match in _BOUNDARY.finditer(run)}
    offsets = by_unicode | {edge for match in _APOSTROPHE.finditer(run) for edge in match.span()}
    for match in _WHOLE.finditer(run):
        offsets.difference_update(range(match.start() + 1, match.end()))
    edges = sorted(offsets | {0, len(run)})
    atoms = [_plain(run[start:end]) for start, end in itertools.pairwise(edges)]
    for index in range(1, len(atoms)):
        left, right = atoms[max(index - 2, 0) : index], atoms[index : index + 2]
        # A punctuation mark is taken together with the word beyond it, which distinguishes l'|homme from aujourd'hui.
        near_left = "".join(left if _kind(left[-1][-1]) not in "a0" else left[-1:])
        near_right = "".join(right if _kind(right[0][0]) not in "a0" else right[:1])
        kinds_left, kinds_right = "".join(_kind(atom[-1]) for atom in left), "".join(_kind(atom[0]) for atom in right)
        contexts = [
            f"1 {near_left} {near_right}",
            f"2 {near_left} {kinds_right}",
            f"3 {kinds_left} {near_right}",
            f"4 {kinds_left} {kinds_right}",
            f"5 {kinds_left[-1]} {kinds_right[0]}",
        ]
        yield edges[index], contexts, edges[index] in by_unicode


def _plain(text: str) -> str:
    return lowered(text).replace("’", "'")


def _kind(character: str) -> str:
    """Returns a character's class: "a" for a letter, "0" for a digit, and otherwise the character itself."""
    if _LETTER.match(character):
        return "a"
    return "0" if _DIGIT.match(character) else character
