"""Saving and loading the models in a run folder."""

import dataclasses
import importlib.metadata
import shutil
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from etils import epy

from glossax.messages import UserError
from glossax.models import huggingface
from glossax.models.model import Model, amended
from glossax.storage import buckets, files, run_layout
from glossax.storage.run_layout import FINGERPRINTS, STEP_ZERO, RunLayout
from glossax.storage.versions import FORMAT_VERSION
from glossax.text.inputs import loading
from glossax.train.folder.mirror import Mirror

with epy.lazy_imports():
    import jax
    from flax import traverse_util
    from safetensors import numpy as safetensors_numpy

    from glossax.train import checkpoints, trainable

# Every file that glossax writes in `model/` or `checkpoints/initial/`. A folder counts as a model if it has the first.
MODEL_FILES = (
    huggingface.CONFIG,
    huggingface.GLOSSAX_JSON,
    huggingface.WEIGHTS,
    *loading.FILES,
    run_layout.BEST,
    run_layout.TRAINED,
    run_layout.MASKS,
    STEP_ZERO,
)

_PACKAGES = ("glossax", "jax", "jaxlib", "flax", "optax", "orbax-checkpoint", "numpy", "tokenizers", "sentencepiece")


class Best(NamedTuple):
    """The step and the dev score of the model that is saved in `model/`. The score is None without dev data."""

    step: int
    score: float | None


@dataclasses.dataclass(frozen=True)
class RunFolder(RunLayout):
    mirror: Mirror | None = None  # set if `path` is a local copy of a folder in a bucket, or of the leader's folder

    def __str__(self) -> str:
        """Returns the path or URL of the real run folder, even if `path` is a local copy of it."""
        return self.mirror.origin if self.mirror else str(self.path)

    def publish(self) -> None:
        if self.mirror:
            self.mirror.push()

    @property
    def has_model(self) -> bool:
        """Whether a model has been saved. `model/` alone does not tell, since the user may have made it."""
        return (self.model / huggingface.CONFIG).exists()

    @property
    def steps(self) -> str | Path:
        """The folder of the checkpoints. orbax reads and writes them in place, never in a local copy."""
        return self.mirror.checkpoints if self.mirror else self.checkpoints

    def check_unused(self) -> None:
        """Raises UserError if a new run in this folder would overwrite existing files."""
        files.check_parent(self.config)
        names = [
            run_layout.CONFIG,
            run_layout.METRICS,
            run_layout.TENSORBOARD,
            run_layout.RESULTS,
            run_layout.PREDICTIONS,
            run_layout.MODEL,
            run_layout.CHECKPOINTS,
            FINGERPRINTS,
        ]
        if not self.is_adaptation:  # `adapt` may have drawn a report of its trials before the winner starts here
            names += [run_layout.REPORT, run_layout.REPORT_FILES]
        names.append(run_layout.FINDINGS)
        taken = [name for name in names if (self.path / name).exists()]
        if taken:
            raise UserError(f"{self} is not a run folder, yet holds {', '.join(taken)}; choose another --workdir")

    def save_record(self, record: dict[str, Any]) -> None:
        versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
        files.write_json(self.config, {"format_version": FORMAT_VERSION, **record, "versions": versions})

    def start(self, record: dict[str, Any], initial: Model, trained: "trainable.TrainableWeights") -> None:
        self.save_record(record)
        with files.replacing(self.initial) as draft:
            huggingface.save(initial, draft)
            trained.save(draft)
        self.publish()

    def remove_drafts(self) -> None:
        for folder in (self.path, self.model, self.checkpoints, self.predictions):
            files.remove_drafts(folder)

    def remove_model(self) -> None:
        """Deletes the model. Files that the user has added to `model/` stay."""
        files.remove_drafts(self.model)
        files.remove_from(self.model, MODEL_FILES)

    def remove_checkpoints(self) -> None:
        """Deletes the checkpoints of a run that has ended. Files that the user has added to `checkpoints/` stay."""
        files.remove_drafts(self.checkpoints)
        files.remove_from(self.initial, MODEL_FILES)
        for step in list(self.checkpoints.glob("[0-9]*/")):
            if step.name.isdecimal():
                files.remove_from(step, checkpoints.PARTS)
        files.remove_from(self.checkpoints, [])

    def save_fingerprints(self, compute: Callable[[], Mapping[str, Collection[int]]]) -> None:
        """Saves the hashes of each head's training examples, unless already saved: a run's data never changes."""
        path = self.path / FINGERPRINTS
        if not path.exists() and (by_head := compute()):
            files.write_json(path, {head: sorted(own) for head, own in by_head.items()}, compact=True)

    def read_best(self) -> Best | None:
        path = self.model / run_layout.BEST
        return Best(**files.read_json(path)) if path.exists() else None

    def save_best(self, model: Model, best: Best) -> None:
        # After the first time only the weights change, and one file can be replaced atomically.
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
        files.write_json(self.model / run_layout.BEST, best._asdict())

    def check_step(self, step: int) -> None:
        kept = [0, *checkpoints.kept_steps(self.steps)] if (self.initial / huggingface.CONFIG).exists() else []
        if step not in kept:
            raise UserError(
                f"{self} has no checkpoint of step {step}; it has {', '.join(map(str, kept)) or 'none'} "
                "(train.keep_every keeps more)"
            )

    def model_at(self, step: int) -> Model:
        if self.is_compact and not self.has_model:
            raise UserError(f"{self}@{step} needs the weights in {self.model}, which are gone")
        model = huggingface.load(self.initial, weights_from=self.model if self.is_compact else None)
        model = dataclasses.replace(model, history=amended(model.history, step=step))
        if step == 0 and not self.is_compact:
            return model
        trained = trainable.TrainableWeights.load(self.initial)
        like, rest = trained.split(model.params)
        if step == 0:
            params = traverse_util.unflatten_dict(safetensors_numpy.load_file(self.initial / STEP_ZERO), sep="/")
        else:
            params = checkpoints.read_params(self.steps, step, like)
        return dataclasses.replace(model, params=jax.device_get(trained.join(params, rest)))

    def compact(self) -> None:
        """Deletes the optimiser's state, and the initial weights that training left as they are in `model/`."""
        for step in checkpoints.kept_steps(self.steps):
            shutil.rmtree(self.checkpoints / str(step) / "optimizer", ignore_errors=True)
        trained = trainable.TrainableWeights.load(self.initial)
        if trained.lora_rank:  # merging LoRA has changed the frozen weights of `model/` too
            return
        params, _ = trained.split(huggingface.load(self.initial).params)
        with files.replacing(self.initial / STEP_ZERO) as draft:
            huggingface.write_tensors(traverse_util.flatten_dict(params, sep="/"), draft)
        (self.initial / huggingface.WEIGHTS).unlink()


def read_fingerprints(run: str, head: str) -> set[int]:
    """Returns the hashes of a head's training examples, from a run in a folder or a bucket. Empty if it stored none."""
    if buckets.is_remote(run):
        url = f"{run.rstrip('/')}/{FINGERPRINTS}"
        return set(files.read_json(files.fetch(url)).get(head, ())) if buckets.Store(url).matches() else set()
    path = Path(run) / FINGERPRINTS
    return set(files.read_json(path).get(head, ())) if path.exists() else set()
