"""The defaults that a folder began with. It keeps them, so that a later release resumes or extends it unchanged."""

from collections.abc import Mapping
from typing import Any

from glossax.configs import PRESETS
from glossax.workflows import settings
from glossax.workflows.settings import LENGTHS, Values

# Release 0.1.0 stored no defaults. These are the ones that have changed since, for all presets of a command and then
# for single presets. A key that it lacked has the value that does what it did. `tests/stored/` checks the table.
_FIRST_RELEASE: dict[str, Values] = {
    "pretrain": {"architecture": "camembert", "data.group_copies": False, "masking.rate": 0.15},
    "tiny": {"train.steps": 8000},
    "tiny_modern": {"architecture": "modernbert", "masking.rate": 0.3},
    "mlm_tune": {"train.epochs": 20.0, "train.learning_rate": 5e-5},
    "finetune": {
        "data.dev_share": 0.1,
        "data.group_copies": False,
        "grow_head": False,
        "train.epochs": 10.0,
        "train.learning_rate": 1.2e-4,
    },
    "ner": {"train.epochs": 5.0, "train.learning_rate": 6e-5},
    "classify": {"train.epochs": 3.0, "train.learning_rate": 5e-5},
    "nli": {"train.epochs": 3.0, "train.learning_rate": 5e-5},
    "qa": {"train.epochs": 2.0, "train.learning_rate": 7e-5},
    "normalize": {"train.epochs": 3.0, "train.learning_rate": 3e-5},
    "normalize_thesis": {"train.learning_rate": 7e-5},
    "pos_probe": {"train.epochs": 30.0},
    "ud_lstm": {"train.epochs": 40.0},
    "ner_lstm": {"train.epochs": 40.0},
}


def current(preset: str) -> Values:
    return settings.flatten(settings.preset(preset).to_dict())


class Defaults:
    """Those of a run, a study or an adaptation, given its stored record. A new folder has none, and gets today's."""

    def __init__(self, record: Mapping[str, Any] | None = None) -> None:
        self._is_of_first_release = record is not None and "defaults" not in record
        self._by_preset: dict[str, Values] = dict((record or {}).get("defaults", {}))

    def of(self, preset: str) -> Values:
        values = current(preset)
        if self._is_of_first_release:
            values |= _FIRST_RELEASE.get(PRESETS[preset], {}) | _FIRST_RELEASE.get(preset, {})
        values |= self._by_preset.get(preset, {})
        self._by_preset[preset] = values
        return dict(values)

    def with_keys(self, preset: str, keys: Values) -> Values:
        """A whole config. If `keys` has steps or epochs, that is the length of the run."""
        values = self.of(preset)
        if any(keys.get(key) for key in LENGTHS):
            values |= dict.fromkeys(LENGTHS)
        return values | keys

    def outdated(self, preset: str) -> Values:
        """Those that differ from today's."""
        today = current(preset)
        return {key: value for key, value in self.of(preset).items() if value != today.get(key)}

    def to_json(self) -> dict[str, Values]:
        """For the record's key `defaults`: those of each preset that has been asked for."""
        return dict(self._by_preset)
