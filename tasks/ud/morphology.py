"""Predicts a word's XPOS, features and lemma, each by classification.

A linear layer scores the classes. A lexicon then favours those that the same word had in the training data.
"""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from glossax.models.model import Labels
from glossax.tasks.ud import lemmas
from glossax.text.composing import composed, lowered
from glossax.text.conllu import BLANK, Sentence
from glossax.text.private import is_private

COLUMNS = ("xpos", "feats", "lemma")

Counts = dict[str, dict[str, int]]  # by word and UPOS, how often each class was seen
Lexicon = dict[str, Counts]  # by column

# If a word had a class n times in training, under the same UPOS, the class's probability is multiplied by `n +
# _UNSEEN_COUNT`.
_UNSEEN_COUNT = 0.1

# Added to the logit of a script that makes a lemma which the training data has, under the same UPOS.
_KNOWN_LEMMA = 3.0


def annotation(sentences: Sequence[Sentence], column: str) -> list[list[str | None]]:
    """Returns each sentence's values of a column, with None where a word is not annotated.

    `_` can mean "not annotated", or be a real value such as "no features". It counts as a real value if the word has a
    UPOS, and its file has some other value in this column.
    """
    values = [sentence.column(column) for sentence in sentences]
    used_in = {s.path for s, row in zip(sentences, values, strict=True) if set(row) != {BLANK}}
    return [
        [
            value if sentence.path in used_in and (value, upos) != (BLANK, BLANK) else None
            for value, upos in zip(row, sentence.column("upos"), strict=True)
        ]
        for sentence, row in zip(sentences, values, strict=True)
    ]


def classes(sentences: Sequence[Sentence], column: str) -> list[list[str | None]]:
    values = annotation(sentences, column)
    if column != "lemma":
        return [[None if value is None else composed(value) for value in row] for row in values]
    return [
        [_lemma_class(form, lemma) for form, lemma in zip(sentence.words, row, strict=True)]
        for sentence, row in zip(sentences, values, strict=True)
    ]


def learn_labels(sentences: Sequence[Sentence]) -> Labels:
    labels = {}
    for column in COLUMNS:
        if found := {label for row in classes(sentences, column) for label in row if label is not None}:
            labels[column] = sorted(found | {str(lemmas.COPY)} if column == "lemma" else found)
    return labels


def feature_sets(labels: Sequence[str]) -> tuple[tuple[int, ...], ...]:
    """Returns the features of each class of FEATS, numbered in order of appearance, so that new classes move none."""
    numbers: dict[str, int] = {}
    return tuple(tuple(numbers.setdefault(one, len(numbers)) for one in label.split("|")) for label in labels)


def count_classes(sentences: Sequence[Sentence], labels: Labels) -> Lexicon:
    lexicon: Lexicon = {}
    for column in COLUMNS:
        if column in labels:
            counts: dict[str, Counter[str]] = defaultdict(Counter)
            for sentence, row in zip(sentences, classes(sentences, column), strict=True):
                for form, upos, label in zip(sentence.words, sentence.column("upos"), row, strict=True):
                    if label is not None:
                        counts[_key(form, upos)][label] += 1
            lexicon[column] = {key: dict(seen) for key, seen in counts.items()}
    return public_lexicon(lexicon, labels)


def known_share(lexicon: Lexicon, sentences: Sequence[Sentence]) -> float | None:
    """Returns the share of the sentences' words that the lexicon has, counting only words that contain letters.

    Returns None if the lexicon is empty or there are no such words.
    """
    known = {composed(_word(key)) for counts in lexicon.values() for key in counts}
    words = [lowered(word) for sentence in sentences for word in sentence.words if any(map(str.isalpha, word))]
    return sum(word in known for word in words) / len(words) if known and words else None


def public_lexicon(lexicon: Lexicon, labels: Labels) -> Lexicon:
    """Returns the lexicon without private words, and without classes that `labels` lacks.

    The result is sorted, because in the data's order the words would spell out the training sentences.
    """
    public: Lexicon = {}
    for column, counts in lexicon.items():
        known = set(labels[column])
        public[column] = {}
        for key, seen in sorted(counts.items()):
            kept = {label: count for label, count in seen.items() if label in known}
            if kept and not is_private(_word(key)):
                public[column][key] = kept
    return public


