"""A local copy of a run folder that is in a bucket, or that another host writes. Checkpoints are not part of it."""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from glossax.storage import buckets
from glossax.storage.buckets import Store

# A bucket has no folders to rename, so one of these is whole when its last file is there.
_LAST_FILES = {"model/": "model/best.json", "checkpoints/initial/": "checkpoints/initial/trained.json"}

_NEEDED = re.compile(r"(config|results)\.json|metrics\.jsonl|(model|checkpoints/initial)/[^.].*")


class Mirror:
    def __init__(self, origin: str, may_write: Callable[[], None] | None = None) -> None:
        """Changes go back only if there is a `may_write`, which raises if they must not."""
        self.origin, self._store, self._may_write = origin.rstrip("/"), Store(origin), may_write
        self._scratch = tempfile.TemporaryDirectory(prefix="glossax-")
        self.path = Path(self._scratch.name) / (self.origin.rpartition("/")[2] or "run")
        self.path.mkdir()

        names = self._store.listing()
        torn = tuple(folder for folder, last in _LAST_FILES.items() if last not in names)
        for name in names:
            if _NEEDED.fullmatch(name) and not name.startswith(torn):
                self._store.download(name, self.path / name)
            elif "config.json" not in names and not name.startswith("."):
                (self.path / name.partition("/")[0]).mkdir(exist_ok=True)  # to show what a new run would overwrite
        self._stamps = self._local_stamps()

    @property
    def checkpoints(self) -> str:
        return buckets.for_orbax(f"{self.origin}/checkpoints")

    def push(self) -> None:
        """In an order after any part of which the origin can be resumed."""
        if self._may_write is None:
            return
        self._may_write()
        stamps = self._local_stamps()
        changed = [name for name, stamp in stamps.items() if self._stamps.get(name) != stamp]
        order = {"config.json": -1, **dict.fromkeys(_LAST_FILES.values(), 1), "results.json": 2}
        for name in sorted(changed, key=lambda name: order.get(name, 0)):
            self._store.upload(self.path / name, name)
        self._stamps = stamps

    def close(self) -> None:
        self._scratch.cleanup()

    def _local_stamps(self) -> dict[str, tuple[int, int, int]]:
        found = {path.relative_to(self.path).as_posix(): path.stat() for path in self.path.rglob("*") if path.is_file()}
        return {name: (stat.st_ino, stat.st_size, stat.st_mtime_ns) for name, stat in found.items()}
