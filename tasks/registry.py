"""Finds a task by name.

A module offers tasks by listing them in its `TASKS`. It may be in this package, or in another that is a plug-in.
"""

import importlib
import importlib.util
import pkgutil
from pathlib import Path
from typing import Any

import glossax.tasks
from glossax import plugins
from glossax.messages import UserError
from glossax.tasks.task import Task
from glossax.text.formats.tables.columns import named_columns


def _built_in() -> dict[str, Task[Any]]:
    """Only modules that mention TASKS are imported. The others may need JAX, which an ONNX model does without."""
    names = (module.name for module in pkgutil.walk_packages(glossax.tasks.__path__, "glossax.tasks."))
    specs = (importlib.util.find_spec(name) for name in names if name != __name__)
    offering = (spec.name for spec in specs if spec and spec.origin and b"TASKS" in Path(spec.origin).read_bytes())
    return {task.name: task for name in offering for task in vars(importlib.import_module(name)).get("TASKS", ())}


TASKS = _built_in()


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
    return task.but(columns=named_columns(columns))


def _from_another_package(name: str) -> Task[Any] | None:
    module = plugins.find_module(plugins.TASK_GROUP, name, is_built_in=name in TASKS)
    if module is None:
        return None
    tasks: list[Task[Any]] = getattr(module, "TASKS", [])
    for task in tasks:
        if task.name == name:
            return task
    raise UserError(f"the entry point of the task {name} names {module.__name__}, whose TASKS has no task of that name")
