"""From a ConfigDict to checked, typed settings. No ConfigDict goes further than this."""

import dataclasses
import difflib
import importlib
import math
import re
from collections.abc import Callable, Iterable
from typing import Any

from flax import traverse_util
from ml_collections import ConfigDict

from glossax.configs import PRESETS, common, presets_of
from glossax.messages import UserError
from glossax.models.model import ARCHITECTURES
from glossax.text.subwords.vocabulary import VocabularyOptions
from glossax.train.options import TrainOptions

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


_Rule = tuple[Callable[[Any], bool], str]
_POSITIVE: _Rule = (lambda value: 0 < value < math.inf, "above 0")
_NOT_NEGATIVE: _Rule = (lambda value: 0 <= value < math.inf, "0 or more")
_BELOW_ONE: _Rule = (lambda value: 0 <= value < 1, "at least 0 and below 1")

_RULES: dict[str, _Rule] = {
    "seed": (lambda value: 0 <= value < 2**32, "from 0 to 4294967295"),
    "data.max_length": (lambda value: 8 <= value <= 8192, "from 8 to 8192"),
    "data.max_bytes": _POSITIVE,
    "data.max_examples": _POSITIVE,
    "data.max_dev_examples": _POSITIVE,
    "data.dev_share": (lambda value: 0 < value <= 0.5, "above 0 and at most 0.5"),
    "auto.epochs": _POSITIVE,
    "auto.min_steps": _NOT_NEGATIVE,
    "auto.learning_rate": _NOT_NEGATIVE,
    "data.exponent": (lambda value: 0 <= value <= 1, "from 0 to 1"),
    "architecture": (lambda value: value in ARCHITECTURES, " or ".join(ARCHITECTURES)),
    "adapter.width": (lambda value: 0 < value <= 4096, "from 1 to 4096"),
    "lora.rank": (lambda value: 0 < value <= 1024, "from 1 to 1024"),
    "vocab.add": _NOT_NEGATIVE,
    "masking.vocabulary": (lambda value: value in ("all", "text"), "all or text"),
    "parallel.tlm": _NOT_NEGATIVE,
    "parallel.alignment": _NOT_NEGATIVE,
    "hours": _POSITIVE,
    "data.folds": (lambda value: value >= 2, "2 or more"),
    "data.fold": _NOT_NEGATIVE,
    "vocab.size": _POSITIVE,
    "vocab.algorithm": (lambda value: value in ("bpe", "unigram"), "bpe or unigram"),
    "vocab.coverage": (lambda value: 0.98 <= value <= 1, "from 0.98 to 1"),
    "vocab.sample_lines": _POSITIVE,
    "masking.rate": (lambda value: 0 < value < 1, "between 0 and 1"),
    "head.alignment": (lambda value: value in ("parallel", "independent"), "parallel or independent"),
    "head.input_masking": _BELOW_ONE,
    "head.layer": _NOT_NEGATIVE,
    "seeds": _POSITIVE,
    "limit": _POSITIVE,
    "study": (
        lambda value: value in ("grid", "transfer", "random_init", "checkpoints", "probe"),
        "as its preset has it",
    ),
    "similarity.kernel": (lambda value: value in ("linear", "rbf"), "linear or rbf"),
    "joint.weight": _POSITIVE,
    "train.batch_size": _POSITIVE,
    "train.steps": _POSITIVE,
    "train.epochs": _POSITIVE,
    "train.optimizer": (lambda value: value in ("adamw", "muon"), "adamw or muon"),
    "train.learning_rate": _NOT_NEGATIVE,
    "train.head_learning_rate": _NOT_NEGATIVE,
    "train.warmup": (lambda value: 0 <= value <= 1, "a fraction of the steps, from 0 to 1"),
    "train.min_warmup_steps": _NOT_NEGATIVE,
    "train.weight_decay": _NOT_NEGATIVE,
    "train.beta2": _BELOW_ONE,
    "train.clip_norm": _POSITIVE,
    "train.dropout": _BELOW_ONE,
    "train.attention_dropout": _BELOW_ONE,
    "train.head_dropout": _BELOW_ONE,
    "train.precision": (lambda value: value in ("auto", "float32", "bfloat16"), "auto, float32 or bfloat16"),
    "train.accumulation": _POSITIVE,
    "train.eval_every": _POSITIVE,
    "train.patience": _POSITIVE,
    "train.checkpoint_every": _POSITIVE,
    "train.checkpoint_minutes": _POSITIVE,
    "train.keep_every": _POSITIVE,
    "train.log_every": _POSITIVE,
    "mesh.fsdp": _POSITIVE,
    "mesh.tensor": _POSITIVE,
}

# Keys that may be None even where a preset gives them a value.
_OPTIONAL = {
    "train.attention_dropout",
    "train.steps",
    "train.epochs",
    "train.learning_rate",
    "train.head_learning_rate",
    "train.clip_norm",
    "train.eval_every",
    "train.checkpoint_every",
    "train.checkpoint_minutes",
}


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


def names(keys: Iterable[str], section: str) -> list[str]:
    """The NAME of each `SECTION.NAME.key`, sorted."""
    return sorted({match[1] for key in keys if (match := re.fullmatch(rf"{section}\.([A-Za-z]\w*)\.\w+", key))})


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
        if value in (None, "") and defaults[key] is not None and key not in _OPTIONAL:
            raise UserError(f"{key} needs a value")
        rule = _RULES.get(re.sub(r"^joint\.\w+", "joint", key))
        if value is not None and rule and not rule[0](value):
            raise UserError(f"{key} must be {rule[1]}, not {value}")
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
