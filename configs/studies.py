"""What the presets of `study` and `adapt` start from."""

from collections.abc import Iterable

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from glossax.configs import common, keys, preset_module, presets_of


def study(preset: str, task: str | None = "ud") -> ConfigDict:
    """The study's own keys, the axes that it may vary along, and every key of a run.

    A run's keys are unset, so that each cell has the value of its own preset.
    """
    config = unset("finetune", without=["preset", "task", "seed"])
    config.update(common.declared(keys.STUDY, preset) | {"preset": preset, "study": preset, "seed": 0})
    config.task = task or placeholder(str)
    config.pretrain = unset("pretrain", without=["task", "model"])
    config.sources = ConfigDict()
    for axes in ("vary", "tune"):
        config[axes] = unset("finetune", without=["preset", "task", "seed", "joint"], kind=str)
        config[axes].pretrain = unset("pretrain", without=["task", "model"], kind=str)
    return config


def cross_lingual(preset: str, task: str | None = "ud") -> ConfigDict:
    config = study(preset, task)
    config.targets = ConfigDict()
    return config


def unset(command: str, without: Iterable[str], kind: type | None = None) -> ConfigDict:
    """The keys of all presets of a command, each set to None. They keep their types, unless `kind` is given."""

    def add(into: ConfigDict, section: ConfigDict) -> None:
        for key, value in section.items():
            if isinstance(value, ConfigDict):
                if key not in into:
                    into[key] = ConfigDict()
                add(into[key], value)
            elif key not in into:
                into[key] = placeholder(kind or section.get_type(key))

    config = ConfigDict()
    for name in presets_of(command):
        add(config, preset_module(name).get_config())
    for key in without:
        del config[key]
    return config
