"""The tasks that can be fine-tuned, by name."""

from typing import Any

from glossax.tasks.classify import Classification
from glossax.tasks.ner import Entities
from glossax.tasks.normalize import Ranker
from glossax.tasks.normalize_thesis import Rewriter
from glossax.tasks.probe import Probe
from glossax.tasks.qa import Answering
from glossax.tasks.task import Task
from glossax.tasks.ud import Treebank
from glossax.text.messages import UserError

TASKS: dict[str, Task[Any]] = {
    task.name: task
    for task in (
        Treebank(name="pos", tags=True, parses=False),
        Treebank(name="parse", tags=False, parses=True),
        Treebank(name="ud", tags=True, parses=True),
        Probe(name="pos_probe"),
        Entities(name="ner"),
        Classification(name="nli", is_nli=True),
        Classification(name="classify"),
        Answering(name="qa"),
        Ranker(name="normalize"),
        Rewriter(name="normalize_thesis"),
    )
}


def find_task(name: str, columns: str | None = None) -> Task[Any]:
    """`columns` is the user's comma-separated list, if there is one."""
    if name not in TASKS:
        raise UserError(f"unknown task {name!r}; the tasks are {', '.join(TASKS)}")
    if columns and not TASKS[name].has_columns:
        raise UserError(f"the files of {name} have no columns to name")
    return TASKS[name].but(columns=[column.strip() for column in columns.split(",")]) if columns else TASKS[name]
