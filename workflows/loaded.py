"""A model in the hands of a Python program."""

import functools
import os
from collections.abc import Iterable, Sequence

import numpy as np

from glossax.tasks.task import Task
from glossax.text.conllu import BLANK, Sentence
from glossax.text.messages import UserError
from glossax.workflows import embed, predict, sources

Sentences = Iterable[str | Sequence[str]]


class LoadedModel:
    """What `glossax.load` returns. A sentence is a list of words, or a string with spaces between its words."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        self._name = os.fspath(source)
        self._runner = predict.default_runner(sources.find_model(self._name).load())

    def predict(self, sentences: Sentences) -> list[list[dict[str, str | int]]]:
        """For each word, a dict of its `form` and whichever of `upos`, `head` and `deprel` the model predicts.

        Heads count from 1, and 0 is the root.
        """
        task = self._task
        examples = [
            Sentence.from_words(words, path="sentence", line_number=number)
            for number, words in enumerate(_split(sentences), start=1)
        ]
        return [_as_dicts(sentence) for sentence in predict.predict_all(task, self._runner, examples)]

    def embed(
        self, sentences: Sentences, layers: Sequence[int] | None = None, pooling: str = "mean"
    ) -> list[np.ndarray]:
        """For each sentence [words, width]: the mean of hidden states `layers`, by default the last four.

        `pooling` takes the `mean` of a word's pieces, or its `first`.
        """
        return embed.word_vectors(self._runner, _split(sentences), layers, pooling)

    @functools.cached_property
    def _task(self) -> Task:
        return predict.fitted_task(self._runner.model, self._name)


def _split(sentences: Sentences) -> list[list[str]]:
    if isinstance(sentences, str):
        raise UserError("give a list of sentences, not one string")
    split = [sentence.split() if isinstance(sentence, str) else list(sentence) for sentence in sentences]
    for number, words in enumerate(split, start=1):
        if not words:
            raise UserError(f"sentence {number} has no words")
        for word in words:
            if not isinstance(word, str) or not word or "\t" in word or "\n" in word:
                raise UserError(f"sentence {number}: {word!r} is not a word: a non-empty string with no tab or newline")
    return split


def _as_dicts(sentence: Sentence) -> list[dict[str, str | int]]:
    words: list[dict[str, str | int]] = [{"form": form} for form in sentence.words]
    for column in ("upos", "head", "deprel"):
        for word, value in zip(words, sentence.column(column), strict=True):
            if value != BLANK:
                word[column] = int(value) if column == "head" else value
    return words
