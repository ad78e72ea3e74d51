"""What pretraining and fine-tuning share: opening a run, making its first model, and handing a job to the loop."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from flax import traverse_util

from glossax.configs import keys
from glossax.configs.keys.key import Kind
from glossax.configs.keys.words import FROZEN
from glossax.devices import allocator, hardware, hosts, sharding
from glossax.devices.hardware import default_dtype
from glossax.messages import UserError, note, plural, warn
from glossax.models import huggingface
from glossax.models.backbone import Backbone
from glossax.models.config import EncoderConfig
from glossax.models.editing.pruning import Units
from glossax.models.inference import Runner
from glossax.models.jax_engine import make_runner
from glossax.models.layers import attention
from glossax.models.model import CAMEMBERT, Attached, HeadInfo, Model, new_model
from glossax.report.pages import run_page
from glossax.report.render import page
from glossax.storage import files
from glossax.storage.files import File
from glossax.storage.run_layout import REPORT, RESULTS
from glossax.tasks import privacy
from glossax.tasks.heads import Heads
from glossax.tasks.task import Metric, Scores, StepInfo, TrainingScope
from glossax.text.corpus.tokenized import Corpus, Shuffled
from glossax.text.inputs import loading
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import Arrays
from glossax.text.scripts import transliteration
from glossax.text.sources import locate
from glossax.text.subwords import sampling
from glossax.text.subwords.tokenizer import subwords
from glossax.train import loop, passes
from glossax.train.batches import Batches, Mixture, Packed, Rows
from glossax.train.folder.run_folder import Best, RunFolder
from glossax.train.trainable import TrainableWeights, rows_in
from glossax.workflows import model_sources
from glossax.workflows.defaults import Defaults
from glossax.workflows.settings import Settings, Values, data_source
from glossax.workflows.shrinking import masks
from glossax.workflows.training import automatic, fast, history, resuming
from glossax.workflows.training.start import changes, checks, finding, weights

Results = dict[str, Any]
SPLITS = ("train", "dev", "test")


class Feed(NamedTuple):
    """One data set of a run, with the head that it trains."""

    head: str
    data: Sequence[Arrays] | Corpus  # segments to pack, or rows
    weight: float = 1.0
    language: int | None = None  # the index of its modules, in a modular model of several languages
    order: Callable[[Corpus, int], Rows] = Shuffled  # of a corpus's rows, given a seed

    def rows(self, row_length: int, seed: int) -> Rows:
        return self.order(self.data, seed) if isinstance(self.data, Corpus) else Packed(self.data, row_length, seed)


class CheckedRun:
    """A run's settings and files, checked against whatever its folder already holds."""

    def __init__(self, settings: Settings, folder: RunFolder, paths: Mapping[str, Sequence[File]]) -> None:
        """`settings` come from `resuming.as_begun`. `paths` has, by key, every file that decides the result."""
        self.settings = settings
        self.folder = folder
        self.checksums = resuming.checksums_of(paths)
        checks.check_keys(settings.values)

        self.record = folder.read_record()  # None for a new run
        self.chosen: list[str] = list((self.record or {}).get("chosen", ()))
        if self.record is None:
            folder.check_unused()
        else:
            resuming.check_same_run(folder, self.record, settings, self.checksums)
            if folder.is_compact and not folder.has_finished:
                raise UserError(f"{folder} had finished, but has lost its {RESULTS}; its model is in {folder.model}")

    def choose(self, chosen: Values) -> None:
        """Give values to keys that the config left unset. The run stores them."""
        self.settings = self.settings.but(chosen)
        self.chosen += chosen

    def finished_results(self) -> Results | None:
        if not self.folder.has_finished:
            return None
        note(f"{self.folder} has already finished")
        return files.read_json(self.folder.results)


