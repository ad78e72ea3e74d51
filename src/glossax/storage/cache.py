"""A cache that stores costly results as named files, in a local folder or a bucket. Each is written atomically."""

import hashlib
import json
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from glossax.storage import buckets, files
from glossax.storage.buckets import Store


def key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def at(place: str | None) -> "Cache":
    if place and buckets.is_remote(place):
        return BucketCache(place)
    folder = files.local_path(place) if place else files.cache_folder()
    return FolderCache(folder)


class FolderCache:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __str__(self) -> str:
        return str(self._folder)

    def names(self, prefix: str) -> set[str]:
        return {path.name for path in (self._folder / prefix).glob("[!.]*")}

    def read(self, name: str) -> bytes | None:
        path = self._folder / name
        return path.read_bytes() if path.exists() else None

    def write(self, name: str, content: bytes) -> None:
        with files.replacing(self._folder / name) as draft:
            draft.write_bytes(content)

    def prefetch(self, names: Sequence[str]) -> None:
        """Does nothing: the files of a local cache are already on disk."""

    def path(self, name: str) -> Path:
        return self._folder / name


class BucketCache:
    def __init__(self, url: str) -> None:
        self._store = Store(url)
        self.read, self.write = self._store.read, self._store.write
        self._scratch = tempfile.TemporaryDirectory(prefix="glossax-", ignore_cleanup_errors=True)
        self._pool = ThreadPoolExecutor(8)
        self._copies: dict[str, Future[None]] = {}

    def __str__(self) -> str:
        return self._store.url

    def names(self, prefix: str) -> set[str]:
        return set(Store(f"{self._store.url}/{prefix}").listing())

    def prefetch(self, names: Sequence[str]) -> None:
        """Downloads these entries in the background, in this order, and deletes the local copies of all others."""
        for name in self._copies.keys() - set(names):
            copy = self._copies.pop(name)
            if not copy.cancel() and not copy.exception():
                Path(self._scratch.name, name).unlink()
        for name in names:
            if name not in self._copies:
                self._copies[name] = self._pool.submit(self._store.download, name, Path(self._scratch.name, name))

    def path(self, name: str) -> Path:
        """Returns the local path of an entry that was given to `prefetch`, once its download has finished."""
        self._copies[name].result()
        return Path(self._scratch.name, name)


Cache = FolderCache | BucketCache
