"""The data sets of a study: its sources, which models train on, and its targets, which they are only scored on."""

import dataclasses
import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glossax.configs import PRESETS
from glossax.messages import UserError
from glossax.storage import files
from glossax.tasks.registry import find_task
from glossax.tasks.task import Task
from glossax.text.sources import locate
from glossax.workflows import settings
from glossax.workflows.settings import Values, section_of

_SPLIT = re.compile(r"(?:^|[-_.])(?:ud[-_.])?(?:train|dev|test)(?=$|[-_.])", re.IGNORECASE)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Corpus:
    name: str
    language: str | None
    tasks: Sequence[str]  # the names of the presets that use this data; an empty list on a target means all
    data: Values  # `train`, `dev`, `test` and `columns`
    parallel: Path | None


def sources(values: Values) -> list[Corpus]:
    tasks = listed(values["task"])
    found = [_named(name, section_of(values, f"sources.{name}"), tasks) for name in settings.names(values, "sources")]
    if values["data.train"] or values.get("vary.data.train"):
        first = locate.resolve(values["data.train"] or listed(values["vary.data.train"])[0])[0]
        keys = section_of(values, "data") | {"task": None}
        found.insert(0, _named(name_of(first), keys, tasks))
    elif given := [key for key in ("dev", "parallel", "language") if values.get(f"data.{key}")]:
        raise UserError(f"data.{given[0]} needs data.train; for a named source, give sources.NAME.{given[0]}")
    if not found:
        raise UserError("no training data: give --config.data.train=FILE, or --config.sources.NAME.train=FILE")
    for source in found:
        if not (source.data["train"] or values.get("vary.data.train")):
            raise UserError(f"the source {source.name} has no training data: give sources.{source.name}.train")
    _check_distinct(found)
    # Test files under `data` serve every source that has none of its own.
    return [
        dataclasses.replace(one, data=one.data | {"test": one.data["test"] or values["data.test"]}) for one in found
    ]


def targets(values: Values) -> list[Corpus]:
    """Returns the test sets that models are scored on.

    They are each file of `data.test`, the test set of each source under `sources`, and each set under `targets`.
    """
    suffixes = tuple(suffix for task in listed(values["task"]) for suffix in reader(task).suffixes)
    paths = locate.resolve(values["data.test"], suffixes) if values["data.test"] else []
    names = [name_of(path) for path in paths]
    found = [
        _named(
            name if names.count(name) == 1 else str(path), {"test": str(path), "columns": values["data.columns"]}, []
        )
        for name, path in zip(names, paths, strict=True)
    ]
    for section in ("sources", "targets"):
        for name in settings.names(values, section):
            keys = section_of(values, f"{section}.{name}")
            if keys["test"]:
                found.append(_named(name, keys, listed(values["task"]) if section == "sources" else []))
            elif section == "targets":
                raise UserError(f"the target {name} has no data: give targets.{name}.test")
    if not found:
        raise UserError("no targets: give --config.data.test=FILES, or --config.targets.NAME.test=FILE")
    _check_distinct(found)
    return found


def suits(target: Corpus, task: str) -> bool:
    """Returns whether a model for `task` can be scored on the target.

    It can if the target names no task, or names one that reads the same kinds of file as `task`.
    """
    return not target.tasks or any(reader(own).suffixes == reader(task).suffixes for own in target.tasks)


@functools.cache
def reader(preset: str, columns: str | None = None) -> Task[Any]:
    if PRESETS.get(preset) != "finetune":
        tasks = ", ".join(name for name, command in PRESETS.items() if command == "finetune")
        raise UserError(f"unknown task {preset!r}; the tasks are {tasks}")
    return find_task(settings.preset(preset).task, columns)


def listed(text: str | None) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, (text or "").split(",")))))


def name_of(path: Path) -> str:
    """Returns a data set's name from its path: `wo_wtb` for `wo_wtb-ud-test.conllu`, and `wol` for `wol/test.txt`."""
    return _SPLIT.sub("", Path(files.plain_name(path)).stem).strip("-_.") or path.resolve().parent.name


def _named(name: str, keys: Values, tasks: Sequence[str]) -> Corpus:
    data = {key: keys.get(key) for key in ("train", "dev", "test", "columns")}
    file_name = name_of(locate.resolve(source)[0]) if (source := data["train"] or data["test"]) else ""
    codes = [match[1] for text in (file_name, name) if (match := re.fullmatch(r"([a-z]{2,3})(?:_.*)?", text))]
    return Corpus(
        name=name,
        language=keys.get("language") or next(iter(codes), None),
        tasks=listed(keys.get("task")) or tasks,
        data=data,
        parallel=locate.one_file(keys["parallel"]) if keys.get("parallel") else None,
    )


def _check_distinct(found: Sequence[Corpus]) -> None:
    names = [one.name for one in found]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise UserError(f"two data sets are called {repeated[0]}; give one of them once, or under another name")
