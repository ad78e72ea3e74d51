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
    """What `glossax.load` returns. A sentence is a list of words, or a string with spaces between its words."""

    def __init__(self, source: str | os.PathLike[str], adapter: str | os.PathLike[str] | None = None) -> None:
        self._name = os.fspath(source)
        hosts.start()  # a missing device is found before any download
        found = model_sources.find_model(self._name, None if adapter is None else os.fspath(adapter))
        self._runner = predict.default_runner(found.load())
        self._heads: dict[str | None, tuple[Task[Any], Runner]] = {}

    def predict(
        self, inputs: Iterable[Any], *, task: str | None = None, confidence: bool = False, raw: bool = False
    ) -> list[Any]:
        """A prediction for each input: a sentence, a text, a pair of texts, or a question and its context.

        A sentence gets a dict for each word, and the others one dict; `docs/python.md` lists the keys. `task`
        chooses among several heads. With `raw`, each string is one sentence that has yet to be split into words.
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
        """For each sentence [words, width]: the mean of hidden states `layers`, by default the last four.

        `pooling` takes the `mean` of a word's pieces, or its `first`.
        """
        words = [python_words(item, number) for number, item in _numbered(sentences)]
        return embed.word_vectors(self._runner, words, layers, pooling)


def _numbered(inputs: Iterable[Any]) -> Iterable[tuple[int, Any]]:
    if isinstance(inputs, str | Mapping):
        raise UserError("give a list of inputs, even if there is only one")
    return enumerate(inputs, start=1)
