"""A stand-in for a bucket, at `bucket://`. It can only list, read, and write or delete whole objects."""

import functools
import shutil
from pathlib import Path

import fsspec
from etils import epath
from orbax.checkpoint._src.path import atomicity, atomicity_defaults

from glossax.storage import buckets


def install(folder, monkeypatch):
    """Returns the list to which the name of each object is added as it is written."""
    written = []

    class Bucket(fsspec.AbstractFileSystem):
        protocol, cachable = "bucket", False

        def ls(self, path, detail=True, **_):
            place = folder / self._strip_protocol(path)
            if not place.exists():
                raise FileNotFoundError(path)
            return [
                {
                    "name": one.relative_to(folder).as_posix(),
                    "type": "file" if one.is_file() else "directory",
                    "size": one.stat().st_size,
                    "generation": one.stat().st_mtime_ns,
                }
                for one in ([place] if place.is_file() else place.iterdir())
            ]

        def cat_file(self, path, start=None, end=None):
            return (folder / path).read_bytes()[start:end]

        def pipe_file(self, path, value, mode="overwrite"):
            (place := folder / path).parent.mkdir(parents=True, exist_ok=True)
            if mode == "create" and place.exists():
                raise FileExistsError(path)
            (draft := folder / f"upload-{id(value)}").write_bytes(value)
            draft.replace(place)
            written.append(path)

        def get_file(self, path, local):
            shutil.copyfile(folder / path, local)

        def put_file(self, local, path):
            self.pipe_file(path, Path(local).read_bytes())

        def rm_file(self, path):
            (folder / path).unlink()

    folder.mkdir(exist_ok=True)
    fsspec.register_implementation("bucket", Bucket, clobber=True)
    in_place = _for_orbax(folder, monkeypatch)
    monkeypatch.setattr(buckets, "SCHEMES", ("bucket://", in_place))
    monkeypatch.setattr(buckets, "for_orbax", lambda url: url.replace("bucket://", in_place))
    return written


def _for_orbax(folder, monkeypatch):
    """Another path to `folder`, under which orbax treats checkpoints as it does in Google's buckets.

    A checkpoint is written in place, never renamed, and any folder without a commit file counts as unfinished.
    """
    link = folder.with_name(f"{folder.name}-in-place")
    link.unlink(missing_ok=True)
    link.symlink_to(folder)
    prefix = f"{link}/"

    def choose(usual, path, **options):
        return atomicity.CommitFileTemporaryPath if str(path).startswith(prefix) else usual(path, **options)

    for name in ("get_default_temporary_path_class", "get_item_default_temporary_path_class"):
        monkeypatch.setattr(atomicity_defaults, name, functools.partial(choose, getattr(atomicity_defaults, name)))

    path_class = type(epath.Path(link))

    def rename(path, target, usual=path_class.rename):
        assert not str(path).startswith(prefix), "a bucket cannot rename"
        return usual(path, target)

    monkeypatch.setattr(path_class, "rename", rename)
    return prefix
