"""A sentence whose predicted columns are being filled in."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from glossax.tasks import calibration
from glossax.tasks.task import Request, Task, softmax
from glossax.tasks.ud import morphology, mst
from glossax.text.conllu import BLANK, Sentence


class Draft:
    def __init__(self, task: Task[Any], sentence: Sentence, request: Request) -> None:
        self._task, self._sentence, self._request = task, sentence, request
        self.forms = sentence.words
        self.columns: dict[str, list[str]] = {}
        self._confidences: dict[str, list[float]] = {}
        self._of_heads = np.ones(len(sentence))

    def given(self, column: str) -> Sequence[str | None]:
        """Returns the input's own value of a column for each word if it is to be kept, and otherwise None."""
        if not self._request.complete:
            return [None] * len(self.forms)
        if column == "feats":
            return morphology.annotation([self._sentence], column)[0]
        return [None if value == BLANK else value for value in self._sentence.column(column)]

    def fill(self, column: str, values: Sequence[str], scores: np.ndarray, chosen: np.ndarray) -> None:
        """Sets a column to the predicted `values`, but keeps any value that the input gave.

        A value's confidence follows from the probability of its class in `chosen` [words], under `scores` [words,
        classes].
        """
        given = self.given(column)
        self.columns[column] = [kept or value for kept, value in zip(given, values, strict=True)]
        if self._request.confidence:
            confidences = self._task.calibrated(column, self._probabilities(column, scores, chosen)).tolist()
            self._confidences[column] = [1.0 if kept else own for kept, own in zip(given, confidences, strict=True)]

    def _probabilities(self, column: str, scores: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """A head's probability is its arc's marginal over trees. A relation's is that of the arc with that label.

        A model from release 0.1.0, which has no calibration, takes each column alone.
        """
        is_joint, words = calibration.TABLE in self._task.tables, np.arange(len(chosen))
        if is_joint and column == "head":
            self._of_heads = mst.marginals(scores)[words, chosen]
            return self._of_heads
        probabilities = softmax(scores)[words, chosen]
        return probabilities * self._of_heads if column == "deprel" else probabilities

    def attach(self, scores: np.ndarray) -> None:
        """Fills in the heads of the best tree that contains every given arc, for `scores` [words, 1 + words]."""
        scores = scores.astype(np.float64)
        bonus = (np.ptp(scores) + 1) * len(scores)
        for word, head in enumerate(self.given("head")):
            if head is not None:
                scores[word, int(head)] += bonus
        heads = mst.best_tree(scores)
        np.fill_diagonal(scores[:, 1:], -np.inf)
        self.fill("head", list(map(str, heads)), scores, heads)

    def finished(self) -> Sentence:
        sentence = dataclasses.replace(self._sentence.with_columns(self.columns), confidences=self._confidences)
        # The input's enhanced graph belongs to the input's tree. If it stayed beside a predicted tree, a scorer would
        # count it as predicted.
        has_new_heads = "head" in self.columns and None in self.given("head")
        return sentence.without_enhanced_graph() if has_new_heads else sentence
