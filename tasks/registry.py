"""Finds a task by name, or by the format of a file.

A module offers tasks by listing them in its `TASKS`. It may be in this package, or in another that is a plug-in.
"""

import importlib
import pkgutil
from pathlib import Path
from typing import Any

import glossax.tasks
from glossax import plugins
from glossax.messages import UserError
from glossax.tasks.task import Task
from glossax.text.corpus import documents

TASKS: dict[str, Task[Any]] = {
    task.name: task
    for module in pkgutil.walk_packages(glossax.tasks.__path__, "glossax.tasks.")
    for task in vars(importlib.import_module(module.name)).get("TASKS", ())
}

# The task whose reader is used to transliterate raw text in JSON. That reader finds a record's text, needs no label,
# and keeps the other fields.
FOR_JSON_TEXT = "classify"


def recognize(path: Path) -> str | None:
    """Returns the name of the built-in task whose format the file is in, or None for raw text."""
    if documents.is_parquet(path):
        return None
    for task in sorted(TASKS.values(), key=lambda task: task.recognition_order):
        if task.recognizes(path):
            return task.name
    return None


def task_names() -> list[str]:
    """Returns the names of the built-in tasks, and then of those from other packages."""
    return [*TASKS, *(name for name in plugins.names(plugins.TASK_GROUP) if name not in TASKS)]


def find_task(name: str, columns: str | None = None) -> Task[Any]:
    """Returns the task called `name`. `columns` is the user's comma-separated list of its files' columns, if any."""
    task = _from_another_package(name) or TASKS.get(name)
    if task is None:
        raise UserError(
            f"unknown task {name!r}; the tasks are {', '.join(task_names())}. "
            "If it comes from another package, install that package"
        )
    if not columns:
        return task
    if not task.has_columns:
        raise UserError(f"the files of {name} have no columns to name")
    return task.but(columns=[column.strip() for column in columns.split(",")])


def _from_another_package(name: str) -> Task[Any] | None:
    module = plugins.find_module(plugins.TASK_GROUP, name, is_built_in=name in TASKS)
    if module is None:
        return None
    tasks: list[Task[Any]] = getattr(module, "TASKS", [])
    for task in tasks:
        if task.name == name:
            return task
    raise UserError(f"the entry point of the task {name} names {module.__name__}, whose TASKS has no task of that name")
