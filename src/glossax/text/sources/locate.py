"""Finds the files of a data source that a user has named."""

import contextlib
import glob
import hashlib
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from glossax.messages import UserError, note, note_once, plural
from glossax.storage import buckets, files
from glossax.storage.buckets import Store
from glossax.storage.files import File

STANDARD_INPUT = ("-", "/dev/stdin")

_NOTES = re.compile(r"(readme|licen[cs]e|copying|contributing)([.-].*)?|stats\.xml|eval\.log", re.IGNORECASE)

_AnyFile = TypeVar("_AnyFile", bound=File)


def resolve(source: str, suffix: str | tuple[str, ...] = "") -> list[Path]:
    """Returns the files of a data source: a file, a folder, a glob, a `ud:` or `tfds:` name, or a list of these.

    A folder gives every visible file below it whose name, without `.gz` or the like, ends in `suffix`.
    """
    paths: dict[Path, Path] = {}
    for found in resolve_each(source, suffix).values():
        for file in found:
            paths.setdefault(file.resolve(), file)
    return list(paths.values())


def resolve_each(source: str, suffix: str | tuple[str, ...] = "") -> dict[str, list[Path]]:
    """Returns the same files as `resolve`, keyed by the list entry or the glob match that each came from."""
    paths: dict[str, list[Path]] = {}
    for name in entries(source):
        if is_named(name):
            paths[name] = sorted(_fetch_named(name).iterdir())
            continue
        if buckets.is_remote(name):
            matches = {url: files.fetch(url) for url in Store(name).matches()}
        else:
            path = files.local_path(name)
            found = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
            matches = {str(match): match for match in sorted(map(Path, found))}
        if not matches:
            raise UserError(f"{name}: no such file or folder")
        paths |= {match: _files_at(path, suffix) for match, path in matches.items()}
    if not paths:
        raise UserError(f"{source!r} names no file")
    return paths


def resolve_text(source: str) -> list[Path]:
    """As `resolve`, for raw text."""
    return without_notes(resolve(source), source)


def without_notes(paths: Sequence[_AnyFile], source: str) -> list[_AnyFile]:
    """Returns the files of `source`, without the notes that a folder or a glob happened to include."""
    named = {Path(name).name for name in entries(source)}
    notes = [path for path in paths if not is_data(path) and path.name not in named]
    if not notes or len(notes) == len(paths):
        return list(paths)
    more = f" and {plural(len(notes) - 1, 'other note')}" if len(notes) > 1 else ""
    note_once(f"leaving out {notes[0]}{more}; to read such a file as text, name it")
    return [path for path in paths if path not in notes]


def is_data(path: File) -> bool:
    """Returns False for the notes and licences that come with a data set."""
    return not _NOTES.fullmatch(path.name)


def entries(source: str) -> list[str]:
    """Splits a comma-separated list of sources, unless the whole string is the name of an existing file."""
    if os.path.lexists(Path(source).expanduser()):
        return [source]
    return [name.strip() for name in source.split(",") if name.strip()]


def is_named(name: str) -> bool:
    return name.startswith(("ud:", "tfds:"))


def _fetch_named(name: str) -> Path:
    # Imported late, because few commands need them.
    from glossax.text.sources import tfds, treebanks

    folder = files.cache_folder() / "named" / hashlib.sha256(name.encode()).hexdigest()[:32]
    if not folder.exists():
        note(f"fetching {name}")
        with files.replacing(folder, is_cache=True) as draft:
            draft.mkdir()
            if name.startswith("ud:"):
                treebanks.download(name, draft)
            else:
                tfds.convert(name, draft)
    return folder


def one_file(source: str) -> Path:
    first, *others = resolve(source)
    if others:
        raise UserError(f"{source} names {len(others) + 1} files, where one is needed")
    return first


@contextlib.contextmanager
def input_file(source: str) -> Iterator[Path]:
    """Yields the path of the source's single file, or for `-` that of a temporary copy of standard input.

    The copy is needed because readers look ahead, and check a whole file before they start.
    """
    if source not in STANDARD_INPUT:
        yield one_file(source)
        return
    with tempfile.TemporaryDirectory(prefix="glossax-") as scratch:
        path = Path(scratch) / "stdin"
        with path.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        yield path


def _files_at(path: Path, suffix: str | tuple[str, ...]) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UserError(f"{path} is not a regular file; save its contents to one first")
    found = [path / name for name in sorted(glob.glob("**", root_dir=path, recursive=True))]  # noqa: PTH207
    paths = [file for file in found if file.is_file() and files.plain_name(file).lower().endswith(suffix)]
    if not paths:
        kinds = suffix if isinstance(suffix, str) else ", ".join(suffix)
        raise UserError(f"{path}: this folder holds no {kinds or 'text'} files")
    return paths