def public_scripts(labels: Sequence[str], counts: Counts) -> list[int]:
    """Returns the indices of the lemma scripts that contain no part of a private word or lemma."""
    of_private, of_public = set[str](), set[str]()
    for key, seen in counts.items():
        if is_private(_word(key)):
            of_private.update(seen)
        else:
            of_public.update(seen)
    only_of_private = of_private - of_public
    return [
        index
        for index, script in enumerate(map(lemmas.parse, labels))
        if not script.is_private and not (script.spells_something and str(script) in only_of_private)
    ]


class Decoder:
    def __init__(self, column: str, labels: Sequence[str], counts: Counts, favours_lemmas: bool = False) -> None:
        """With `favours_lemmas`, a word is more likely to get a lemma that the lexicon has for any word."""
        self._favours_lemmas = favours_lemmas
        self._column, self._labels, self._stored = column, labels, counts
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        for key, seen in counts.items():
            self._counts[composed(key)].update(seen)  # glossax 0.1.0 stored words without composing them
        self._indices = {label: index for index, label in enumerate(labels)}

    def scores(
        self, logits: np.ndarray, forms: Sequence[str], tags: Sequence[str], only_best: bool = False
    ) -> np.ndarray:
        """Returns `logits` [words, classes], raised for the classes that the lexicon has for each word and its UPOS.

        A lemma script that cannot be applied to the word gets minus infinity. With `only_best`, that is
        checked only as far as it takes to get the best class right.
        """
        if not self._counts and self._column != "lemma":
            return logits
        scores = logits.copy()
        for row, form, upos in zip(scores, forms, tags, strict=True):
            for label, count in self._counts.get(_key(form, upos), {}).items():
                if label in self._indices:
                    row[self._indices[label]] += math.log1p(count / _UNSEEN_COUNT)
            if self._column == "lemma" and not (only_best and self._stays_best(int(row.argmax()), form, upos)):
                fits = self._scripts.fitting(form)
                row[~fits] = -np.inf
                for index in np.flatnonzero(fits).tolist() if self._favours_lemmas else ():
                    row[index] += _KNOWN_LEMMA * self._is_known(index, form, upos)
        return scores

    def value(self, index: int, form: str) -> str:
        return self._scripts.apply(index, form) if self._column == "lemma" else self._labels[index]

    def _stays_best(self, index: int, form: str, upos: str) -> bool:
        fits = self._scripts.scripts[index].fits(composed(form))
        return fits and (not self._favours_lemmas or self._is_known(index, form, upos))

    def _is_known(self, index: int, form: str, upos: str) -> bool:
        return _key(self._scripts.apply(index, form), upos) in self._lemmas

    @functools.cached_property
    def _lemmas(self) -> set[str]:
        """The key of each lemma in the lexicon. Its words are in lower case, so the scripts must be too."""
        keys = set[str]()
        for key, seen in self._counts.items():
            word, _, upos = key.partition("\t")
            keys.update(_key(lemmas.parse(label.lower()).apply(word), upos) for label in seen)
        return keys

    @functools.cached_property
    def _scripts(self) -> lemmas.Scripts:
        of_decomposed = {label for key, seen in self._stored.items() if key != composed(key) for label in seen}
        return lemmas.Scripts(self._labels, of_decomposed)


def _lemma_class(form: str, lemma: str | None) -> str | None:
    """Returns the word's lemma script, or None if there is no lemma or the script would contain private text."""
    if lemma is None or (lemma == BLANK and form != BLANK):
        return None
    script = lemmas.script_for(form, lemma)
    if script.spells_something and (script.is_private or is_private(form) or is_private(lemma)):
        return None
    return str(script)


def _word(key: str) -> str:
    return key.partition("\t")[0]


def _key(form: str, upos: str) -> str:
    return f"{lowered(form)}\t{composed(upos)}"
