"""The tasks that can be fine-tuned, by name."""

from glossax.tasks.task import Task
from glossax.tasks.ud import Treebank
from glossax.text.messages import UserError

TASKS: dict[str, Task] = {
    "pos": Treebank(name="pos", tags=True, parses=False),
    "parse": Treebank(name="parse", tags=False, parses=True),
    "ud": Treebank(name="ud", tags=True, parses=True),
}


def find_task(name: str) -> Task:
    if name not in TASKS:
        raise UserError(f"unknown task {name!r}; the tasks are {', '.join(TASKS)}")
    return TASKS[name]
