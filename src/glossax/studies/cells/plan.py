"""From a study's config to its cells. A cell is an ordinary run, named for a hash of all that decides its result."""

import dataclasses
import functools
import hashlib
import itertools
import json
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from glossax.configs import PRESETS, keys
from glossax.configs.keys.key import Kind
from glossax.configs.keys.runs import MBERT
from glossax.configs.keys.studies import CROSS_LINGUAL
from glossax.configs.keys.words import PLAIN
from glossax.messages import UserError
from glossax.models import huggingface
from glossax.models.model import NO_ENCODER, SIZES
from glossax.storage import buckets, files
from glossax.storage.run_layout import CELLS, RunLayout
from glossax.studies import cost
from glossax.studies.cells import axes, corpora
from glossax.studies.cells.corpora import Corpus, listed
from glossax.text.corpus import documents
from glossax.text.inputs import loading
from glossax.text.sources import locate
from glossax.workflows import model_sources, planning, settings
from glossax.workflows.defaults import Defaults, belongs_to
from glossax.workflows.settings import Values, data_source, section_of
from glossax.workflows.training import datasets, resuming
from glossax.workflows.training.run import SPLITS, other_files
from glossax.workflows.training.start import checks, finding

_MOST_CELLS = 10_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cell:
    values: Values  # the run's config
    identity: Values  # the values that differ from the study's defaults, with checksums in place of paths
    where: Values  # its value on each axis, except for the seed and the tuned keys
    tuned: Values  # its value of each key under `tune`
    source: Corpus | None = None  # None for pretraining
    pretraining: "Cell | None" = None
    ticket: "Cell | None" = None  # whose trained weights give its mask
    compared: "Cell | None" = None  # whose mask it is compared with
    flops: float = 0

    @property
    def needs(self) -> list["Cell"]:
        """The cells that must finish first, and keep their weights."""
        return [cell for cell in (self.pretraining, self.ticket, self.compared) if cell]

    @property
    def name(self) -> str:
        return f"{self.values['preset']}-{digest(self.identity)}"

    @property
    def checkpoint_of(self) -> str | None:
        """The run outside the study, if this cell starts from one of that run's checkpoints."""
        if self.pretraining or axes.STEP not in self.where:
            return None
        return str(files.local_path(self.values["model"].rpartition("@")[0]).absolute())

    @property
    def label(self) -> str:
        place = self.where | self.tuned | {"seed": self.values["seed"]}
        return " ".join(f"{key}={value}" for key, value in place.items() if value is not None)


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:10]


