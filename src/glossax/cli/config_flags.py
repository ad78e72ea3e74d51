"""`--config=PRESET|FILE` and its `--config.key=value` overrides, parsed by ml-collections."""

import re
import runpy
from collections.abc import Sequence

from absl import flags
from ml_collections import ConfigDict, config_flags

from glossax.configs import common
from glossax.messages import UserError
from glossax.text.sources import locate
from glossax.workflows import settings


def parse_config(name: str, overrides: Sequence[str]) -> ConfigDict:
    config = _from_file(name) if name.endswith(".py") else settings.preset(name)
    keys = [argument.partition("=")[0].partition(".")[2] for argument in overrides]
    for section in filter(config.__contains__, common.NAMED):
        for name in settings.names([*keys, *settings.flatten(config.to_dict())], section):
            part = common.NAMED[section]()
            part.update(config[section].get(name, {}))
            with config.unlocked():
                config[section][name] = part
    known = settings.flatten(config.to_dict())
    for argument in overrides:
        if not argument.startswith("--"):
            continue
        flag = argument.partition("=")[0].removeprefix("--")
        if not flag.startswith(("config.", "noconfig.")):
            example = next(iter(settings.close_keys(flag, known)), "KEY")
            raise UserError(f"unknown flag --{flag}; config keys are given as --config.{example}=VALUE")
        if (key := flag.partition(".")[2]) not in known:
            raise settings.unknown_key(key, known)

    values = flags.FlagValues()
    argv = ["glossax", *overrides]
    holder = config_flags.DEFINE_config_dict("config", config, flag_values=values, sys_argv=argv)
    try:
        stray = values(argv)[1:]
    except flags.Error as error:
        raise UserError(_in_plain_words(str(error))) from None
    if stray:
        raise UserError(f"unexpected argument {stray[0]!r}; join several files with commas, and quote a glob")
    return holder.value


def _in_plain_words(message: str) -> str:
    message = re.sub(r"invalid literal for int\(\).*", "it takes one whole number", message)
    return re.sub(r"could not convert string to float.*", "it takes one number, such as 0.5 or 1e-4", message)


def _from_file(name: str) -> ConfigDict:
    path = locate.one_file(name)
    try:
        config = runpy.run_path(str(path))["get_config"]()
    except Exception as error:  # the user's own code, which may raise anything
        raise UserError(f"{name}: calling its get_config() failed with {type(error).__name__}: {error}") from error
    if not isinstance(config, ConfigDict):
        raise UserError(f"{name}: get_config() must return a ConfigDict")
    return config
