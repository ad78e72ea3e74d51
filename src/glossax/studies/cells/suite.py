"""A benchmark's folder of tasks and languages, as the sources and targets of a study."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from glossax.configs import presets_of
from glossax.messages import UserError, warn
from glossax.storage import files
from glossax.studies.cells import corpora
from glossax.text import languages
from glossax.text.corpus import statistics
from glossax.text.formats import language_tables, parallel
from glossax.text.sources import locate
from glossax.workflows import settings
from glossax.workflows.settings import Values

RETRIEVAL = "retrieval"


class Suite:
    def __init__(self, values: Values) -> None:
        if not values["suite"] or not (folder := files.local_path(values["suite"])).is_dir():
            raise UserError("suite must be a folder with a folder for each task, such as pos, ner, qa and retrieval")
        if (
            values["data.train"]
            or values["data.test"]
            or settings.names(values, "sources") + settings.names(values, "targets")
        ):
            raise UserError("a benchmark takes all of its data from suite; for other files, use --config=transfer")
        if not (source := languages.code(values["source"])):
            raise UserError(f"source must be a language's code, such as en, not {values['source']}")
        self._values, self._source = values, source
        self.keys: Values = {}  # of the sources and the targets
        self.retrieval: dict[str, tuple[Path, Path]] = {}  # for each target, the source's file and its own
        self._sets: dict[str, dict[str, str]] = {}

        tasks = {path.name.lower(): path for path in sorted(folder.glob("[!.]*/"))}
        for task in corpora.listed(values["task"]) or tasks:
            if task not in tasks:
                raise UserError(f"{folder} has no folder {task}")
            if task == RETRIEVAL:
                self._add_retrieval(tasks[task])
            elif task in presets_of("finetune"):
                self._add_task(task, tasks[task])
            else:
                raise UserError(
                    f"{tasks[task]} is named for no task; use a preset such as pos, ner or qa, or retrieval"
                )
        if not self.keys:
            raise UserError(f"{folder} has no task to train on; for retrieval alone, use `glossax similarity`")
        for section in ("sources", "targets"):
            self.keys = settings.named_defaults(self.keys, section) | self.keys

    def facts(self) -> dict[str, Any]:
        """What the report needs to know of the test sets and their languages."""
        values, scored = self._values, {one["language"] for one in self._sets.values()}
        wals = language_tables.read_wals(values["wals"]).languages if values["wals"] else {}
        speakers = language_tables.read_speakers(locate.one_file(values["speakers"])) if values["speakers"] else {}
        return {
            "source": self._source,
            "sets": self._sets,
            "families": {code: own.family for code, own in wals.items() if code in scored},
            "speakers": {code: count for code, count in speakers.items() if code in scored},
            "world": {"languages": len(speakers), "speakers": sum(speakers.values())},
        }

    def _add_task(self, task: str, folder: Path) -> None:
        reader = corpora.reader(task, self._values["data.columns"])
        sets = _sets(folder, reader.suffixes)
        own = {
            split: [p for (_, code), by in sets.items() if code == self._source for p in by[split]]
            for split in ("train", "dev")
        }
        if not own["train"]:
            raise UserError(
                f"{folder} has no training file in {self._source}, such as {self._source}/train.tsv; or set source"
            )
        shared = {"task": task, "columns": self._values["data.columns"]}
        keys = shared | {"language": self._source} | {split: _listed(paths) for split, paths in own.items()}
        self.keys |= {f"sources.{task}.{key}": value for key, value in keys.items()}

        for (name, code), by_split in sets.items():
            if by_split["test"]:
                keys = shared | {"language": code, "test": _listed(by_split["test"])}
                self.keys |= {f"targets.{task}_{name}.{key}": value for key, value in keys.items()}
                self._describe(task, name, code, map(reader.text, reader.read(by_split["test"][0], "test")))
            elif code != self._source:
                warn(f"{task} has no test file for {name}, so it is not scored")
        if not any(by_split["test"] for by_split in sets.values()):
            raise UserError(f"{folder} has no test file")

    def _add_retrieval(self, folder: Path) -> None:
        sets = {key: next(itertools.chain(*reversed(by.values()))) for key, by in _sets(folder, "").items()}
        origins = [path for (_, code), path in sets.items() if code == self._source]
        if len(origins) != 1:
            raise UserError(f"{folder} must have one file in {self._source}, which the others translate")
        for (name, code), path in sets.items():
            if code != self._source:
                self.retrieval[f"{RETRIEVAL}_{name}"] = origins[0], path
                self._describe(RETRIEVAL, name, code, map(" ".join, parallel.read(path, 200).sentences))

    def _describe(self, task: str, name: str, code: str, texts: Iterable[str]) -> None:
        script = next(iter(statistics.script_shares(Counter(itertools.islice(texts, 200)))), "none")
        self._sets[f"{task}_{name}"] = {"task": task, "language": code, "script": script}


def _sets(folder: Path, suffixes: str | tuple[str, ...]) -> dict[tuple[str, str], dict[str, list[Path]]]:
    """The files of each data set, by its name and language, and then by split."""
    sets: dict[tuple[str, str], dict[str, list[Path]]] = defaultdict(lambda: {"train": [], "dev": [], "test": []})
    for path in filter(locate.is_data, locate.resolve(str(folder), suffixes)):
        name, code, split = languages.named(path, folder)
        sets[name, code][split].append(path)
    return sets


def _listed(paths: Iterable[Path]) -> str | None:
    return ",".join(map(str, paths)) or None
