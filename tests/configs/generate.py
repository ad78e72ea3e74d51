"""Rewrites the files that follow from the declared keys and the presets: `python -m tests.configs.generate`.

They are the key tables of `docs/configuration.md`, `defaults.txt` beside this file, and `tests/glossax/surface.txt`,
to which lines are only added.
"""

import re
from pathlib import Path

from glossax.configs import PRESETS, keys, presets_of
from glossax.configs.keys.key import Affects
from glossax.workflows.settings import preset_values
from tests.glossax import test_surface
from tests.samples import ROOT

PAGE = ROOT / "docs" / "configuration.md"
DEFAULTS = Path(__file__).with_name("defaults.txt")

START, END = (
    "<!-- Generated from configs/keys/ by: python -m tests.configs.generate -->",
    "<!-- End of generated text -->",
)

TABLES = [
    ("For every run:", keys.RUN),
    ("For the training loop:", keys.TRAINING),
    ("For the [methods of adaptation](methods.md):", keys.METHODS),
    ("For a new tokenizer:", keys.TOKENIZER),
    ("For pretraining only:", keys.PRETRAINING),
    ("For fine-tuning only:", keys.FINETUNING),
    ("For the [recipes](recipes.md) of `ud`, `pos`, `parse` and `ner`:", keys.WORDS),
    (
        "For each [further data set](tasks.md#several-tasks-or-treebanks-in-one-run), under a `NAME` of your choice:",
        keys.JOINT,
    ),
    ("For a [study](studies.md), besides the keys of fine-tuning:", (*keys.STUDY, *keys.SOURCES, *keys.TARGETS)),
    ("For [`adapt`](adapting.md), besides the keys of fine-tuning:", keys.ADAPT),
    ("For [`distill`](small-models.md#distillation), besides the keys of fine-tuning:", keys.DISTILL),
]


def shown(value):
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        return f"`{value}`"
    if isinstance(value, int):
        return f"{value:,}"
    if 0 < value < 0.01:
        return re.sub(r"\.?0*e-0", "e-", f"{value:e}")
    return f"{value:g}"


def row(key, values):
    name = f"`{key.name}` *" if key.affects == Affects.NOTHING else f"`{key.name}`"
    value = values.get(key.name, key.default)
    default = key.if_unset if value is None else shown(value)
    meaning = key.doc
    if key.only_for:
        meaning += " Only for " + ", ".join(f"`{owner}`" for owner in key.only_for) + "."
    return f"| {name} | {default} | {meaning} |".replace("|  |", "| |")


def page():
    """The manual's page, with today's tables."""
    values = preset_values("ud_plain") | {"preset": "ud", "model": None}
    lines = [START, ""]
    for title, group in TABLES:
        lines += [title, "", "| Key | Default | Meaning |", "|---|---|---|", *(row(key, values) for key in group), ""]
    before, _, rest = PAGE.read_text().partition(START)
    return before + "\n".join(lines) + "\n" + rest[rest.index(END) :]


def default_lines():
    """Each value that is set: under its command if all of that command's presets agree, else under each preset."""
    lines = []
    for command in sorted(set(PRESETS.values())):
        by_preset = {preset: preset_values(preset).items() for preset in sorted(presets_of(command))}
        shared = set.intersection(*map(set, by_preset.values()))
        owners = {f"glossax {command}": shared} | {preset: items - shared for preset, items in by_preset.items()}
        for owner, items in owners.items():
            for key, value in sorted(items):
                if value is not None and not key.startswith(("preset", "sources.", "targets.")):
                    lines.append(f"{owner}: {key} = {value!r}")
    return lines


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    PAGE.write_text(page())
    write_lines(DEFAULTS, default_lines())
    write_lines(test_surface.PINNED, sorted({*test_surface.PINNED.read_text().splitlines(), *test_surface.surface()}))
