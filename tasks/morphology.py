"""XPOS, features and lemmas: each is one class for a word, chosen by a linear layer and by what training saw."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from glossax.models.model import Labels
from glossax.tasks import lemmas
from glossax.text.conllu import BLANK, Sentence

COLUMNS = ("xpos", "feats", "lemma")

# A class that a word has had n times, under the same UPOS, has its probability multiplied by n plus this.
_UNSEEN_COUNT = 0.1


def annotation(sentences: Sequence[Sentence], column: str) -> list[list[str | None]]:
    """A column's values, with None for no annotation.

    `_` is itself a value, such as "no features", on a word that has a UPOS in a file that uses the column.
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
        return values
    return [
        [
            None if lemma is None or (lemma == BLANK != form) else str(lemmas.script_for(form, lemma))
            for form, lemma in zip(sentence.words, row, strict=True)
        ]
        for sentence, row in zip(sentences, values, strict=True)
    ]


def learn_labels(sentences: Sequence[Sentence]) -> Labels:
    labels = {}
    for column in COLUMNS:
        if found := {label for row in classes(sentences, column) for label in row if label is not None}:
            labels[column] = sorted(found | {str(lemmas.COPY)} if column == "lemma" else found)
    return labels


def count_classes(sentences: Sequence[Sentence], labels: Labels) -> dict[str, Any]:
    """By column, and then by word and UPOS, how often each class was seen."""
    lexicon = {}
    for column in COLUMNS:
        if column in labels:
            counts: dict[str, Counter[str]] = defaultdict(Counter)
            for sentence, row in zip(sentences, classes(sentences, column), strict=True):
                for form, upos, label in zip(sentence.words, sentence.column("upos"), row, strict=True):
                    if label is not None:
                        counts[_key(form, upos)][label] += 1
            lexicon[column] = {key: dict(seen) for key, seen in counts.items()}
    return lexicon


class Decoder:
    def __init__(self, column: str, labels: Sequence[str], counts: dict[str, dict[str, int]]) -> None:
        self._column, self._labels, self._counts = column, labels, counts
        self._indices = {label: index for index, label in enumerate(labels)}

    def scores(self, logits: np.ndarray, forms: Sequence[str], tags: Sequence[str]) -> np.ndarray:
        """`logits` [words, classes], weighed by the training data."""
        scores = logits.copy()
        for row, form, upos in zip(scores, forms, tags, strict=True):
            for label, count in self._counts.get(_key(form, upos), {}).items():
                row[self._indices[label]] += np.log1p(count / _UNSEEN_COUNT)
            if self._column == "lemma":
                row[~self._scripts.fitting(form)] = -np.inf
        return scores

    def value(self, index: int, form: str) -> str:
        return self._scripts.scripts[index].apply(form) if self._column == "lemma" else self._labels[index]

    @functools.cached_property
    def _scripts(self) -> lemmas.Scripts:
        return lemmas.Scripts(self._labels)


def _key(form: str, upos: str) -> str:
    return f"{form.lower()}\t{upos}"
