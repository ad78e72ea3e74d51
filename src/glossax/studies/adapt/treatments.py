"""What `adapt` may do for a language, and the config of each run that does it."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from glossax.configs.keys import ADAPT, ALL
from glossax.workflows import settings
from glossax.workflows.defaults import Defaults
from glossax.workflows.settings import Values, section_of

# `adapt` handles these keys itself, and does not pass them on to its runs as they are.
_OWN_KEYS = ("preset", "task", "model", "transliteration", "vocab.add", *(key.name for key in ADAPT))

_APPLIED_ONCE = [key.name for key in ALL if key.applied_once]
_SHARED_WITH_TUNING = [key.name for key in ALL if key.shared_with_tuning]

# The model that the full comparison pretrains from scratch, and its epochs of fine-tuning.
SCRATCH, SCRATCH_EPOCHS = "tiny", 20

# The preset of the encoder that is pretrained on the raw text alone, where the others have not seen the language.
OWN_ENCODER = "context2vec"

TRIAL_DEV_EXAMPLES = 500

# A trial's name is a hash of these fields, and of any other field that is not at its default.
_ALWAYS_NAMED = ("model", "transliteration", "added", "tuning_steps", "dropped")


@dataclasses.dataclass(frozen=True)
class Treatment:
    model: str
    transliteration: str | None = None
    added: int | None = None  # `vocab.add`
    tuning_steps: int = 0
    dropped: str | None = None  # `drop_layers`, for fine-tuning alone: MLM-tuning needs the top layers
    related: tuple[str, ...] = ()  # the names of the related data sets that it also trains on
    self_trained: bool = False
    pretraining_steps: int = 0  # from scratch, in which case `model` is the preset
    has_vectors: bool = False  # whether its head also reads static vectors from the raw text

    def but(self, **changes: Any) -> "Treatment":
        return dataclasses.replace(self, **changes)

    @property
    def identity(self) -> Values:
        """Returns the field values that are hashed to name the folders of this treatment's runs.

        A field outside `_ALWAYS_NAMED` is left out while it has its default. So when this class gains a field, the
        hashes stay the same, and `adapt` still finds the runs that an earlier version stored.
        """
        return {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if field.name in _ALWAYS_NAMED or getattr(self, field.name) != field.default
        }

    @property
    def steps(self) -> list[str]:
        """A description of each thing that the treatment does."""
        steps = []
        if self.transliteration:
            steps.append(f"transliteration ({self.transliteration.rpartition('/')[2]})")
        if self.added is not None:
            steps.append("new vocabulary")
        if self.pretraining_steps:
            steps.append(f"pretraining on the raw text ({self.pretraining_steps:,} steps)")
        if self.tuning_steps:
            steps.append(f"MLM-tuning ({self.tuning_steps:,} steps)")
        if self.dropped:
            steps.append(f"layers {self.dropped} dropped")
        if self.has_vectors:
            steps.append("word vectors")
        steps += [f"also trained on {name}" for name in self.related]
        if self.self_trained:
            steps.append("self-training")
        return steps

    def __str__(self) -> str:
        return " + ".join([self.model.rstrip("/").rpartition("/")[2], *self.steps])


def finetuning(values: Values, treatment: Treatment, tuned: str | None = None) -> Values:
    """The overrides of the task's preset, without the run's length. `tuned` is the folder of its pretraining."""
    keys = {
        key: value
        for key, value in values.items()
        if value is not None and key not in (*_OWN_KEYS, *settings.LENGTHS)
        if not key.startswith("pretrain.")
    }
    depth = {"drop_layers": treatment.dropped} if treatment.dropped else {}
    if tuned:
        return {"model": tuned} | {key: value for key, value in keys.items() if key not in _APPLIED_ONCE} | depth
    return _start(values, treatment) | keys | depth


def tuning(values: Values, treatment: Treatment, text: str, defaults: Defaults) -> Values:
    """The overrides of `mlm_tune`. A short run gains from a higher rate, and from scoring only the text's pieces."""
    rate = "train.learning_rate" if defaults.of("mlm_tune")["train.learning_rate"] else "auto.learning_rate"
    keys = {rate: 1e-4, "masking.rate": 0.2, "masking.vocabulary": "text"}
    keys |= {"train.eval_every": max(math.ceil(treatment.tuning_steps / 5), 50)}
    given = {key: values[key] for key in _SHARED_WITH_TUNING} | section_of(values, "pretrain")
    keys |= {key: value for key, value in given.items() if value is not None}
    length = {"train.steps": treatment.tuning_steps, "train.epochs": None}
    return keys | _start(values, treatment) | {"data.train": text, **length}


def from_scratch(values: Values, text: str, steps: int) -> Values:
    """The overrides of a preset that pretrains a new model."""
    keys = {key: value for key, value in only_data(values).items() if not key.startswith("data.")}
    return keys | {"data.train": text, "train.steps": steps, "train.eval_every": math.ceil(steps / 5)}


def with_related(keys: Values, related: Sequence[str], wanted: Sequence[str]) -> Values:
    """The keys without the `related` data sets that are not `wanted`. The others train whole, and are not scored."""
    left_out = tuple(f"joint.{name}." for name in related if name not in wanted)
    kept = {key: value for key, value in keys.items() if not key.startswith(left_out)}
    return kept | {f"joint.{name}.dev": settings.NO_DEV for name in wanted}


def only_data(values: Values) -> Values:
    """The keys that suit a model of any kind."""
    return {
        key: value
        for key, value in finetuning(values, Treatment("")).items()
        if key.startswith(("seed", "data.", "mesh.")) and key != "data.max_length"
    }


def _start(values: Values, treatment: Treatment) -> Values:
    keys = {"model": treatment.model, "transliteration": treatment.transliteration, "vocab.add": treatment.added}
    return {
        key: value for key, value in (keys | {key: values[key] for key in _APPLIED_ONCE}).items() if value is not None
    }
