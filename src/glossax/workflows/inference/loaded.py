"""The model object that `glossax.load` returns."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from glossax.devices import hosts
from glossax.messages import UserError
from glossax.models.inference import Runner
from glossax.tasks.task import Request, Task
from glossax.tasks.words import python_words
from glossax.workflows import model_sources
from glossax.workflows.inference import embed, predict


class LoadedModel:
    """A model that is ready to predict and embed, as `glossax.load` returns it.

    Its methods take a sentence as a list of words, or as a string with spaces between its words.
    """

    def __init__(self, source: str | os.PathLike[str], adapter: str | os.PathLike[str] | None = None) -> None:
        self._name = os.fspath(source)
        hosts.start()  # reports a missing device before any model is downloaded
        found = model_sources.find_model(self._name, None if adapter is None else os.fspath(adapter))
        self._runner = predict.default_runner(found.load())
        self._heads: dict[str | None, tuple[Task[Any], Runner]] = {}

    def predict(
        self, inputs: Iterable[Any], *, task: str | None = None, confidence: bool = False, raw: bool = False
    ) -> list[Any]:
        """Returns a prediction for each input.

        Depending on the task, an input is a sentence, a text, a pair of texts, or a question and its context. The
        prediction for a sentence is a list with a dict for each word. For any other input it is one dict.
        `docs/python.md` lists the keys.

        `task` chooses the head, if the model has several. `confidence` adds each prediction's probability. With `raw`,
        each string is one sentence that has not yet been split into words.
        """
        if task not in self._heads:
            head, chosen = predict.choose_task(self._runner.model.heads, self._name, task)
            self._heads[task] = chosen, predict.with_checked_head(self._runner.with_head(head), chosen, self._name)
        chosen, runner = self._heads[task]
        request = Request(confidence=confidence, raw=raw)
        examples = [chosen.from_python(item, number, request) for number, item in _numbered(inputs)]
        return list(map(chosen.to_python, predict.predict_each(chosen, runner, examples, request, len(examples))))

    def embed(
        self, sentences: Iterable[str | Sequence[str]], layers: Sequence[int] | None = None, pooling: str = "mean"
    ) -> list[np.ndarray]:
        """Returns the word vectors of each sentence, as an array [words, width].

        The vectors are averaged over the hidden states `layers`, by default the last four. `pooling` is `mean` to
        average a word's pieces, or `first` to take its first piece.
        """
        words = [python_words(item, number) for number, item in _numbered(sentences)]
        return embed.word_vectors(self._runner, words, layers, pooling)


def _numbered(inputs: Iterable[Any]) -> Iterable[tuple[int, Any]]:
    if isinstance(inputs, str | Mapping):
        raise UserError("give a list of inputs, even if there is only one")
    return enumerate(inputs, start=1)
