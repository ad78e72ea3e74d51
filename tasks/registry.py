"""The tasks that can be fine-tuned, by name: all that the modules in and below this folder list in their `TASKS`."""

import importlib
import pkgutil
from typing import Any

import glossax.tasks
from glossax.messages import UserError
from glossax.tasks.task import Task

TASKS: dict[str, Task[Any]] = {
    task.name: task
    for module in pkgutil.walk_packages(glossax.tasks.__path__, "glossax.tasks.")
    for task in vars(importlib.import_module(module.name)).get("TASKS", ())
}


def find_task(name: str, columns: str | None = None) -> Task[Any]:
    """`columns` is the user's comma-separated list, if there is one."""
    if name not in TASKS:
        raise UserError(f"unknown task {name!r}; the tasks are {', '.join(TASKS)}")
    if columns and not TASKS[name].has_columns:
        raise UserError(f"the files of {name} have no columns to name")
    return TASKS[name].but(columns=[column.strip() for column in columns.split(",")]) if columns else TASKS[name]
