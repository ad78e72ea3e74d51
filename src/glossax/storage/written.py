"""Rewrites a set of generated files in a folder that may also hold the user's own files.

A hidden manifest has the checksums of the files that glossax wrote. A file that is not listed there, or that has been
edited, belongs to the user.
"""

import hashlib
import os
import statistics
from collections.abc import Collection, Iterable
from pathlib import Path

from glossax.storage import files

# The files of one report or export are written within this many seconds of one another.
_SECONDS_TO_WRITE = 30


def listed(manifest: Path) -> set[str]:
    """Returns the files in the manifest that nobody has changed since glossax wrote them.

    The manifest is a JSON file that maps each file's name, relative to the manifest's folder, to its checksums.
    """
    return {
        name
        for name, checksums in files.read_json(manifest).items()
        if not Path(name).is_absolute() and ".." not in Path(name).parts
        if _checksum(manifest.parent / name) in checksums
    }


def written_together(folder: Path, names: Iterable[str]) -> set[str]:
    """Returns the files among `names` that were last modified at about the same time as most of the others.

    glossax 0.1.0 wrote no manifest. In its folders, this tells the generated files from those that the user has edited.
    """
    times = {name: (folder / name).stat().st_mtime for name in names if _is_plain(folder / name)}
    usual = statistics.median_low(times.values()) if times else 0
    return {name for name, time in times.items() if abs(time - usual) <= _SECONDS_TO_WRITE}


def update(manifest: Path, draft: Path, ours: Collection[str], last: str) -> list[str]:
    """Moves the files of `draft` into the manifest's folder, replacing the previously generated files `ours`.

    Returns the names of the user's files that were in the way, which are left unchanged. The file `last` is deleted
    first and written last, so that a mix of old and new files is never mistaken for a complete set.
    """
    folder = manifest.parent
    old = {name: _checksum(folder / name) for name in ours}
    new = {path.relative_to(draft).as_posix(): _checksum(path) for path in sorted(draft.rglob("*")) if path.is_file()}
    kept = [name for name in new if name not in old and _is_taken(folder / name, new[name])]
    new = {name: checksum for name, checksum in new.items() if name not in kept}

    # List both the old and the new checksums first, so that either version is recognised if the process is killed.
    files.write_json(manifest, {name: [own[name] for own in (old, new) if name in own] for name in old | new})
    for name in sorted(old, key=lambda name: name != last):
        if name == last or name not in new:
            (folder / name).unlink()
    for name in sorted(new, key=lambda name: name == last):
        (folder / name).parent.mkdir(exist_ok=True)
        (draft / name).replace(folder / name)
    files.write_json(manifest, {name: [checksum] for name, checksum in new.items()})
    return kept


def _is_taken(path: Path, checksum: str | None) -> bool:
    """Returns whether something is in the way of writing a file with this checksum at `path`.

    That is anything at `path` other than an identical file, or a file where the parent folder should be.
    """
    if os.path.lexists(path.parent) and not path.parent.is_dir():
        return True
    return os.path.lexists(path) and _checksum(path) != checksum


def _is_plain(path: Path) -> bool:
    """Returns whether `path` is a regular file and not a symlink. glossax creates no symlinks, so any is the user's."""
    return path.is_file() and not path.is_symlink()


def _checksum(path: Path) -> str | None:
    if not _is_plain(path):
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
