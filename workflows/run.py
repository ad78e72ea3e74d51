"""What pretraining and fine-tuning share: opening a run, making its first model, and handing a job to the loop."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from flax import traverse_util
from jax.sharding import Mesh

from glossax.analysis import random_init
from glossax.models import huggingface
from glossax.models.encoder import EncoderConfig, default_dtype
from glossax.models.inference import Runner
from glossax.models.model import NO_ENCODER, SIZES, HeadInfo, Model, new_model
from glossax.report import page, run_page
from glossax.tasks.joint import Heads
from glossax.tasks.task import Scores, Trains
from glossax.text import files, vocabulary
from glossax.text.messages import UserError, note, warn
from glossax.text.tokenizer import Tokenizer
from glossax.train import hardware, heap, loop, sharding
from glossax.train.batches import Batches, Mixture, Segments
from glossax.train.run_folder import RunFolder
from glossax.train.trained import Trained
from glossax.workflows import resuming, sources
from glossax.workflows.settings import Settings, Values, layer_numbers

Results = dict[str, Any]
SPLITS = ("train", "dev", "test")


class Feed(NamedTuple):
    """A data set as the loop takes it."""

    head: str
    segments: Segments
    lengths: np.ndarray
    weight: float = 1.0


class Run:
    """A run whose config and paths have been checked. Nothing is written before `train`."""

    def __init__(
        self, settings: Settings, workdir: str | os.PathLike[str], suffixes: dict[str, str | tuple[str, ...]]
    ) -> None:
        """`suffixes` has each section of the config that names data, and which files of a folder it means."""
        self.settings = settings
        self.folder = RunFolder(files.local_path(workdir))
        self.paths = {
            f"{section}.{split}": files.resolve(source, suffix) if source else []
            for section, suffix in suffixes.items()
            for split in SPLITS
            for source in [settings.values[f"{section}.{split}"]]
        }
        self.checksums = {key: {str(path): files.checksum(path) for path in paths} for key, paths in self.paths.items()}
        _check_tokenizer_key(settings.values)

        self._record = self.folder.read_record()
        if self._record is None:
            self.folder.check_unused()
        else:
            resuming.check_same_run(self.folder, self._record, settings.values, self.checksums)

    def finished_results(self) -> Results | None:
        if not self.folder.results.exists():
            return None
        note(f"{self.folder.path} has already finished")
        return files.read_json(self.folder.results)

    def prepare(self, text: Iterable[str]) -> None:
        """Find the devices, the model and its tokenizer, which for a new model may be trained on `text`."""
        settings = self.settings
        heap.keep_freed_memory()
        self.mesh = sharding.make_mesh(settings.values["mesh.fsdp"], settings.values["mesh.tensor"])

        self._source: sources.Source | None = None
        tokenizer = None
        if self.folder.initial.exists():
            self._source = sources.Source(self.folder.initial)
        elif settings.model == NO_ENCODER:
            tokenizer = Tokenizer.from_pieces([])
        elif settings.model not in SIZES:
            self._source = sources.find_model(settings.model)
        elif settings.tokenizer:
            tokenizer = sources.find_tokenizer(settings.tokenizer)
        if self._source:
            tokenizer = Tokenizer.load(self._source.folder)
            config = huggingface.load_config(self._source.folder)
            if settings.row_length > (limit := config.max_length):
                raise UserError(f"data.max_length is {settings.row_length}, but the model has only {limit} positions")

        layers, width, _ = (config.layers, config.width, 0) if self._source else SIZES.get(settings.model, (0, 0, 0))
        check_model_keys(settings.values, layers)
        self.dtype = hardware.training_dtype(width) if settings.train.precision == "auto" else settings.train.precision
        note(f"devices: {hardware.describe(self.mesh)}, computing in {self.dtype}")
        self.tokenizer = tokenizer or vocabulary.train_tokenizer(text, settings.vocab, settings.seed)

    def source_heads(self) -> list[HeadInfo]:
        return list(self._source.heads.values()) if self._source else []

    def source_model(self) -> Model:
        """The model as it is before training, with whatever heads it came with."""
        if self._source:
            model = self._source.load()
        else:
            model = new_model(self.settings.model, self.tokenizer, self.settings.row_length, self._keys[0])
        layers = _redrawn_layers(self.settings.values, model.config.layers)
        redrawn = random_init.redraw(
            model.config, model.params["encoder"], layers, jax.random.fold_in(self._keys[0], 1)
        )
        return dataclasses.replace(model, params=model.params | {"encoder": jax.device_get(redrawn)})

    def train(
        self, heads: Heads, feeds: Sequence[Feed], evaluate: Callable[[Runner], Scores] | None, metric: str
    ) -> None:
        """`metric` is the one of `evaluate`'s scores that chooses the best model."""
        settings = self.settings
        trained = Trained(encoder=heads.trains != Trains.HEAD)
        if heads.trains == Trains.USED_ROWS:
            listed = [[feed.segments[index] for index in range(len(feed.segments))] for feed in feeds]
            trained = Trained.rows_of([segment for segments in listed for segment in segments])
            feeds = [
                feed._replace(segments=list(map(trained.renumber, segments)))
                for feed, segments in zip(feeds, listed, strict=True)
            ]
        if not self.folder.initial.exists():
            self.folder.start(self._new_record(), self._initial_model(heads), trained)
        self.folder.remove_drafts()

        parts = [
            Batches(
                feed.segments,
                feed.lengths,
                functools.partial(heads.finish_row, feed.head),
                row_length=settings.row_length,
                batch_size=settings.train.batch_size,
                seed=settings.seed + (index << 32),
            )
            for index, feed in enumerate(feeds)
        ]
        batches = Mixture(parts, [feed.weight for feed in feeds], settings.seed)
        dev = None if evaluate is None else lambda model: evaluate(self.runner(model))
        loop.train(self._job(heads, batches, trained, dev, metric), settings.train, self.folder, self.mesh)
        heap.release()

    def runner(self, model: Model) -> Runner:
        """Scores are those that `evaluate` would give, unless a precision was asked for."""
        return make_runner(model, self.mesh, default_dtype() if self.settings.train.precision == "auto" else self.dtype)

    def finish(self, results: Results, findings: dict[str, Any]) -> Results:
        best = self.folder.read_best()
        results = results | {"best_step": best and best.step}
        if findings:
            files.write_json(self.folder.path / run_page.FINDINGS, findings, compact=True)
        note(f"report: {page.write(run_page.build(self.folder.path, results), self.folder.path)}")
        if not self.settings.values.get("head.control"):
            for message in run_page.chance_warnings(results, findings):
                warn(message)
        files.write_json(self.folder.results, results)
        return results

    def _new_record(self) -> dict[str, Any]:
        return {
            "config": traverse_util.unflatten_dict(self.settings.values, sep="."),
            "model_revision": self._source and self._source.revision,
            "precision": self.dtype,
            "data_checksums": self.checksums,
        }

    @property
    def _keys(self) -> jax.Array:
        """For a new encoder, and for new heads."""
        return jax.random.split(jax.random.key(self.settings.seed))

    def _initial_model(self, heads: Heads) -> Model:
        model = self.source_model()
        params = heads.initial_params(model, self._keys[1], self.settings.model if self._source else None)
        model = huggingface.with_heads(model, heads.infos, params)
        if heads.trains == Trains.HEAD:
            return model
        return dataclasses.replace(model, trained_length=max(model.max_length, self.settings.row_length))

    def _job(
        self, heads: Heads, batches: Mixture, trained: Trained, dev: Callable[[Model], Scores] | None, metric: str
    ) -> loop.Job:
        model, row_length = huggingface.load(self.folder.initial), self.settings.row_length
        config = self._training_config(model.config)
        flops = float(np.mean([objective.head_flops(config, row_length) for objective in heads.objectives.values()]))
        if trained.rows is not None:
            config = dataclasses.replace(config, vocab_size=len(trained.rows))

        # The loop takes the parameters out of this list, so that the host does not keep a second copy of them.
        *initial, rest = trained.split(model.params)
        model = dataclasses.replace(model, params={})
        return loop.Job(
            losses=functools.partial(heads.losses, config),
            batches=batches,
            take_params=initial.pop,
            to_model=lambda params: dataclasses.replace(model, params=trained.join(params, rest)),
            evaluate=dev,
            metric=metric,
            flops_per_piece=flops + trained.encoder * config.training_flops(row_length),
            rows_per_pass=hardware.rows_per_pass(config, row_length) if trained.encoder else 64,
        )

    def _training_config(self, config: EncoderConfig) -> EncoderConfig:
        options = self.settings.train
        if options.dropout is not None:
            config = dataclasses.replace(config, dropout=options.dropout, attention_dropout=options.dropout)
        return dataclasses.replace(config, dtype=self.dtype, remat=options.remat)


def make_runner(model: Model, mesh: Mesh, dtype: str) -> Runner:
    config = dataclasses.replace(model.config, dtype=dtype)
    placed = dataclasses.replace(model, config=config, params=sharding.place(model.params, mesh))
    return Runner(placed, sharding.row_sharding(mesh))


def check_model_keys(values: Values, layers: int) -> None:
    """Refuse the keys that do not suit a model of this many layers."""
    _check_tokenizer_key(values)
    _redrawn_layers(values, layers)
    layer_numbers(str(values.get("head.layer", 0)), "head.layer", 0, layers)


def _check_tokenizer_key(values: Values) -> None:
    if values["tokenizer"] and values["model"] not in SIZES:
        raise UserError(f"the key tokenizer is for a new model ({', '.join(SIZES)}); {values['model']} has its own")


def _redrawn_layers(values: Values, layers: int) -> list[int]:
    return layer_numbers(values["random_init"], "random_init", 1, layers) if values["random_init"] else []
