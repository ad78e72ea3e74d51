"""The winning recipe of `adapt`, as a config file that `finetune` can run from anywhere."""

import glob
import os
from pathlib import Path

from glossax.configs import keys
from glossax.configs.keys.key import Kind
from glossax.storage import buckets, files
from glossax.studies.cells.corpora import listed
from glossax.text.scripts import transliteration
from glossax.text.sources import locate
from glossax.workflows import settings
from glossax.workflows.settings import Values

NAME = "recipe.py"

_TEMPLATE = '''"""What `glossax adapt` chose. To train it again, perhaps on other data:

glossax finetune --config=recipe.py --config.data.train=TRAIN --workdir=NEW
"""

from pathlib import Path

import glossax

HERE = Path(__file__).absolute().parent


def get_config():
    config = glossax.config({preset!r})
{lines}    return config
'''


def write(folder: Path, preset: str, given: Values) -> None:
    lines = [f"config.joint[{name!r}] = {{}}" for name in settings.names(given, "joint")]
    for key, value in given.items():
        # What is within the folder has a relative path, so that the folder can be moved.
        is_within = keys.find(key).kind in (Kind.MODEL, Kind.DATA) and value and Path(value).is_relative_to(folder)
        shown = f"str(HERE / {Path(value).relative_to(folder).as_posix()!r})" if is_within else repr(value)
        if key.startswith("joint."):
            lines.append("config.joint[{!r}][{!r}] = {}".format(*key.split(".")[1:], shown))
        else:
            lines.append(f"config.{key} = {shown}")
    with files.replacing(folder / NAME) as draft:
        text = _TEMPLATE.format(preset=preset, lines="".join(f"    {line}\n" for line in lines))
        draft.write_text(text, encoding="utf-8")


def anchored(values: Values) -> Values:
    """The values with every local path made absolute."""
    moved = {}
    given = [key for key, value in values.items() if value]
    for key in keys.of_kind(given, Kind.MODEL):
        moved[key] = ",".join(map(_anchored_model, listed(values[key])))
    for key in keys.of_kind(given, Kind.SPLIT, Kind.DATA):
        if source := settings.data_source(values, key):
            locate.resolve(source)  # so that an error shows the path as the user typed it
            moved[key] = ",".join(map(_anchored_path, locate.entries(source)))
    for key in keys.of_kind(given, Kind.SCHEME):
        if values[key].lower() not in (*transliteration.SCHEMES, "none"):
            moved[key] = str(Path(transliteration.table_file(values[key]) or "").absolute())
    return values | moved


def _anchored_model(name: str) -> str:
    if buckets.is_remote(name):
        return name
    folder, at, step = name.rpartition("@") if "@" in name and not files.local_path(name).exists() else (name, "", "")
    path = files.local_path(folder)
    return os.path.realpath(path) + at + step if path.is_dir() else name


def _anchored_path(name: str) -> str:
    if buckets.is_remote(name) or locate.is_named(name):
        return name
    path = files.local_path(name)
    return str(path.absolute() if path.exists() else Path(glob.escape(str(Path.cwd()))) / path)
