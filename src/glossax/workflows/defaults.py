"""A folder stores the defaults that it began with, so that a later release resumes or extends it unchanged."""

from collections.abc import Mapping
from typing import Any

from glossax.configs import PRESETS
from glossax.configs.keys.runs import MBERT
from glossax.messages import UserError
from glossax.workflows import settings
from glossax.workflows.settings import LENGTHS, Settings, Values

_PLAIN: Values = {
    "head.recipe": "plain",
    "auto.epochs": 10.0,
    "auto.min_steps": 100,
    "data.max_length": 128,
    "auto.batch_size": 4,
    "train.head_dropout": 0.2,
    "train.head_learning_rate": 1.5e-3,
    "train.weight_decay": 0.01,
}

# Release 0.1.0 stored no defaults. These are the ones that have changed since, for all presets of a command and then
# for single presets. A key that 0.1.0 lacked has the value that gives 0.1.0's behaviour.
# `tests/stored/` checks the table.
_FIRST_RELEASE: dict[str, Values] = {
    "pretrain": {"architecture": "camembert", "data.group_copies": False, "masking.rate": 0.15},
    "tiny": {"train.steps": 8000},
    "tiny_modern": {"architecture": "modernbert", "masking.rate": 0.3},
    "mlm_tune": {"train.batch_size": 4, "train.epochs": 20.0, "train.learning_rate": 5e-5},
    "finetune": {
        "data.dev_share": 0.1,
        "data.group_copies": False,
        "grow_head": False,
        "train.batch_size": 4,
        "train.epochs": 10.0,
        "train.learning_rate": 1.2e-4,
        "model": MBERT,
    },
    "adapt": {"model": MBERT},
    **{task: _PLAIN | {"segmenter.train": False} for task in ("ud", "pos", "parse")},
    "ner": _PLAIN | {"auto.epochs": 5.0, "train.epochs": 5.0, "train.learning_rate": 6e-5},
    "classify": {"train.epochs": 3.0, "train.learning_rate": 5e-5},
    "nli": {"train.epochs": 3.0, "train.learning_rate": 5e-5},
    "qa": {"train.batch_size": 3, "train.epochs": 2.0, "train.learning_rate": 7e-5},
    "normalize": {"train.epochs": 3.0, "train.learning_rate": 3e-5},
    "normalize_thesis": {"train.learning_rate": 7e-5},
    "pos_probe": {"train.batch_size": 8, "train.epochs": 30.0},
    "ud_lstm": {"train.batch_size": 8, "train.epochs": 40.0},
    "ner_lstm": {"train.batch_size": 8, "train.epochs": 40.0},
}


def belongs_to(defaults: Values, key: str) -> bool:
    """Whether a run with these defaults takes the key. The user names the parts of `joint`, so no preset lists them."""
    return key in defaults or key.startswith("joint.")


class Defaults:
    """The defaults of a run, a study or an adaptation, from its stored record. With no record, they are today's."""

    def __init__(self, record: Mapping[str, Any] | None = None) -> None:
        self._is_of_first_release = record is not None and "defaults" not in record
        self._by_preset: dict[str, Values] = dict((record or {}).get("defaults", {}))

    def of(self, preset: str) -> Values:
        values = settings.preset_values(preset)
        if self._is_of_first_release:
            values |= _FIRST_RELEASE.get(PRESETS[preset], {}) | _FIRST_RELEASE.get(preset, {})
        values |= self._by_preset.get(preset, {})
        self._by_preset[preset] = values
        return dict(values)

    def resolve(self, preset: str, overrides: Values) -> Settings:
        """The checked settings of a run. Steps or epochs in `overrides` replace the preset's length, in either unit."""
        values = self.of(preset)
        for key in overrides:
            if not belongs_to(values, key):
                raise UserError(f"the task {preset} has no key {key}")
        settings.check_one_length(overrides)
        if any(overrides.get(key) for key in LENGTHS):
            values |= dict.fromkeys(LENGTHS)
        return settings.from_values(values | overrides)

    def outdated(self, preset: str) -> Values:
        """The defaults that differ from today's."""
        today = settings.preset_values(preset)
        return {key: value for key, value in self.of(preset).items() if value != today.get(key)}

    def to_json(self) -> dict[str, Values]:
        """What a record stores under `defaults`: the defaults of each preset that has been used."""
        return dict(self._by_preset)
