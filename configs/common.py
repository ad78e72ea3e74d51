"""What the presets start from: the keys that `keys/` declares, with their defaults, as ConfigDicts."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from glossax.configs import keys
from glossax.configs.keys.key import Key
from glossax.configs.keys.runs import MBERT as MBERT
from glossax.configs.keys.words import BY_RECIPE


def declared(group: Iterable[Key], owner: str = "", prefix: str = "") -> dict[str, Any]:
    """The defaults of a group of keys, nested by section, and without `prefix`.

    `owner` is the task or the kind of study, for the keys that only some of those have.
    """
    nested: dict[str, Any] = {}
    for key in group:
        if key.only_for and owner not in key.only_for:
            continue
        *sections, leaf = key.name.removeprefix(prefix).split(".")
        parent = nested
        for section in sections:
            parent = parent.setdefault(section, {})
        parent[leaf] = placeholder(key.type) if key.default is None else key.default
    return nested


def pretraining(preset: str) -> ConfigDict:
    return ConfigDict(declared((*keys.SHARED, *keys.PRETRAINING)) | {"preset": preset, "task": "mlm"})


def objective(preset: str, task: str | None = None) -> ConfigDict:
    """A new tiny model. The run chooses its length and its rate, so the preset also suits a pretrained `model`."""
    config = pretraining(preset)
    config.task = task or preset
    config.model = "tiny"
    config.auto.batch_size = 16
    config.auto.epochs = 20
    config.auto.learning_rate = 5e-5
    return config


def finetuning(preset: str, task: str | None = None, **head: bool | float | str) -> ConfigDict:
    """Keyword arguments become keys under `head`, beside those that are declared for the task."""
    task = task or preset
    nested = declared((*keys.SHARED, *keys.FINETUNING), task)
    nested |= {"preset": preset, "task": task, "head": nested.get("head", {}) | head, "joint": {}}
    config = ConfigDict(nested)
    # With no pretraining, ModernBERT's block learns to parse far more slowly.
    config.architecture = "camembert"
    config.train.head_learning_rate = 1.5e-3
    _unset(config, "model")
    return config


def word_task(task: str, **head: bool | float | str) -> ConfigDict:
    """As `finetuning`, for a task that annotates words. Its runs choose a recipe, and the keys that follow from it."""
    config = finetuning(task, None, **head)
    config.update(ConfigDict(declared(keys.WORDS, task)))
    for key in BY_RECIPE:
        _unset(config, key)
    return config


def on_mbert(config: ConfigDict) -> ConfigDict:
    """The config with the thesis's encoder, in place of one that the run chooses."""
    config.model = MBERT
    return config


def recurrent(config: ConfigDict) -> ConfigDict:
    """A word task's config, changed to train a BiLSTM over the frozen encoder. A row then holds words."""
    config.model = MBERT
    config.head.lstm = True
    config.data.max_length = 64
    config.train.batch_size = 8
    config.auto.epochs = 40
    config.train.head_learning_rate = 3e-3
    config.train.head_dropout = 0.33
    config.train.warmup = 0.03
    config.train.clip_norm = 5.0
    return config


def _unset(config: ConfigDict, key: str) -> None:
    """Replaces a default by None. Assigning None would lose the key's type."""
    section, _, leaf = key.rpartition(".")
    owner = config[section] if section else config
    del owner[leaf]
    owner[leaf] = placeholder(keys.find(key).type)


def _named_part(section: str) -> ConfigDict:
    return ConfigDict(declared(keys.NAMED[section], prefix=f"{section}.NAME."))


# For each section whose parts the user names, a function that gives the keys under one `SECTION.NAME`.
NAMED: dict[str, Callable[[], ConfigDict]] = {name: functools.partial(_named_part, name) for name in keys.NAMED}
