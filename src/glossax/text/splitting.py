"""Splits running text into sentences and words, following the tokenisation of the training data.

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

# A candidate cut is described by five contexts, from the most specific (level 1) to the most general (level 5). The
# first three levels are lexical: they contain words. The others contain only classes of characters.
_LEXICAL_LEVELS = 3

_BOUNDARY = regex.compile(r"(?V1w)\b")
_APOSTROPHE = regex.compile(r"['’]")
_ENDING = regex.compile(r"\p{L}+['’]\p{L}+")
_WHOLE = regex.compile(r"(?:https?://|www\.)\S*[\w/]|\w[\w.+-]{0,63}@\w[\w.-]*\w|(?<!\w)[@#]\w+")
_LETTER, _DIGIT = regex.compile(r"[\p{L}\p{M}]"), regex.compile(r"\p{N}")
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}+")
_CLOSING = regex.compile(r"[\p{Pe}\p{Pf}]+")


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
    return without_private(rules)


def composed_rules(rules: Rules) -> Rules:
    """Returns the rules in NFC, as `split_tokens` needs them. glossax 0.1.0 stored words without composing them."""
    # Where both spellings have a rule, that of the composed one comes last and wins.
    cuts, words = (sorted(rules.get(name, {}).items(), key=_has_composed_key) for name in ("cuts", "words"))
    return {
        "cuts": {composed(context): cut for context, cut in cuts},
        "words": {composed(form): list(map(composed, own)) for form, own in words},
        "endings": list(map(composed, rules.get("endings", ()))),
    }


def joined(earlier: Rules, new: Rules) -> Rules:
    """Merges the rules of an earlier model with those of the data that it is trained further on.

    The earlier rule wins a conflict, so that a few new sentences cannot overturn it.
    """
    earlier = composed_rules(earlier)
    return {
        "cuts": dict(sorted((new.get("cuts", {}) | earlier["cuts"]).items())),
        "words": dict(sorted((new.get("words", {}) | earlier["words"]).items())),
        "endings": sorted({*earlier["endings"], *new.get("endings", ())}),
    }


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
            words = list(expansions.get(_plain(form), [form]))
            if len(words) > 1 and form[0].isupper():
                words = [word.upper() for word in words] if form.isupper() else [words[0].capitalize(), *words[1:]]
            tokens.append(Token(form, words, end == len(written)))
    return tokens


def word_places(text: str, rules: Rules | None) -> list[tuple[int, int]]:
    """Returns the start and end of each token. With no rules it cuts at every candidate, and so at apostrophes too."""
    places: list[tuple[int, int]] = []
    for match in regex.finditer(r"[^\s\x1c-\x1f]+", text):
        if rules is None:
            cuts = [offset for offset, _, _ in _candidate_cuts(match[0])]
        else:
            cuts = list(itertools.accumulate(len(token.form) for token in split_tokens(match[0], rules)))[:-1]
        places += itertools.pairwise([match.start(), *(match.start() + cut for cut in cuts), match.end()])
    return places


def split_sentences(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    """Yields the tokens of each sentence.

    A sentence ends after final punctuation and any closing quotes or brackets, unless a lower-case letter follows.
    """
    start, ended = 0, False
    for index, (token, following) in enumerate(itertools.pairwise(tokens), start=1):
        form, next_start = composed(token.form), composed(following.form)[0]
        closes = _CLOSING.fullmatch(form) or form in "\"'"
        ended = bool(_SENTENCE_END.fullmatch(form) or (ended and closes))
        has_gap = token.space_after or (not form.isascii() and next_start.isalnum())
        if ended and has_gap and not (next_start.islower() or _CLOSING.match(next_start)):
            yield tokens[start:index]
            start, ended = index, False
    yield tokens[start:]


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
    unicode_cuts = {match.start() for match in _BOUNDARY.finditer(run)}
    offsets = unicode_cuts | {edge for match in _APOSTROPHE.finditer(run) for edge in match.span()}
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
        yield edges[index], contexts, edges[index] in unicode_cuts


def _plain(text: str) -> str:
    return lowered(text).replace("’", "'")


def _kind(character: str) -> str:
    """Returns a character's class: "a" for a letter, "0" for a digit, and otherwise the character itself."""
    if _LETTER.match(character):
        return "a"
    return "0" if _DIGIT.match(character) else character
