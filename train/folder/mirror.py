"""A local copy of a run folder that is in a bucket, or that another host writes. Checkpoints are not part of it."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from glossax.storage import buckets
from glossax.storage.buckets import Store
from glossax.storage.run_layout import BEST, CHECKPOINTS, CONFIG, INITIAL, METRICS, MODEL, RESULTS, TENSORBOARD, TRAINED

# A bucket cannot rename a folder, so each of these folders counts as complete once its last file is there.
_LAST_FILES = {f"{MODEL}/": f"{MODEL}/{BEST}", f"{INITIAL}/": f"{INITIAL}/{TRAINED}"}


def _is_needed(name: str) -> bool:
    """Returns whether a run needs this file to resume.

    It needs its config, results and metrics, and the files of its saved models. Hidden files in a model's folder are
    left out, since they belong to a save in progress.
    """
    in_a_model = any(name.startswith(folder) and not name.startswith(f"{folder}.") for folder in _LAST_FILES)
    return name in (CONFIG, RESULTS, METRICS) or in_a_model


class Mirror:
    def __init__(self, origin: str, may_write: Callable[[], None] | None = None) -> None:
        """Downloads the files that a run needs from the folder `origin` into a temporary folder.

        `push` calls `may_write` before it uploads, and that function raises if this process has lost the folder's lock.
        If `may_write` is None, nothing is ever uploaded.
        """
        self.origin, self._store, self._may_write = origin.rstrip("/"), Store(origin), may_write
        self._scratch = tempfile.TemporaryDirectory(prefix="glossax-")
        self.path = Path(self._scratch.name) / (self.origin.rpartition("/")[2] or "run")
        self.path.mkdir()

        names = self._store.listing()
        incomplete = tuple(folder for folder, last in _LAST_FILES.items() if last not in names)
        for name in names:
            if _is_needed(name) and not name.startswith(incomplete):
                self._store.download(name, self.path / name)
            elif CONFIG not in names and not name.startswith("."):
                (self.path / name.partition("/")[0]).mkdir(exist_ok=True)  # so that `check_unused` sees the name
        self._stamps = self._local_stamps()

    @property
    def checkpoints(self) -> str:
        return buckets.for_orbax(f"{self.origin}/{CHECKPOINTS}")

    def push(self) -> None:
        """Uploads the changed files, in an order that leaves the run resumable if the upload is cut short."""
        if self._may_write is None:
            return
        self._may_write()
        stamps = self._local_stamps()
        changed = [name for name, stamp in stamps.items() if self._stamps.get(name) != stamp]
        order = {CONFIG: -1, **dict.fromkeys(_LAST_FILES.values(), 1), RESULTS: 2}
        for name in sorted(changed, key=lambda name: order.get(name, 0)):
            if name == METRICS or name.startswith(f"{TENSORBOARD}/"):  # training may append to it meanwhile
                self._store.write(name, (self.path / name).read_bytes())
            else:
                self._store.upload(self.path / name, name)
        self._stamps = stamps

    def close(self) -> None:
        self._scratch.cleanup()

    def _local_stamps(self) -> dict[str, tuple[int, int, int]]:
        found = {path.relative_to(self.path).as_posix(): path.stat() for path in self.path.rglob("*") if path.is_file()}
        return {name: (stat.st_ino, stat.st_size, stat.st_mtime_ns) for name, stat in found.items()}
