"""A model that is kept in memory, with what each of its heads needs to annotate documents."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from glossax.documents.document import Document
from glossax.models.inference import Runner
from glossax.tasks.task import Request, Task
from glossax.text.splitter import Splitter
from glossax.workflows import model_sources
from glossax.workflows.inference import annotating, predict, splitters


class Head(NamedTuple):
    task: Task[Any]
    runner: Runner
    splitter: Splitter

    def annotate(self, documents: Sequence[Document], lines: str = "auto") -> list[Document]:
        run = functools.partial(predict.predict_all, self.task, self.runner, request=Request(confidence=True))
        return annotating.annotate(self.task, run, splitters.with_lines(self.splitter, lines), documents)


class OpenModel:
    def __init__(self, name: str, adapter: str | None = None, segmenter: str | None = None) -> None:
        self.name, self.source = name, model_sources.find_to_run(name, adapter)
        self._borrowed = splitters.find(self.source, {}, segmenter) if segmenter else None
        self._segmenter = splitters.segmenter_of(self.source)
        self.runner = predict.load_runner(self.source)
        self._heads: dict[str | None, Head] = {}

    def head(self, name: str | None) -> Head:
        """Returns the head with this name or task, or else the first."""
        if name not in self._heads:
            head, task = predict.choose_task(self.runner.model.heads, self.name, name)
            runner = predict.with_checked_head(self.runner.with_head(head), task, self.name)
            self._heads[name] = Head(task, runner, self._borrowed or splitters.of(self._segmenter, task.tables))
        return self._heads[name]
