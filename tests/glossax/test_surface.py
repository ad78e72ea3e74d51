"""`surface.txt` has a line for each thing that users' programs may rely on. Lines are added, and never removed."""

import argparse
import inspect
from pathlib import Path

import glossax
from glossax.cli import arguments
from glossax.configs import PRESETS, common
from glossax.workflows.inference.loaded import LoadedModel
from glossax.workflows.settings import flatten

PINNED = Path(__file__).with_name("surface.txt")


def python():
    yield from (f"python {name}" for name in glossax.__all__)
    functions = {name: getattr(glossax, name) for name in glossax.__all__}
    functions |= {f"load().{name}": value for name, value in vars(LoadedModel).items() if not name.startswith("_")}
    for name, function in functions.items():
        if inspect.isfunction(function):
            for place, one in enumerate(inspect.signature(function).parameters.values()):
                where = "by name" if one.kind == one.KEYWORD_ONLY else f"at {place}"
                yield f"python {name}({one.replace(annotation=one.empty)}) {where}"


def flags(parser):
    yield parser.prog
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for sub in action.choices.values():
                yield from flags(sub)
        elif action.dest != "help":
            flag = f"{parser.prog} {(action.option_strings or [action.metavar])[0]}"
            yield flag + " (required)" * (action.required and bool(action.option_strings))
            yield from (f"{flag}={choice}" for choice in action.choices or ())


def keys():
    """A key is listed under its command if all of that command's presets have it, and otherwise under each preset."""
    found = {preset: set(flatten(glossax.config(preset).to_dict())) for preset in PRESETS}
    groups = PRESETS | {"typology": "typology"}  # it trains nothing, so it lacks the keys that other studies share
    for preset, command in groups.items():
        yield f"preset {preset} of {PRESETS[preset]}"
        shared = set.intersection(*(own for name, own in found.items() if groups[name] == command))
        for key in found[preset]:
            # A study derives these from the keys of runs.
            if command != "study" or not key.startswith(("vary.", "tune.", "pretrain.")) or key.endswith(".epochs"):
                yield f"key of {command if key in shared else preset}: {key}"
    for section, blank in common.NAMED.items():
        yield from (f"key {section}.NAME.{key}" for key in blank())


def surface():
    return {line for line in (*python(), *flags(arguments.parser()), *keys()) if "key of chapter7" not in line}


def test_nothing_public_has_gone_or_changed():
    assert sorted(set(PINNED.read_text().splitlines()) - surface()) == []


def test_everything_public_is_pinned():
    assert sorted(surface() - set(PINNED.read_text().splitlines())) == []
