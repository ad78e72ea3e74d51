"""The models that a server has. They are all loaded when it starts, and a request can only pick one by its name."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glossax.documents.document import Document
from glossax.messages import UserError
from glossax.storage import run_layout
from glossax.tasks.classify.classifier import Classification
from glossax.tasks.qa.answering import Answering
from glossax.tasks.task import Task
from glossax.workflows.inference.opened import Head, OpenModel

Heads = dict[str, Head]
Models = dict[str, Heads]  # the first is the default

TEXT, TEXTS, PAIR, QUESTION = "text", "texts", "pair", "question"


def load(entries: Sequence[str]) -> Models:
    """Each entry is a model source, or `NAME=SOURCE`."""
    sources: dict[str, str] = {}
    for entry in entries:
        named = re.fullmatch(r"([\w.-]+)=(.+)", entry)
        name, source = named.groups() if named and not Path(entry).exists() else (_name_of(entry), entry)
        if name in sources:
            raise UserError(f"two models are called {name}; name one of them, as --model=NAME={source}")
        sources[name] = source
    return {name: _heads(OpenModel(source)) for name, source in sources.items()}


def find(models: Models, name: str | None) -> tuple[str, Heads]:
    """As in UDPipe, a name may stop at any of its hyphens."""
    fitting = [own for own in models if not name or own == name] or [
        own for own in models if own.startswith(f"{name}-")
    ]
    if not fitting:
        raise UserError(f"there is no model {name!r:.80}; the server has {', '.join(models)}")
    return fitting[0], models[fitting[0]]


def input_of(task: Task[Any]) -> str:
    """Returns what the task reads: running text, texts to classify, a pair of texts, or a text and a question."""
    if isinstance(task, Answering):
        return QUESTION
    if isinstance(task, Classification):
        return PAIR if task.is_nli or len(task.tables.get("columns", ())) == 3 else TEXTS
    return TEXT


def _name_of(source: str) -> str:
    path = Path(source).resolve()
    return path.parent.name if path.name == run_layout.MODEL else path.name


def _heads(model: OpenModel) -> Heads:
    """Each head runs once, so that a damaged model fails now and the first request is not slow."""
    names: list[str | None] = [name for name, head in model.runner.model.heads.items() if not head.is_pretraining]
    heads = {str(name): model.head(name) for name in names or [None]}
    for head in heads.values():
        kind, sample = input_of(head.task), "A short text."
        head.annotate([Document(sample, pair=sample if kind == PAIR else None, question=sample)])
    return heads
