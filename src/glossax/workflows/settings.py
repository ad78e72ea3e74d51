"""From a ConfigDict to checked, typed settings. No ConfigDict goes further than this."""

import dataclasses
import difflib
import importlib
import re
from collections.abc import Iterable
from typing import Any

from flax import traverse_util
from ml_collections import ConfigDict

from glossax.configs import PRESETS, common, keys, presets_of
from glossax.configs.keys.training import TrainOptions
from glossax.messages import UserError
from glossax.text.subwords.vocabulary import VocabularyOptions

Values = dict[str, Any]  # by dotted key

LENGTHS = ("train.steps", "train.epochs")
NO_DEV = "none"  # as `data.dev`, to train on everything


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """What every run has. `values` has these too, and the keys of its own command."""

    values: Values
    given: Values  # as the command had them, before the run filled in any

    def but(self, changes: Values) -> "Settings":
        return dataclasses.replace(self, values=self.values | changes)

    @property
    def model(self) -> str:
        return self.values["model"]

    @property
    def tokenizer(self) -> str | None:
        return self.values["tokenizer"] or None

    @property
    def seed(self) -> int:
        return self.values["seed"]

    @property
    def row_length(self) -> int:
        return self.values["data.max_length"]

    @property
    def vocab(self) -> VocabularyOptions:
        return VocabularyOptions(**self._fields("vocab", VocabularyOptions))

    @property
    def train(self) -> TrainOptions:
        return TrainOptions(**self._fields("train", TrainOptions))

    def _fields(self, section: str, kind: type) -> dict[str, Any]:
        return {field.name: self.values[f"{section}.{field.name}"] for field in dataclasses.fields(kind)}


def preset(name: str) -> ConfigDict:
    if name not in PRESETS:
        listed = (f"{command} has {', '.join(presets_of(command))}" for command in dict.fromkeys(PRESETS.values()))
        raise UserError(f"unknown preset {name!r}; {'; '.join(listed)}")
    config = importlib.import_module(f"glossax.configs.{name}").get_config().lock()
    for section in common.NAMED.keys() & set(config):
        config[section].unlock()
    return config


def config_of(values: Values) -> ConfigDict:
    return ConfigDict(traverse_util.unflatten_dict(values, sep="."))


def names(dotted: Iterable[str], section: str) -> list[str]:
    """The NAME of each `SECTION.NAME.key`, sorted."""
    return sorted({match[1] for key in dotted if (match := re.fullmatch(rf"{section}\.([A-Za-z]\w*)\.\w+", key))})


def layer_numbers(text: str, key: str, lowest: int, highest: int) -> list[int]:
    """From `1-2`, `5`, or several of those joined by `+` or commas."""
    numbers: set[int] = set()
    for part in re.split("[+,]", text):
        match = re.fullmatch(r"\s*(\d{1,4})\s*(?:-\s*(\d{1,4})\s*)?", part)
        if not match or not lowest <= int(match[1]) <= int(match[2] or match[1]) <= highest:
            raise UserError(f"{key}: {part!r} is no layer, or range such as 1-2, from {lowest} to {highest}")
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return sorted(numbers)


def flatten(nested: dict[str, Any], prefix: str = "") -> Values:
    return {prefix + key: value for key, value in traverse_util.flatten_dict(nested, sep=".").items()}


def section_of(values: Values, name: str) -> Values:
    return {key.removeprefix(f"{name}."): value for key, value in values.items() if key.startswith(f"{name}.")}


def data_source(values: Values, key: str) -> str | None:
    """The files that a key such as `data.dev` names, if it names any."""
    return None if declines_dev(values, key) else values[key] or None


def declines_dev(values: Values, key: str) -> bool:
    return key.endswith(".dev") and (values[key] or "").lower() == NO_DEV


def close_keys(key: str, known: Values) -> list[str]:
    """What may have been meant, the likeliest first."""
    first, last = key.split(".")[0], key.split(".")[-1]
    by_last_part = [name for name in known if name.split(".")[-1] == last]
    by_last_part.sort(key=lambda name: (name.split(".")[0] != first, "auto" in name.split("."), name.count(".")))
    return by_last_part or difflib.get_close_matches(key, known, n=1)


def unknown_key(key: str, known: Values) -> UserError:
    close = close_keys(key, known)
    return UserError(f"unknown config key {key!r}" + (f"; did you mean {close[0]!r}?" if close else ""))


def checked_values(config: ConfigDict, command: str) -> Values:
    values = flatten(config.to_dict())
    if "preset" not in values:
        raise UserError("a config must start from a preset, such as glossax.config('ud')")
    defaults = flatten((original := preset(values["preset"])).to_dict())
    if PRESETS[values["preset"]] != command:
        raise UserError(f"the preset {values['preset']} is for `glossax {PRESETS[values['preset']]}`, not {command}")

    for section in filter(original.__contains__, common.NAMED):
        for name in names(values, section):
            blank = flatten(common.NAMED[section]().to_dict(), f"{section}.{name}.")
            defaults, values = blank | defaults, values | blank | values
    for key, value in values.items():
        if key not in defaults:
            raise unknown_key(key, defaults)
        declaration = keys.find(key)
        if value in (None, "") and defaults[key] is not None and not declaration.may_be_unset:
            raise UserError(f"{key} needs a value")
        check = declaration.check
        if value is not None and check and not check.accepts(value):
            raise UserError(f"{key} must be {check.wanted}, not {value}")
    if missing := defaults.keys() - values.keys():
        raise UserError(f"the config lacks {', '.join(sorted(missing))}")
    return values


def read_settings(config: ConfigDict, command: str) -> Settings:
    values = checked_values(config, command)
    if not values["data.train"] and values.get("parallel.source") and values["parallel.target"]:
        values["data.train"] = f"{values['parallel.source']},{values['parallel.target']}"
    if not values["data.train"]:
        raise UserError("no training data: give --config.data.train=FILE")
    _choose_length(values, flatten(preset(values["preset"]).to_dict()))
    return Settings(values=values, given=values)


def _choose_length(values: Values, defaults: Values) -> None:
    """Of steps and epochs, the one that the user gave wins over the preset's."""
    if any(values[key] is None for key in LENGTHS):
        return
    unchanged = [key for key in LENGTHS if values[key] == defaults[key]]
    if len(unchanged) != 1:
        raise UserError("give either train.steps or train.epochs")
    values[unchanged[0]] = None
