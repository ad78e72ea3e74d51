"""From a ConfigDict to checked, typed settings. A command parses its config here once, and passes on the result."""

import dataclasses
import difflib
import re
from collections.abc import Iterable
from typing import Any

from flax import traverse_util
from ml_collections import ConfigDict

from glossax.configs import PRESETS, common, keys, preset_module, presets_of
from glossax.configs.keys.training import TrainOptions
from glossax.messages import UserError
from glossax.text.subwords.vocabulary import VocabularyOptions

Values = dict[str, Any]  # by dotted key

LENGTHS = ("train.steps", "train.epochs")
NO_DEV = "none"  # as `data.dev`, to train on everything


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """The checked config of one run. The properties give typed access to the keys that every run has."""

    values: Values
    given: Values  # the values as the user gave them, before the run chose any

    def but(self, changes: Values) -> "Settings":
        return dataclasses.replace(self, values=self.values | changes)

    @property
    def command(self) -> str:
        """`pretrain` or `finetune`."""
        return PRESETS[self.values["preset"]]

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
        """Until a run has chosen its batch size, this has the usual one."""
        batch_size = self.values["train.batch_size"] or self.values["auto.batch_size"]
        return TrainOptions(**self._fields("train", TrainOptions) | {"batch_size": batch_size})

    def _fields(self, section: str, kind: type) -> dict[str, Any]:
        return {field.name: self.values[f"{section}.{field.name}"] for field in dataclasses.fields(kind)}


def preset(name: str) -> ConfigDict:
    if name not in PRESETS:
        listed = (f"{command} has {', '.join(presets_of(command))}" for command in dict.fromkeys(PRESETS.values()))
        raise UserError(f"unknown preset {name!r}; {'; '.join(listed)}")
    config = preset_module(name).get_config().lock()
    for section in common.NAMED.keys() & set(config):
        config[section].unlock()
    return config


def preset_values(name: str) -> Values:
    return flatten(preset(name).to_dict())


def named_defaults(values: Values, section: str) -> Values:
    """The defaults of each `SECTION.NAME` that `values` mentions."""
    defaults: Values = {}
    for name in names(values, section):
        defaults |= flatten(common.NAMED[section]().to_dict(), f"{section}.{name}.")
    return defaults


def names(dotted: Iterable[str], section: str) -> list[str]:
    """The NAME of each `SECTION.NAME.key`, sorted."""
    matches = (re.fullmatch(rf"{section}\.([A-Za-z]\w*)\.\w+", key) for key in dotted)
    return sorted({match[1] for match in matches if match})


def layer_numbers(text: str, key: str, lowest: int, highest: int) -> list[int]:
    """The layers in a text such as `1-2` or `5`, or several of those joined by `+` or commas."""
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
    """The known keys that the user may have meant, the likeliest first."""
    first, last = key.split(".")[0], key.split(".")[-1]
    by_last_part = [name for name in known if name.split(".")[-1] == last]
    by_last_part.sort(key=lambda name: (name.split(".")[0] != first, "auto" in name.split("."), name.count(".")))
    return by_last_part or difflib.get_close_matches(key, known, n=1)


def unknown_key(key: str, known: Values) -> UserError:
    close = close_keys(key, known)
    return UserError(f"unknown config key {key!r}" + (f"; did you mean {close[0]!r}?" if close else ""))


def checked_values(config: ConfigDict, command: str) -> Values:
    return _checked(flatten(config.to_dict()), command)


def read_settings(config: ConfigDict, command: str) -> Settings:
    return _settings(checked_values(config, command))


def from_values(values: Values) -> Settings:
    """The checked settings of a run whose whole config is already a flat dict, such as a cell of a study."""
    in_config_order = {key: values[key] for key in sorted(values, key=lambda key: key.split("."))}
    return _settings(_checked(in_config_order, PRESETS[values["preset"]]))


def check_one_length(values: Values) -> None:
    if all(values.get(key) for key in LENGTHS):
        raise UserError("give either train.steps or train.epochs")


def _checked(values: Values, command: str) -> Values:
    """The values, with the defaults of any named sections filled in."""
    if "preset" not in values:
        raise UserError("a config must start from a preset, such as glossax.config('ud')")
    original = preset(values["preset"])
    if PRESETS[values["preset"]] != command:
        raise UserError(f"the preset {values['preset']} is for `glossax {PRESETS[values['preset']]}`, not {command}")

    defaults = flatten(original.to_dict())
    for section in common.NAMED:
        if section in original:
            named = named_defaults(values, section)
            defaults = named | defaults
            values = values | {key: value for key, value in named.items() if key not in values}
    for key, value in values.items():
        if key not in defaults:
            raise unknown_key(key, defaults)
        declaration = keys.find(key)
        is_needed = defaults[key] is not None and not declaration.may_be_unset
        # An unset shell variable gives an empty name, which must not be taken as a request to choose the model.
        if (value in (None, "") and is_needed) or (key, value) == ("model", ""):
            raise UserError(f"{key} needs a value")
        check = declaration.check
        if value is not None and check and not check.accepts(value):
            raise UserError(f"{key} must be {check.wanted}, not {value}")
    if missing := defaults.keys() - values.keys():
        raise UserError(f"the config lacks {', '.join(sorted(missing))}")
    return values


def _settings(values: Values) -> Settings:
    if not values["data.train"] and values.get("parallel.source") and values["parallel.target"]:
        values["data.train"] = f"{values['parallel.source']},{values['parallel.target']}"
    if not values["data.train"]:
        raise UserError("no training data: give --config.data.train=FILE")

    # If both steps and epochs are set, the one that the user gave wins over the preset's.
    if all(values[key] for key in LENGTHS):
        defaults = preset_values(values["preset"])
        unchanged = [key for key in LENGTHS if values[key] == defaults[key]]
        if len(unchanged) == 1:
            values[unchanged[0]] = None
    check_one_length(values)
    return Settings(values=values, given=values)
