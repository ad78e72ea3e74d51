"""The annotated data of a fine-tuning run: that under `data`, and each set under `joint`."""

import dataclasses
import math
import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from glossax.messages import UserError, plural
from glossax.models.model import NO_ENCODER
from glossax.storage import files
from glossax.tasks.classify.classifier import Classification
from glossax.tasks.registry import find_task, task_names
from glossax.tasks.task import Task
from glossax.text import copies
from glossax.text.corpus import documents
from glossax.workflows.settings import Settings, declines_dev, names, preset_values, section_of
from glossax.workflows.training import splits

ByFile = dict[Path, list[Any]]

# A tenth of fewer examples is too few to choose a model by, and is better spent on training.
FEWEST_TO_HOLD_OUT = 100
_USUAL_DEV_SHARE = 0.1

# The share held out of a smaller data set, when a study or `adapt` needs dev scores to choose by.
DEV_SHARE_FOR_CHOOSING = 0.3

_HELD_OUT_NAME = re.compile(r"(?<![a-z])(dev|test)(?![a-z])", re.IGNORECASE)


class Declared(NamedTuple):
    """A data set that the config names, before its files are read."""

    name: str
    section: str  # of the config
    head: str
    reader: Task[Any]
    weight: float


@dataclasses.dataclass(frozen=True, kw_only=True)
class Dataset:
    declared: Declared
    given: list[Any]  # all examples of its training files, including any that were held out
    train: list[Any]
    dev: ByFile
    test: ByFile
    notes: list[str]  # what the user should know of how these were chosen
    warnings: list[str]


def declare(settings: Settings) -> list[Declared]:
    """The data sets of a run, the main one first. Sets of one task share a head, unless one asks for its own."""
    values = settings.values

    def reader(task: str, columns: str | None) -> Task[Any]:
        found = find_task(task, columns)
        options = section_of(preset_values(task), "head")
        if task == values["task"]:
            options |= section_of(values, "head")
        found = found.but(options=options, dropout=values["train.head_dropout"])
        return found.as_linear() if type(found) is Classification and values["model"] == NO_ENCODER else found

    main = values["task"]
    declared = [Declared(main, "data", main, reader(main, values["data.columns"]), 1.0)]
    for name in names(values, "joint"):
        section = f"joint.{name}"
        keys = section_of(values, section)
        task = keys["task"] or (name if name in task_names() else main)
        if name == main:
            raise UserError(f"{section}: {name} is already the name of the main data; choose another")
        if not keys["train"]:
            raise UserError(f"{section} has no training data: give --config.{section}.train=FILE")
        shared = [
            other.head for other in declared if other.reader.name == task and other.head not in _with_own_head(values)
        ]
        head = shared[0] if shared and not keys["own_head"] else name
        declared.append(Declared(name, section, head, reader(task, keys["columns"]), keys["weight"]))
    return declared


def load(declared: Declared, paths: dict[str, list[Path]], settings: Settings) -> Dataset:
    task, section = declared.reader, declared.section
    given, dev, test = (
        {path: task.read(path, split) for path in paths[f"{section}.{split}"]} for split in ("train", "dev", "test")
    )
    notes = []
    if settings.values["data.group_copies"]:
        for path in documents.swept_in(list(given), [*dev, *test], settings.values[f"{section}.train"]):
            notes.append(f"leaving {path} out of {section}.train, since the run is scored on it")
            del given[path]
    train = joined(given)
    # A treebank's folder, given whole, is the usual cause.
    suspects = [path for path in given if len(given) > 1 and _HELD_OUT_NAME.search(path.name)]
    warnings = [f"{section}.train includes {path}, so no score on that file will be fair" for path in suspects]
    suffix = Path(files.plain_name(next(iter(given)))).suffix
    main = section_of(settings.values, "data") if section == "data" else {}

    def groups(examples: Sequence[Any]) -> Sequence[Hashable]:
        if not settings.values["data.group_copies"]:
            return range(len(examples))
        return [copies.fingerprint(task.group(example)) for example in examples]

    if folds := main.get("folds"):
        if test:
            raise UserError("with data.folds, a fold of data.train is the test set; leave data.test out")
        train, tested = splits.take_fold(train, groups(train), folds, main["fold"])
        test = {Path(f"fold-{main['fold']}{suffix}"): tested}
        notes.append(f"testing on fold {main['fold']} of {folds}: {plural(len(tested), 'example')}")
    elif main.get("fold"):
        raise UserError("data.fold needs data.folds")

    if dev and not task.can_score(joined(dev)):
        raise UserError(
            f"{section}.dev lacks the annotation for {task.metric}, which chooses the best model: "
            f"{next(iter(dev))}, read for the task {task.name}"
        )
    if not dev and not declines_dev(settings.values, f"{section}.dev"):
        share = settings.values["data.dev_share"] or (_USUAL_DEV_SHARE if len(train) >= FEWEST_TO_HOLD_OUT else 0)
        rest, held_out = splits.hold_out(train, groups(train), share)
        if task.can_score(held_out):
            notes.append(f"no {section}.dev: holding out {len(held_out):,} of {plural(len(train), 'training example')}")
            train, dev = rest, {Path(f"held-out{suffix}"): held_out}
        else:
            notes.append(f"no {section}.dev, and too few distinct annotated examples to hold any out")

    if max_examples := settings.values.get(f"{section}.max_examples"):
        notes.append(f"training on {min(max_examples, len(train)):,} of {plural(len(train), 'example')}")
        train = splits.cap(train, max_examples, settings.seed)
    if (most := settings.values["data.max_dev_examples"]) and len(joined(dev)) > most:
        notes.append(f"using about {most:,} of the {len(joined(dev)):,} examples of {section}.dev")
        share = most / len(joined(dev))
        dev = {path: splits.cap(examples, math.ceil(share * len(examples)), 0) for path, examples in dev.items()}
    return Dataset(
        declared=declared, given=joined(given), train=train, dev=dev, test=test, notes=notes, warnings=warnings
    )


def joined(by_file: ByFile) -> list[Any]:
    return [example for examples in by_file.values() for example in examples]


def _with_own_head(values: dict[str, Any]) -> set[str]:
    return {name for name in names(values, "joint") if values[f"joint.{name}.own_head"]}
