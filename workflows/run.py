"""What pretraining and fine-tuning share: opening a run, making its first model, and handing a job to the loop."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from jax.sharding import Mesh

from glossax.models import huggingface
from glossax.models.encoder import EncoderConfig, Params, default_dtype, word_table
from glossax.models.inference import Runner
from glossax.models.model import SIZES, Model, new_model
from glossax.tasks.task import Objective, Scores
from glossax.text import files, vocabulary
from glossax.text.messages import UserError, note, warn
from glossax.text.tokenizer import Tokenizer
from glossax.train import hardware, heap, loop, sharding, used_rows
from glossax.train.batches import Batches, Segments
from glossax.train.run_folder import RunFolder
from glossax.workflows import resuming, sources
from glossax.workflows.settings import Settings

Results = dict[str, Any]
SPLITS = ("train", "dev", "test")


class Run:
    """A run whose config and paths have been checked. Nothing is written before `train`."""

    def __init__(self, settings: Settings, workdir: str | os.PathLike[str], suffix: str = "") -> None:
        self.settings = settings
        self.folder = RunFolder(files.local_path(workdir))
        given = {split: settings.values[f"data.{split}"] for split in SPLITS}
        self.paths = {split: files.resolve(source, suffix) if source else [] for split, source in given.items()}
        self._checksums = {
            split: {str(path): files.checksum(path) for path in paths} for split, paths in self.paths.items()
        }
        if settings.tokenizer and settings.model not in SIZES:
            raise UserError(f"the key tokenizer is for a new model ({', '.join(SIZES)}); {settings.model} has its own")

        self._record = self.folder.read_record()
        if self._record is None:
            self.folder.check_unused()
        else:
            resuming.check_same_run(self.folder, self._record, settings.values, self._checksums)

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
        elif settings.model not in SIZES:
            self._source = sources.find_model(settings.model)
        elif settings.tokenizer:
            tokenizer = sources.find_tokenizer(settings.tokenizer)
        if self._source:
            tokenizer = Tokenizer.load(self._source.folder)
            config = huggingface.load_config(self._source.folder)
            if settings.row_length > (limit := config.max_length):
                raise UserError(f"data.max_length is {settings.row_length}, but the model has only {limit} positions")

        width = config.width if self._source else SIZES[settings.model][1]
        self.dtype = hardware.training_dtype(width) if settings.train.precision == "auto" else settings.train.precision
        note(f"devices: {hardware.describe(self.mesh)}, computing in {self.dtype}")
        for split in ("dev", "test"):
            if shared := [
                name for name, sum_ in self._checksums[split].items() if sum_ in self._checksums["train"].values()
            ]:
                warn(f"{shared[0]} is in both data.train and data.{split}, so its scores will flatter the model")
        self.tokenizer = tokenizer or vocabulary.train_tokenizer(text, settings.vocab, settings.seed)

    def train(
        self,
        objective: Objective,
        segments: Segments,
        lengths: np.ndarray,
        evaluate: Callable[[Runner], Scores] | None,
    ) -> None:
        settings = self.settings
        rows = None
        if not objective.is_tied:
            segments, rows = _renumber(segments)
        if not self.folder.initial.exists():
            self.folder.start(self._new_record(), self._initial_model(objective), rows)
        self.folder.remove_drafts()

        batches = Batches(
            segments,
            lengths,
            objective.finish_row,
            row_length=settings.row_length,
            batch_size=settings.train.batch_size,
            seed=settings.seed,
        )
        dev = None if evaluate is None else lambda model: evaluate(self.runner(model))
        loop.train(self._job(objective, batches, rows, dev), settings.train, self.folder, self.mesh)
        heap.release()

    def runner(self, model: Model) -> Runner:
        """Scores are those that `evaluate` would give, unless a precision was asked for."""
        return make_runner(model, self.mesh, default_dtype() if self.settings.train.precision == "auto" else self.dtype)

    def finish(self, results: Results) -> Results:
        best = self.folder.read_best()
        results = results | {"best_step": best and best.step}
        files.write_json(self.folder.results, results)
        return results

    def _new_record(self) -> dict[str, Any]:
        return {
            "config": traverse_util.unflatten_dict(self.settings.values, sep="."),
            "model_revision": self._source and self._source.revision,
            "precision": self.dtype,
            "data_checksums": self._checksums,
        }

    def _initial_model(self, objective: Objective) -> Model:
        settings = self.settings
        encoder_key, head_key = jax.random.split(jax.random.key(settings.seed))
        if self._source:
            model = self._source.load()
        else:
            model = new_model(settings.model, self.tokenizer, settings.row_length, encoder_key)

        if (model.task, model.labels) == (objective.name, objective.labels):
            head = model.params["head"]
        else:
            head = jax.device_get(objective.init_head(model.config, head_key))
            if self._source and (objective.is_tied or model.task not in (None, huggingface.MLM)):
                note(f"{settings.model} has no {objective.name} head for this data, so the head starts afresh")
        model = huggingface.with_head(model, objective.name, objective.labels, head)
        return dataclasses.replace(model, trained_length=max(model.max_length, settings.row_length))

    def _job(
        self, objective: Objective, batches: Batches, rows: np.ndarray | None, dev: Callable[[Model], Scores] | None
    ) -> loop.Job:
        model = huggingface.load(self.folder.initial)
        config = self._training_config(model.config)
        flops = config.training_flops(batches.row_length) + objective.head_flops(config, batches.row_length)

        # The loop takes the parameters out of this list, so that the host does not keep a second copy of them.
        initial = [model.params]
        table = None
        if rows is not None:
            table, initial = word_table(model.params["encoder"]), [used_rows.narrow(model.params, rows)]
            config = dataclasses.replace(config, vocab_size=len(rows))
        model = dataclasses.replace(model, params={})

        def to_model(params: Params) -> Model:
            whole = params if rows is None or table is None else used_rows.widen(params, rows, table)
            return dataclasses.replace(model, params=whole)

        return loop.Job(
            losses=functools.partial(objective.losses, config),
            batches=batches,
            take_params=initial.pop,
            to_model=to_model,
            evaluate=dev,
            metric=objective.metric,
            flops_per_piece=flops,
            rows_per_pass=hardware.rows_per_pass(config, batches.row_length),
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


def _renumber(segments: Segments) -> tuple[Segments, np.ndarray]:
    """The segments with ids that index only the embedding rows in use, and those rows."""
    listed = [segments[index] for index in range(len(segments))]
    rows = np.unique(np.concatenate([segment["ids"] for segment in listed]))
    return [segment | {"ids": np.searchsorted(rows, segment["ids"]).astype(np.int32)} for segment in listed], rows