def is_digest(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch("[0-9a-f]{10}", value) is not None


def model_identity(name: str, checksum: Callable[[Path], str] = files.checksum) -> str:
    """A checksum for a local model, so that it may move but not change. Any other model keeps its name."""
    source = None if name in (*SIZES, NO_ENCODER) or buckets.is_remote(name) else model_sources.find_folder(name)
    if source is None:
        return name
    names = (huggingface.CONFIG, huggingface.GLOSSAX_JSON, *loading.FILES, *loading.OLDER_FILES)
    paths = [path for path in sorted(source.folder.iterdir()) if path.name in names or path.suffix == ".safetensors"]
    return digest([list(map(checksum, paths)), source.checkpoint and source.checkpoint[1]])


class _Data(NamedTuple):
    has_dev: bool  # all that the run needs
    text_bytes: int  # for training
    examples: int = 0


class Planner:
    """Lists the cells of a study, and checks all that it can without training, so that mistakes are found early."""

    def __init__(self, values: Values, folder: Path, defaults: Defaults) -> None:
        self._values, self._folder, self._defaults = values, folder, defaults
        self._vary, self._tune = axes.given(values, "vary"), axes.given(values, "tune")
        if values["model"]:
            self._vary = {"model": listed(values["model"]), **self._vary}
        self.checksum = functools.cache(files.checksum)
        self._layer_count = functools.cache(axes.layer_count)
        self._model_identity = functools.cache(functools.partial(model_identity, checksum=self.checksum))
        self._config = functools.cache(model_sources.find_config)
        self._data: dict[str, _Data] = {}  # for each choice of data that has been checked

    def cells(self) -> list[Cell]:
        """The cells in running order: each pretraining before what starts from it, and one seed before the next."""
        cells: dict[str, list[Cell]] = {}
        values, sets = self._values, corpora.sources(self._values)
        self._check_size(sets)
        for seed, source in itertools.product(range(values["seed"], values["seed"] + values["seeds"]), sets):
            for task, varied, tuned in itertools.product(source.tasks, _product(self._vary), _product(self._tune)):
                for cell in self._cells_at(source, task, varied, tuned, seed):
                    if cell.pretraining:
                        cells.setdefault(cell.pretraining.name, [cell.pretraining])
                    cells.setdefault(cell.name, []).append(cell)

        given = self._fixed() | self._vary | self._tune
        used = {key for same in cells.values() for key in same[0].values}
        for key in given:
            if key.startswith("pretrain.") and "pretrain.preset" not in given:
                raise UserError(f"{key} needs pretrain.preset")
            if key.startswith("head.") and key not in used:
                raise UserError(f"no task of this study has the key {key}")
        return [cell for same in cells.values() for cell in same]

    def _cells_at(self, source: Corpus, task: str, varied: Values, tuned: Values, seed: int) -> Iterator[Cell]:
        corpora.reader(task)
        data = {f"data.{key}": value for key, value in source.data.items()}
        if self._values["study"] in CROSS_LINGUAL:
            data["data.test"] = None  # targets are scored afterwards, so that more can be added
        given: Values = {**self._fixed(), **data, **varied, **tuned, "seed": seed}
        pretraining = self._pretraining(given, varied | tuned) if given.get("pretrain.preset") else None
        # A study compares runs, so they do not each choose a recipe or an encoder. The defaults are the thesis's.
        given.setdefault("head.recipe", PLAIN)
        given.setdefault("segmenter.train", False)
        start = pretraining.values["model"] if pretraining else given.get("model") or self._defaults.of(task)["model"]
        start = start or MBERT

        own_axes = axes.of_kind(
            self._values, start, self._layer_count(start), pretraining.values if pretraining else None
        )
        if twice := [key for key in own_axes if key in given]:
            raise UserError(f"{twice[0]} is what this study varies; choose its values with layers")
        for own in _product(own_axes):
            at = f"@{own[axes.STEP]}" if axes.STEP in own else ""
            model = str(self._folder.absolute() / CELLS / pretraining.name) if pretraining else start
            run = self._resolved(task, given | own | {"model": model + at})
            checks.check_keys(run, self._layer_count(start))
            identity = self._identity(run, pretraining.name + at if pretraining else None)
            where = {"task": task, "source": source.name}
            if "model" not in tuned:
                where["model"] = start
            where |= varied | own
            flops = self._flops(run, pretraining.values if pretraining else run | {"model": start})
            yield Cell(
                values=run,
                identity=identity,
                where=where,
                tuned=tuned,
                source=source,
                pretraining=pretraining,
                flops=flops,
            )

    def _pretraining(self, given: Values, place: Values) -> Cell:
        own = section_of(given, "pretrain") | ({"model": given["model"]} if given.get("model") else {})
        if PRESETS.get(own["preset"]) != "pretrain":
            raise UserError(f"pretrain.preset must be a preset of `glossax pretrain`, not {own['preset']}")
        try:
            run = self._resolved(own["preset"], own)
        except UserError as error:
            raise UserError(f"under pretrain: {error}") from None
        if self._values["study"] == "checkpoints" and run["train.steps"]:
            run["train.keep_every"] = run["train.keep_every"] or max(run["train.steps"] // 4, 1)
            run["train.eval_every"] = own.get("train.eval_every") or run["train.keep_every"]
        checks.check_keys(run, self._layer_count(run["model"]))
        where = {"task": own["preset"], "model": run["model"]} | {k: v for k, v in place.items() if "pretrain." in k}
        return Cell(values=run, identity=self._identity(run), where=where, tuned={}, flops=self._flops(run, run))

    def _flops(self, run: Values, first: Values) -> float:
        """`first` is the run that its encoder comes from: the cell's own, or its pretraining."""
        if first["model"] in (*SIZES, NO_ENCODER):
            config = finding.blank_config(planning.filled(settings.from_values(first)))
        else:
            config = self._config(first["model"])
        data = self._checked(settings.from_values(run))
        share = min((run.get("data.max_examples") or math.inf) / max(data.examples, 1), 1)
        size = min(share * data.text_bytes, run.get("data.max_bytes") or math.inf)
        return cost.of_training(settings.from_values(run), config, size)

    def _fixed(self) -> Values:
        """The keys of a run that the user has set, apart from its data."""
        sections = {*settings.preset("ud"), "pretrain"} - {"preset", "task", "model", "seed"}
        of_study = {key.name for key in keys.STUDY}
        return {
            key: value
            for key, value in self._values.items()
            if value is not None and key.partition(".")[0] in sections and key not in of_study
        }

    def _resolved(self, preset: str, given: Values) -> Values:
        """The whole config of a cell. A key such as `head.crf` applies only to the tasks that have it."""
        known = self._defaults.of(preset)
        run = self._defaults.resolve(preset, {key: value for key, value in given.items() if belongs_to(known, key)})

        if self._checked(run).has_dev or not self._needs_dev(run.values):
            return run.values
        if settings.declines_dev(run.values, "data.dev"):
            raise UserError("data.dev=none leaves this study no dev score to tune by, or no score at all")
        return run.values | {"data.dev_share": run.values["data.dev_share"] or datasets.DEV_SHARE_FOR_CHOOSING}

    def _checked(self, run: settings.Settings) -> _Data:
        data = {key: value for key, value in run.values.items() if key.startswith(("data.", "joint.", "task"))}
        mark = digest(data | {"data.max_examples": None, "data.max_length": None})
        if mark not in self._data:
            self._data[mark] = self._check_data(run)
        return self._data[mark]

    def _check_data(self, run: settings.Settings) -> _Data:
        if run.command == "pretrain":
            for source in filter(None, (data_source(run.values, f"data.{split}") for split in SPLITS)):
                documents.check_text(locate.resolve(source))
            return _Data(True, sum(map(files.size, self._paths(run.values, "data.train"))))
        sets = []
        for declared in datasets.declare(run):
            names = (f"{declared.section}.{split}" for split in SPLITS)
            sets.append(datasets.load(declared, {key: self._paths(run.values, key) for key in names}, run))
            declared.reader.learn_labels(sets[-1].given)
        size = sum(len(data.declared.reader.text(one).encode()) for data in sets for one in data.given)
        return _Data(bool(sets[0].dev), size, len(sets[0].given))

    def _needs_dev(self, run: Values) -> bool:
        has_test = run["data.test"] or run["data.folds"] or self._values["study"] in CROSS_LINGUAL
        return bool(self._tune) or not has_test

    def _identity(self, run: Values, pretrained: str | None = None) -> Values:
        """The values that a cell is named for. `pretrained` identifies its model, if another cell makes that."""
        defaults = self._defaults.of(run["preset"])
        identity = {k: v for k, v in run.items() if resuming.affects_result(k) and v != defaults.get(k)}
        for key in keys.of_kind(identity, Kind.SPLIT):
            if data_source(run, key):
                identity[key] = digest([self.checksum(path) for path in self._paths(run, key)])
        for key in keys.of_kind(identity, Kind.MODEL):
            identity[key] = pretrained if pretrained and key == "model" else self._model_identity(run[key])
        others = {key: digest(list(map(self.checksum, paths))) for key, paths in other_files(run).items()}
        return identity | others | {"preset": run["preset"]}

    def check_finished(self, cell: Cell) -> None:
        """Refuse a cell that finished with other defaults than the study now uses. Its name does not cover them."""
        run = RunLayout(self._folder).cell(cell.name)
        if not run.has_finished or (record := run.read_record()) is None:
            return
        stored = resuming.stored_values(record) | dict.fromkeys(record.get("chosen", ()))
        compared = [key for key in cell.values if key not in cell.identity and keys.find(key).kind != Kind.MODEL]
        before, now = ({key: values.get(key) for key in compared} for values in (stored, cell.values))
        if differences := resuming.differences(before, now, {}, {}):
            start = f"{self._folder} holds a different study; in its finished run {cell.name}:"
            raise UserError("\n  ".join([start, *differences]) + "\nUse a new --workdir")

    def _paths(self, run: Values, key: str) -> list[Path]:
        if not data_source(run, key):
            return []
        if PRESETS[run["preset"]] == "pretrain":
            return locate.resolve(run[key])
        section = key.rpartition(".")[0]
        declared = datasets.declare(settings.from_values(run))
        return locate.resolve(run[key], next(one.reader.suffixes for one in declared if one.section == section))

    def _check_size(self, sets: list[Corpus]) -> None:
        sizes = [len(axis) for axis in (*self._vary.values(), *self._tune.values())]
        if (count := math.prod(sizes) * self._values["seeds"] * sum(len(one.tasks) for one in sets)) > _MOST_CELLS:
            raise UserError(f"this study has {count:,} runs or more; the limit is {_MOST_CELLS:,}")


def _product(along: axes.Axes) -> list[Values]:
    return [dict(zip(along, point, strict=True)) for point in itertools.product(*along.values())]
