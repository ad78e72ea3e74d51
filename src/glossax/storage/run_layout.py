"""The names of the files in a run, study or `adapt` folder, and checks of what such a folder holds."""

import dataclasses
from pathlib import Path
from typing import Any

from glossax.messages import UserError
from glossax.storage import versions

CONFIG = "config.json"
RESULTS = "results.json"  # written last, so a run has finished if it exists
METRICS = "metrics.jsonl"
TENSORBOARD = "tensorboard"
PREDICTIONS = "predictions"
FINDINGS = "findings.json"  # the errors and the scores of each example, from which the report is drawn
REPORT = "report.html"
REPORT_FILES = "report"  # the folder of the report's CSV, LaTeX and PDF files
LOCK = ".lock"

# Hashes of each head's training data. They reveal whether a given text was in it, so they stay out of `model/`.
FINGERPRINTS = "training_fingerprints.json"

MODEL = "model"
BEST = "best.json"  # in MODEL, and written last: the model's step and dev score

CHECKPOINTS = "checkpoints"
INITIAL = f"{CHECKPOINTS}/initial"
TRAINED = "trained.json"  # in INITIAL, and written last: which weights are trained
STEP_ZERO = "trained.safetensors"  # in INITIAL of a finished run, in place of all weights: those that then trained

SEGMENTER = "segmenter"  # the run that trained the model's segmenter
GIVEN = "given"  # data that a program gave in memory

MASKS = "masks.safetensors"  # in INITIAL, as packed bits: the weights of each matrix that train, if not all do
CELLS = "cells"  # in a study: a run folder for each cell

ADAPT = "adapt"  # in an adaptation: a run folder for each trial, and the two files below
ADAPT_PLAN = f"{ADAPT}/plan.json"
ADAPT_OUTCOME = f"{ADAPT}/outcome.json"

TRANSLATIONS = "translations"  # in an adaptation: the annotation that it has projected
PROJECTION = f"{TRANSLATIONS}/projection.json"  # written last


@dataclasses.dataclass(frozen=True)
class RunLayout:
    """The paths in one folder. `train.folder.run_folder.RunFolder` adds saving and loading models, which needs JAX."""

    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def config(self) -> Path:
        return self.path / CONFIG

    @property
    def results(self) -> Path:
        return self.path / RESULTS

    @property
    def metrics(self) -> Path:
        return self.path / METRICS

    @property
    def tensorboard(self) -> Path:
        return self.path / TENSORBOARD

    @property
    def predictions(self) -> Path:
        return self.path / PREDICTIONS

    @property
    def findings(self) -> Path:
        return self.path / FINDINGS

    @property
    def report(self) -> Path:
        return self.path / REPORT

    @property
    def model(self) -> Path:
        return self.path / MODEL

    @property
    def checkpoints(self) -> Path:
        return self.path / CHECKPOINTS

    @property
    def initial(self) -> Path:
        """The checkpoint of the whole model at step 0.

        It lets a run resume without its source model, and keeps later checkpoints small.
        """
        return self.path / INITIAL

    @property
    def adapt_plan(self) -> Path:
        return self.path / ADAPT_PLAN

    @property
    def adapt_outcome(self) -> Path:
        return self.path / ADAPT_OUTCOME

    @property
    def failure(self) -> Path:
        """The file that says why this study cell or adaptation trial failed. It lies beside the run's folder."""
        return self.path.with_suffix(".failed")

    def cell(self, name: str) -> "RunLayout":
        """Returns the layout of the run folder of one cell of this study."""
        return RunLayout(self.path / CELLS / name)

    @property
    def has_finished(self) -> bool:
        return self.results.exists()

    @property
    def is_compact(self) -> bool:
        """Whether the checkpoints have been cut down to what `RUN@STEP` needs, besides the weights in `model/`."""
        return (self.initial / STEP_ZERO).exists()

    @property
    def is_adaptation(self) -> bool:
        """Whether this folder belongs to `glossax adapt`, which runs trials and then trains the best treatment here."""
        return self.adapt_plan.is_file()

    def read_record(self) -> dict[str, Any] | None:
        """Returns a run's `config.json`, or None if this is not a run folder. Raises UserError for a study."""
        record = self.read_any_record()
        if record and "study" in record:
            raise UserError(f"{self} holds a study; each of its runs is a folder in {self.path / CELLS}")
        return record

    def read_any_record(self) -> dict[str, Any] | None:
        """Returns the contents of `config.json` if this folder holds a run or a study, and otherwise None."""
        if not self.config.is_file():
            return None
        record = versions.read_versioned(self.config, str(self))
        return record if isinstance(record, dict) and "format_version" in record else None
