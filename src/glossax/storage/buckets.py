"""Access to files in a cloud bucket. A file is written whole: there is no append, rename or mmap."""

import contextlib
import dataclasses
import glob
import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, Literal

SCHEMES = ("gs://",)
REQUESTS = 32  # how many small requests to make at once

_STAMPS = ("crc32c", "generation", "mtime")

# Orbax and JAX reach a bucket through etils, which would use TensorFlow's client in place of gcsfs wherever TensorFlow
# is installed. etils reads this once, at its first use of any path.
os.environ.setdefault("EPATH_USE_TF", "0")


def is_remote(name: str | os.PathLike[str]) -> bool:
    return str(name).startswith(SCHEMES)


def for_orbax(url: str) -> str:
    """Returns the URL to give orbax, which reads and writes checkpoints with its own client. Tests replace this."""
    return url


class Store:
    """Reads and writes the files under a URL or a local path. File names are relative to that root."""

    def __init__(self, url: str) -> None:
        import fsspec  # slow to import, and most commands do not need it

        self.url = url.rstrip("/")
        with self._reaching():
            self._system, self._root = fsspec.core.url_to_fs(self.url, use_listings_cache=False)

    def matches(self) -> list[str]:
        """Returns this URL in a list if it exists, or else the URLs that match it as a glob pattern."""
        with self._reaching():
            if self._system.exists(self._root):
                return [self.url]
            found = self._system.glob(self._root) if glob.has_magic(self._root) else []
            return [self.url.removesuffix(self._root) + path for path in sorted(found)]

    def listing(self) -> dict[str, Any]:
        """Returns `{file name: [size, stamp]}` for every file under the URL.

        The stamp is a checksum, generation or modification time, so it changes when the file does. If the URL is itself
        a file, its name is `.`.
        """
        with self._reaching():
            found = self._system.find(self._root, detail=True)
        stamps = {
            posixpath.relpath(path, self._root): [info["size"], next(filter(None, map(info.get, _STAMPS)), None)]
            for path, info in sorted(found.items())
            if info["type"] == "file" and not path.endswith("/")
        }
        return {name: stamp for name, stamp in stamps.items() if ".." not in name.split("/")}

    def objects(self) -> list["Object"]:
        """Returns an `Object` for each file that is not hidden."""
        return [
            Object(self.url if name == "." else f"{self.url}/{name}", size, f"{size}:{stamp}")
            for name, (size, stamp) in self.listing().items()
            if name == "." or "/." not in f"/{name}"
        ]

    def stream(self) -> IO[bytes]:
        with self._reaching():
            return self._system.open(self._root, "rb", block_size=2**23)

    def read(self, name: str) -> bytes | None:
        with self._reaching(), contextlib.suppress(FileNotFoundError):
            return self._system.cat_file(self._path(name))
        return None

    def write(self, name: str, content: bytes, *, replace: bool = True) -> None:
        """Writes a file. If `replace` is false and the file exists, raises FileExistsError.

        In that mode, only the first of several concurrent writers succeeds.
        """
        with self._reaching():
            self._system.pipe_file(self._path(name), content, mode="overwrite" if replace else "create")

    def download(self, name: str, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._reaching():
            self._system.get_file(self._path(name), str(path))

    def upload(self, path: Path, name: str) -> None:
        with self._reaching():
            self._system.put_file(str(path), self._path(name))

    def delete(self, name: str) -> None:
        with self._reaching(), contextlib.suppress(FileNotFoundError):
            self._system.rm_file(self._path(name))

    def _path(self, name: str) -> str:
        return self._root if name == "." else f"{self._root}/{name}"

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except FileExistsError:
            raise
        except Exception as error:  # the client and its HTTP and auth libraries each raise their own types
            raise OSError(f"{self.url}: {error or type(error).__name__}") from error


@dataclasses.dataclass(frozen=True)
class Object:
    """A file in a bucket that can be read like a `Path`, without being downloaded first."""

    url: str
    size: int
    checksum: str

    def __str__(self) -> str:
        return self.url

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        return Store(self.url).stream()