class Run:
    """A run that is ready to train. Nothing is written to its folder before `train`."""

    def __init__(
        self, checked: CheckedRun, tokenizer_text: changes.TokenizerText, languages: Sequence[str] = ()
    ) -> None:
        """Find the devices, the model and its tokenizer.

        A new model's tokenizer is trained on `tokenizer_text`. If it is modular, it has modules for `languages`.
        """
        self.settings, self.folder, self.checksums = checked.settings, checked.folder, checked.checksums
        self._record = checked.record
        stored = checked.record or {}
        self.segmenter: Attached | None = None  # for the model that a new run starts with
        self._chosen: list[str] = list(checked.chosen)
        self._announced = len(self._chosen)  # the encoder and the recipe have had their own messages
        self._trains_on: bool = stored.get("trains_on", False)
        self._later_wins_ties: bool = checked.record is None or stored.get("later_wins_ties", False)

        self._choose(automatic.architecture(self.settings.values))
        settings = self.settings
        self.mesh = sharding.make_mesh(settings.values["mesh.fsdp"], settings.values["mesh.tensor"])

        # When a run resumes, the changes have already been applied to its stored initial model.
        self._changes = None if self.folder.initial.exists() else changes.Changes(settings, languages=languages)
        if self._changes:
            self._source, tokenizer = finding.find_start(settings)
        else:
            self._source, tokenizer = model_sources.Source(self.folder.initial), loading.load(self.folder.initial)
        # The backbone before any changes, and for a new one without its vocabulary.
        self.config = huggingface.load_config(self._source.folder) if self._source else finding.blank_config(settings)
        checks.check_row_length(settings.row_length, self.config)
        layers, width = self.config.layers, self.config.width

        for key in ("ticket.model", "sparse.model"):
            if self._changes and settings.values[key]:
                model_sources.find_model(settings.values[key])
        self.has_pretrained_encoder = bool(self._source and layers)
        checks.check_keys(settings.values, layers if self._changes else None)
        if settings.values.get("head.recipe") == FROZEN:
            width = settings.values["head.width"]
        self.dtype = hardware.training_dtype(width) if settings.train.precision == "auto" else settings.train.precision
        note(f"devices: {hardware.describe(self.mesh)}, computing in {self.dtype}")
        self.tokenizer = cast(
            Inputs, self._changes.tokenizer(tokenizer, tokenizer_text) if self._changes else tokenizer
        )
        contents = [list(by_file.values()) for by_file in self.checksums.values()]
        if not hosts.agree(f"{self.tokenizer.fingerprint} {contents} {self.folder.initial.exists()}"):
            raise UserError("the hosts see different data, tokenizers or run folders; they must share all three")

    @property
    def is_resuming(self) -> bool:
        """The source of a run that resumes is its own initial model."""
        return self._changes is None

    def source_heads(self) -> dict[str, HeadInfo]:
        heads = self._source.heads if self._source else {}
        if self._grows and any(head.tables for head in heads.values()):
            return self._load_source().heads  # without the private words in their tables
        return heads

    def samplers(self) -> list[Inputs]:
        """The tokenizers for the training data: the model's own, or several that split words at random."""
        if not (strength := self.settings.values["vocab.sampling"]):
            return [self.tokenizer]
        tokenizer, first = subwords(self.tokenizer, "vocab.sampling"), sampling.SEGMENTATIONS * self.settings.seed
        return [sampling.Sampler.of(tokenizer, strength, first + number) for number in range(sampling.SEGMENTATIONS)]

    def source_tables(self, head: str) -> dict[str, Any]:
        return self._source.heads[head].tables if self._source else {}

    def source_segmenter(self) -> Attached | None:
        return self._source.carried_segmenter() if self._source else None

    @property
    def _grows(self) -> bool:
        return not self.is_resuming and self.settings.values.get("grow_head", False)

    def _load_source(self) -> Model:
        """The source model. A head from release 0.1.0 may hold private words, which are removed if it is to grow."""
        assert self._source
        model = self._source.load()
        return privacy.with_public_heads(model) if self._grows else model

    def source_model(self) -> Model:
        """The model as it is before training, with whatever heads it came with."""
        settings, key = self.settings, self._keys[0]
        if self._source:
            model = self._load_source()
        else:
            model = new_model(
                settings.model, self.tokenizer, settings.row_length, key, settings.values["architecture"] or CAMEMBERT
            )
        return self._changes.model(model, self.tokenizer, key) if self._changes else model

    def rank(self, importance: Callable[[Runner], Units]) -> None:
        """Ranks the encoder's units for the key `prune`. `source_model` is pruned from then on."""
        assert self._changes
        self._changes.importance = importance(make_runner(self.source_model(), self.mesh, self.dtype))

    def train(
        self,
        heads: Heads,
        feeds: Sequence[Feed],
        evaluate: Callable[[Runner], Scores] | None,
        metric: Metric,
        fingerprints: Callable[[], Mapping[str, Collection[int]]],
        pieces: np.ndarray | None = None,
        on_best: Callable[[], None] = lambda: None,
    ) -> None:
        """Train, or resume training. `metric` says which of `evaluate`'s scores chooses the best model.

        `fingerprints` returns those of each head's training examples.
        If `pieces` is given, only those rows of the word table train.
        `on_best` is called whenever the model that was last evaluated is the best so far.
        """
        settings = self.settings

        def finish_row(
            head: str, language: int | None, row: Arrays, rng: np.random.Generator, step_info: StepInfo
        ) -> Arrays:
            marks = {} if language is None else {"language": np.array(language, np.int32)}
            return marks | trained.renumber(heads.finish_row(head, row, rng, step_info), heads.piece_arrays(head))

        seeds = [settings.seed + (index << 32) for index in range(len(feeds))]
        rows = [feed.rows(settings.row_length, seed) for feed, seed in zip(feeds, seeds, strict=True)]
        rows_in_epoch = sum(feed.weight * own.row_count for feed, own in zip(feeds, rows, strict=True))
        self._choose(automatic.batch_size(settings.values, rows_in_epoch, self.mesh))
        batch_size = self.settings.train.batch_size
        if (mesh := sharding.narrowed(self.mesh, batch_size)).size < self.mesh.size:
            note(f"training on {plural(mesh.size, 'device')}, since a batch has only {plural(batch_size, 'row')}")
            self.mesh = mesh
        parts = [
            Batches(own, functools.partial(finish_row, feed.head, feed.language), batch_size=batch_size, seed=seed)
            for feed, own, seed in zip(feeds, rows, seeds, strict=True)
        ]
        batches = Mixture(parts, [feed.weight for feed in feeds], settings.seed)
        if not self.folder.initial.exists():
            if heads.trains == TrainingScope.USED_ROWS and self.config.has_word_table:
                pieces = np.unique(np.concatenate([rows_in(one.data, heads.piece_arrays(one.head)) for one in feeds]))
            self._start(heads, batches.steps_per_epoch, pieces)
        trained = TrainableWeights.load(self.folder.initial)
        self.folder.remove_drafts()
        self.folder.save_fingerprints(fingerprints)

        dev = None if evaluate is None else lambda model: evaluate(self.runner(model))
        job, options = self._job(heads, batches, trained, dev, metric), self.settings.train
        if settings.values.get("fast"):
            options = fast.with_fast_schedule(options, loop.make_plan(job, options))
        job = dataclasses.replace(job, on_best=on_best, may_keep_start=self._trains_on)
        job = dataclasses.replace(job, has_corpus=isinstance(feeds[0].data, Corpus))
        if self._later_wins_ties and not options.patience:
            job = dataclasses.replace(job, later_wins_ties=True)
        loop.train(job, options, self.folder, self.mesh)
        allocator.release()

    def store(self, heads: Heads, fingerprints: Callable[[], Mapping[str, Collection[int]]]) -> None:
        """In place of `train`, for heads that have no weights."""
        model = self._with_heads(self.source_model(), heads)
        self.folder.save_record(self._new_record())
        self.folder.save_fingerprints(fingerprints)
        self.folder.save_best(model, Best(0, None))

    def runner(self, model: Model) -> Runner:
        """A runner with the precision that `glossax evaluate` uses, unless `train.precision` is set."""
        return make_runner(model, self.mesh, default_dtype() if self.settings.train.precision == "auto" else self.dtype)

    def finish(self, results: Results, findings: dict[str, Any], warns_of_chance: bool = True) -> Results:
        """Write the report, and then the results, which mark the run as finished."""
        best = self.folder.read_best()
        results = results | {"best_step": best and best.step}
        if findings:
            files.write_json(self.folder.findings, findings, compact=True)
        if hosts.is_leader():
            page.write(run_page.build(self.folder.path, results), self.folder.path)
            note(f"report: {self.folder}/{REPORT}")
        if warns_of_chance and (messages := run_page.chance_warnings(results, findings)):
            warn(
                f"{'; '.join(messages)}. Try more steps or another train.learning_rate; "
                "`glossax inspect` shows whether the model can read this text"
            )
        huggingface.amend_history(self.folder.model, **history.outcome(results))
        files.write_json(self.folder.results, results)
        self.folder.publish()
        hosts.wait()
        # Only resuming needs whole checkpoints, unless `train.keep_every` has asked for them.
        if self.folder.initial.exists() and not (self.folder.mirror or self.settings.train.keep_every):
            self.folder.compact()
        return results

    def _start(self, heads: Heads, steps_per_epoch: int, pieces: np.ndarray | None) -> None:
        model = self.source_model()
        self._trains_on = heads.trains_on
        encoder = huggingface.load_config(self._source.folder) if self._source else model.config
        self._choose(automatic.length(self.settings.values, steps_per_epoch, heads.trains_on))
        self._choose(automatic.warmup(self.settings.values, heads.trains_on))
        stretch, growth = self._stretch(steps_per_epoch), self._growth()
        self._choose(automatic.learning_rate(self.settings.values, encoder, stretch, growth))
        self._choose(automatic.evaluations(self.settings.values, steps_per_epoch))
        if chosen := {key: self.settings.values[key] for key in self._chosen[self._announced :]}:
            note(f"chosen for this model and data: {resuming.listed(chosen)}")
        model = self._with_heads(model, heads)
        trained = weights.choose_trainable(self.settings.values, model, heads.trains == TrainingScope.HEAD, pieces)
        if heads.only_trains:
            trained = weights.only(model, lambda path: path in heads.only_trains)
        self.folder.start(self._new_record(), *masks.masked(self.settings.values, model, trained))

    def _stretch(self, steps_per_epoch: int) -> float:
        """The factor by which `auto.min_steps` has made the run longer than `auto.epochs`."""
        values = self.settings.values
        return values["train.steps"] / (values["auto.epochs"] * steps_per_epoch) if "train.steps" in self._chosen else 1

    def _growth(self) -> float:
        """The factor by which the run has made its batch larger than `auto.batch_size`."""
        values = self.settings.values
        return values["train.batch_size"] / values["auto.batch_size"] if "train.batch_size" in self._chosen else 1

    def _choose(self, chosen: Values) -> None:
        self.settings = self.settings.but(chosen)
        self._chosen += chosen

    def _new_record(self) -> dict[str, Any]:
        preset = self.settings.values["preset"]
        return {
            "config": traverse_util.unflatten_dict(self.settings.values, sep="."),
            "chosen": self._chosen,
            "trains_on": self._trains_on,
            "later_wins_ties": self._later_wins_ties,
            "defaults": {preset: Defaults(self._record).of(preset)},
            "model_revision": self._source and self._source.revision,
            "precision": self.dtype,
            "data_checksums": self.checksums,
        }

    @property
    def _keys(self) -> jax.Array:
        """Two random keys: one for a new encoder, and one for new heads."""
        return jax.random.split(jax.random.key(self.settings.seed))

    def _with_heads(self, model: Model, heads: Heads) -> Model:
        params = heads.initial_params(model, self._keys[1], self.settings.model if self._source else None)
        stage = history.stage(self.settings.values, self._new_record())
        model = dataclasses.replace(model, history=(*model.history, stage), segmenter=self.segmenter)
        model = huggingface.with_heads(model, heads.infos, params)
        if heads.trains == TrainingScope.HEAD or heads.only_trains:
            return model
        return dataclasses.replace(model, trained_length=max(model.max_length, self.settings.row_length))

    def _job(
        self,
        heads: Heads,
        batches: Mixture,
        trained: TrainableWeights,
        dev: Callable[[Model], Scores] | None,
        metric: Metric,
    ) -> loop.Job:
        model, row_length = huggingface.load(self.folder.initial), self.settings.row_length
        config = self._with_kernel(changes.for_training(model.config, self.settings, self.dtype))
        if trained.rows is not None:
            config = dataclasses.replace(config, vocab_size=len(trained.rows))
        flops = float(np.mean([objective.head_flops(config, row_length) for objective in heads.objectives.values()]))
        has_encoder = heads.trains != TrainingScope.HEAD
        if has_encoder:
            flops += config.training_flops(row_length)
        state_shards = self.mesh.size // self.mesh.shape["data"]

        # The loop takes the parameters out of this list, so that the host does not keep a second copy of them.
        *initial, rest = trained.split(model.params, self.settings.seed)
        model = dataclasses.replace(model, params={})
        rest = sharding.place(rest, self.mesh)  # once, and not for each evaluation
        return loop.Job(
            losses=functools.partial(heads.losses, config),
            batches=batches,
            take_params=initial.pop,
            frozen=trained.frozen_part(rest) if has_encoder else {},
            to_model=lambda params: dataclasses.replace(model, params=trained.join(params, rest)),
            evaluate=dev,
            metric=metric,
            flops_per_piece=flops,
            dtype=self.dtype,
            rows_per_pass=passes.rows_per_pass(config, row_length, state_shards) if has_encoder else 64,
        )

    def _with_kernel(self, config: Backbone) -> Backbone:
        if not (
            self.settings.train.fused_attention and isinstance(config, EncoderConfig) and config.may_fuse_attention
        ):
            return config
        device, head_size = self.mesh.devices.flat[0], config.head_size
        if kernel := attention.fused_kernel(device, self.dtype, self.settings.row_length, head_size):
            if not config.attention_dropout:
                note(f"attention: the fused {kernel} kernel")
                return dataclasses.replace(config, kernel=kernel)
            note(f"attention: XLA; train.attention_dropout=0 would allow the fused {kernel} kernel")
        return config


def check_mesh(settings: Settings, folder: RunFolder) -> None:
    """Refuse a mesh that the devices cannot give, before any data is downloaded. A finished run needs none."""
    if not folder.has_finished:
        sharding.make_mesh(settings.values["mesh.fsdp"], settings.values["mesh.tensor"])


def data_paths(values: Values, suffixes: Mapping[str, str | tuple[str, ...]]) -> dict[str, list[Path]]:
    """By key, every file that decides the result. `suffixes` says, by section, which files of a folder are data."""
    sources = {f"{section}.{split}": suffix for section, suffix in suffixes.items() for split in SPLITS}
    paths = {}
    for key, suffix in sources.items():
        source = data_source(values, key)
        paths[key] = locate.resolve(source, suffix) if source else []
    return paths | other_files(values)


def other_files(values: Values) -> dict[str, list[Path]]:
    """By key, the files apart from its data sets that decide a run's result."""
    given = [key.name for key in keys.ALL if values.get(key.name)]
    paths = {key: locate.resolve(values[key]) for key in keys.of_kind(given, Kind.DATA)}
    for key in keys.of_kind(given, Kind.SCHEME):
        if table := transliteration.table_file(values[key]):
            paths[key] = [table]
    return paths
