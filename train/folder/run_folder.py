"""The folder that holds a run."""

import dataclasses
import importlib.metadata
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from glossax.messages import UserError
from glossax.models import huggingface
from glossax.models.model import Model, amended
from glossax.storage import buckets, files
from glossax.text.subwords import tokenizer
from glossax.train import checkpoints
from glossax.train.folder.mirror import Mirror
from glossax.train.trainable import TrainableWeights

FORMAT_VERSION = 1

# All that glossax puts in `model/` or `checkpoints/initial/`. The first is what makes a folder a model.
MODEL_FILES = (
    huggingface.CONFIG,
    huggingface.GLOSSAX_JSON,
    huggingface.WEIGHTS,
    *tokenizer.FILES,
    "best.json",
    "trained.json",
)

# Of what each head trained on. They tell whether a given text was in the data, so they stay out of `model/`.
FINGERPRINTS = "training_fingerprints.json"

_PACKAGES = ("glossax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "tokenizers", "sentencepiece")


class Best(NamedTuple):
    """Which model `model/` holds. The score is None if the run has no dev data."""

    step: int
    score: float | None


@dataclasses.dataclass(frozen=True)
class RunFolder:
    path: Path
    mirror: Mirror | None = None  # if `path` is only a copy

    def __str__(self) -> str:
        """Where the user has it."""
        return self.mirror.origin if self.mirror else str(self.path)

    def publish(self) -> None:
        if self.mirror:
            self.mirror.push()

    @property
    def config(self) -> Path:
        return self.path / "config.json"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def tensorboard(self) -> Path:
        return self.path / "tensorboard"

    @property
    def results(self) -> Path:
        """Written last: a run has finished if it exists."""
        return self.path / "results.json"

    @property
    def predictions(self) -> Path:
        return self.path / "predictions"

    @property
    def model(self) -> Path:
        return self.path / "model"

    @property
    def has_model(self) -> bool:
        """`model/` may exist for the sake of a user's files alone."""
        return (self.model / huggingface.CONFIG).exists()

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def steps(self) -> str | Path:
        """Where orbax has them, which is never in a copy."""
        return self.mirror.checkpoints if self.mirror else self.checkpoints

    @property
    def initial(self) -> Path:
        """The whole model at step 0. With it, a run needs its source no more, and checkpoints hold only what trains."""
        return self.checkpoints / "initial"

    @property
    def is_adaptation(self) -> bool:
        """Whether `glossax adapt` has chosen, or will choose, what to train here."""
        return (self.path / "adapt" / "plan.json").is_file()

    def read_record(self) -> dict[str, Any] | None:
        """The contents of `config.json`, or None if this is not a run folder."""
        if (record := self.read_any_record()) and "study" in record:
            raise UserError(f"{self} holds a study; each of its runs is a folder in {self.path / 'cells'}")
        return record

    def read_any_record(self) -> dict[str, Any] | None:
        """That of a run or of a study."""
        record = files.read_json(self.config) if self.config.is_file() else None
        if not isinstance(record, dict) or "format_version" not in record:
            return None
        if record["format_version"] > FORMAT_VERSION:
            raise UserError(f"{self} was written by a newer glossax; upgrade to read it")
        return record

    def check_unused(self) -> None:
        """Refuse to start a run where it would overwrite something."""
        files.check_parent(self.config)
        ours = (
            self.config,
            self.metrics,
            self.tensorboard,
            self.results,
            self.predictions,
            self.model,
            self.checkpoints,
            self.path / FINGERPRINTS,
        )
        # `adapt` may have drawn its trials before the winner starts here.
        drawn = () if self.is_adaptation else ("report.html", "report")
        reports = (self.path / name for name in (*drawn, "findings.json"))
        if taken := [path.name for path in (*ours, *reports) if path.exists()]:
            raise UserError(f"{self} is not a run folder, yet holds {', '.join(taken)}; choose another --workdir")

    def start(self, record: dict[str, Any], initial: Model, trained: TrainableWeights) -> None:
        versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
        files.write_json(self.config, {"format_version": FORMAT_VERSION, **record, "versions": versions})
        with files.replacing(self.initial) as draft:
            huggingface.save(initial, draft)
            trained.save(draft)
        self.publish()

    def remove_drafts(self) -> None:
        for folder in (self.path, self.model, self.checkpoints, self.predictions):
            files.remove_drafts(folder)

    def remove_model(self) -> None:
        """Files that the user has added to `model/` stay."""
        files.remove_drafts(self.model)
        files.remove_from(self.model, MODEL_FILES)

    def remove_checkpoints(self) -> None:
        """Of a run that has ended. Files that the user has added to `checkpoints/` stay."""
        files.remove_drafts(self.checkpoints)
        files.remove_from(self.initial, MODEL_FILES)
        for step in list(self.checkpoints.glob("[0-9]*/")):
            if step.name.isdecimal():
                files.remove_from(step, checkpoints.PARTS)
        files.remove_from(self.checkpoints, [])

    def save_fingerprints(self, by_head: Mapping[str, Collection[int]]) -> None:
        """A run's data never changes, so they are written once."""
        if by_head and not (path := self.path / FINGERPRINTS).exists():
            files.write_json(path, {head: sorted(own) for head, own in by_head.items()}, compact=True)

    def read_best(self) -> Best | None:
        path = self.model / "best.json"
        return Best(**files.read_json(path)) if path.exists() else None

    def save_best(self, model: Model, best: Best) -> None:
        # After the first time only the weights change, and one file can be swapped with no moment of absence.
        if self.has_model:
            with files.replacing(self.model / huggingface.WEIGHTS) as draft:
                huggingface.save_weights(model, draft)
        elif self.model.exists():  # the user has made it
            with files.drafting(self.model / "whole") as draft:
                huggingface.save(model, draft)
                for path in sorted(draft.iterdir(), key=lambda path: path.name == huggingface.CONFIG):
                    path.replace(self.model / path.name)
        else:
            with files.replacing(self.model) as draft:
                huggingface.save(model, draft)
        files.write_json(self.model / "best.json", best._asdict())

    def check_step(self, step: int) -> None:
        kept = [0, *checkpoints.kept_steps(self.steps)] if (self.initial / huggingface.CONFIG).exists() else []
        if step not in kept:
            raise UserError(
                f"{self} has no checkpoint of step {step}; it has {', '.join(map(str, kept)) or 'none'} "
                "(train.keep_every keeps more)"
            )

    def model_at(self, step: int) -> Model:
        model = huggingface.load(self.initial)
        model = dataclasses.replace(model, history=amended(model.history, step=step))
        if step == 0:
            return model
        trained = TrainableWeights.load(self.initial)
        like, rest = trained.split(model.params)
        params = checkpoints.read_params(self.steps, step, like)
        return dataclasses.replace(model, params=trained.join(params, rest))


def read_fingerprints(run: str, head: str) -> set[int]:
    """Of what a head trained on, for a run in a folder or a bucket. Not every run has stored them."""
    if buckets.is_remote(run):
        url = f"{run.rstrip('/')}/{FINGERPRINTS}"
        return set(files.read_json(files.fetch(url)).get(head, ())) if buckets.Store(url).matches() else set()
    path = Path(run) / FINGERPRINTS
    return set(files.read_json(path).get(head, ())) if path.exists() else set()
