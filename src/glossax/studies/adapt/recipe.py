"""The winning recipe of `adapt`, as a config file that `finetune` can run from anywhere."""

import glob
import os
from pathlib import Path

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


def write(folder: Path, preset: str, keys: Values) -> None:
    lines = [f"config.joint[{name!r}] = {{}}" for name in settings.names(keys, "joint")]
    for key, value in keys.items():
        is_within = key == "model" and Path(value).is_relative_to(folder)  # so that the folder can be moved
        shown = f"str(HERE / {Path(value).relative_to(folder).as_posix()!r})" if is_within else repr(value)
        if key.startswith("joint."):
            lines.append("config.joint[{!r}][{!r}] = {}".format(*key.split(".")[1:], shown))
        else:
            lines.append(f"config.{key} = {shown}")
    with files.replacing(folder / NAME) as draft:
        text = _TEMPLATE.format(preset=preset, lines="".join(f"    {line}\n" for line in lines))
        draft.write_text(text, encoding="utf-8")


def anchored(values: Values) -> Values:
    """With paths that do not depend on the working folder."""
    moved = {"model": ",".join(map(_anchored_model, listed(values["model"])))}
    for key, source in values.items():
        is_data = key.rpartition(".")[2] in ("train", "dev", "test", "raw", "trim", "source", "target")
        if is_data and settings.data_source(values, key):
            locate.resolve(source)  # a mistake is named as it was typed
            moved[key] = ",".join(map(_anchored_path, locate.entries(source)))
    if (scheme := values["transliteration"]) and scheme.lower() not in (*transliteration.SCHEMES, "none"):
        moved["transliteration"] = str(Path(transliteration.table_file(scheme) or "").absolute())
    return values | moved


def _anchored_model(name: str) -> str:
    if buckets.is_remote(name):
        return name
    folder, at, step = name.rpartition("@") if "@" in name and not files.local_path(name).exists() else (name, "", "")
    return os.path.realpath(path) + at + step if (path := files.local_path(folder)).is_dir() else name


def _anchored_path(name: str) -> str:
    if buckets.is_remote(name) or locate.is_named(name):
        return name
    path = files.local_path(name)
    return str(path.absolute() if path.exists() else Path(glob.escape(str(Path.cwd()))) / path)
