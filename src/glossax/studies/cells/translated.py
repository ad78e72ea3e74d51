"""Translate-train and translate-test, as a further source and a further target of a transfer study."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from glossax import installation
from glossax.messages import UserError
from glossax.storage import cache, files
from glossax.studies.cells import corpora
from glossax.studies.cells.corpora import Corpus
from glossax.tasks.task import Task
from glossax.text.sources import locate
from glossax.workflows import settings
from glossax.workflows.settings import Values, section_of
from glossax.workflows.translations.aligners import STATISTICAL, Aligner
from glossax.workflows.translations.translating import Translation

SOURCE = "translate_train_"


def sources(values: Values) -> Values:
    """Returns the keys of a source for each target into whose language the training data is translated.

    Its file is in the cache. The aligner is the statistical one, since this process must leave the devices free.
    """
    added: Values = {}
    for name, keys in _translated(values, "translated_train"):
        tasks = corpora.listed(values["task"])
        if not values["data.train"] or len(tasks) > 1:
            raise UserError(f"translating for the target {name} needs data.train, and a study of one task")
        task, origin = corpora.reader(tasks[0], values["data.columns"]), locate.one_file(values["data.train"])
        translation = read(task, origin, "train", arguments := _arguments(keys, "translated_train"))
        key = cache.key(installation.version(), task.name, task.columns, files.checksum(origin), identity(arguments))
        path = files.cache_folder() / "translated" / f"{key}{translation.suffix}"
        if not path.exists():
            files.write_output(translation.annotated(Aligner(method=STATISTICAL)), path)
        added |= {f"sources.{SOURCE}{name}.train": str(path), f"sources.{SOURCE}{name}.language": keys["language"]}
    return settings.named_defaults(added, "sources") | added


def targets(values: Values, given: Sequence[Corpus]) -> Iterator[Corpus]:
    by_name = {one.name: one for one in given}
    for name, keys in _translated(values, "translated_test"):
        data = by_name[name].data | {"translation": _arguments(keys, "translated_test")}
        yield dataclasses.replace(by_name[name], name=f"{name}, translate-test", data=data, parallel=None)


def read(task: Task[Any], origin: Path, split: str, arguments: Values) -> Translation:
    examples = task.read(origin, split)
    if "file" in arguments:
        return Translation.from_file(task, origin, examples, Path(arguments["file"]))
    return Translation.by_lexicon(task, examples, Path(arguments["lexicon"]), backwards=split == "test")


def identity(arguments: Values) -> Values:
    return {kind: files.checksum(Path(path)) for kind, path in arguments.items()}


def _translated(values: Values, key: str) -> Iterator[tuple[str, Values]]:
    named = ((name, section_of(values, f"targets.{name}")) for name in settings.names(values, "targets"))
    return ((name, keys) for name, keys in named if keys[key] or keys["lexicon"])


def _arguments(keys: Values, key: str) -> Values:
    return {"file" if keys[key] else "lexicon": str(locate.one_file(keys[key] or keys["lexicon"]).absolute())}
