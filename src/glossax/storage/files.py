"""Reading and safely replacing files."""

import bz2
import contextlib
import gzip
import hashlib
import io
import json
import lzma
import os
import re
import secrets
import shutil
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import webencodings

from glossax import limits
from glossax.messages import UserError, note, plural
from glossax.storage import buckets, expansion
from glossax.storage.buckets import Store

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

File = Path | buckets.Object


_COMPRESSED: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".zst": zstd.open,
    ".zstd": zstd.open,
    ".xz": lzma.open,
    ".bz2": bz2.open,
}
_ARCHIVES = (".zip", ".tar", ".tgz", ".7z", ".rar")
_CHUNK_BYTES = 2**16
_JSON_START = re.compile(r"\s*[\[{]")
_DRAFT = re.compile(r"\..+\.[0-9]{9,12}\.draft")  # glossax 0.1.0 did not zero-pad the number to 12 digits
_REMEMBERED_BYTES = 2**24  # the checksum of a larger file is cached until its size or times change


def local_path(name: str | os.PathLike[str]) -> Path:
    """Returns `name` as a local path, and raises UserError for a URL or a named data set.

    It expands `~`, because a shell does not do so in `--flag=~/file`.
    """
    if re.match(r"\w+:/|ud:|tfds:", str(name)):
        raise UserError(f"{name}: only a local file or folder will do here")
    return Path(name).expanduser()


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "glossax"
    return Path(os.environ.get("GLOSSAX_CACHE") or default).expanduser()


def fetch(url: str) -> Path:
    """Returns the path of a cached copy of a bucket's file or folder. It is downloaded if missing or out of date."""
    store = Store(url)
    listing = store.listing()
    folder = cache_folder() / "remote" / hashlib.sha256(json.dumps([store.url, listing]).encode()).hexdigest()[:32]
    own_name = store.url.rpartition("/")[2]
    if not folder.exists():
        note(f"fetching {plural(len(listing), 'file')} from {url}")
        with replacing(folder, is_cache=True) as draft:
            draft.mkdir()
            for name in listing:
                store.download(name, draft / own_name / name)
    return folder / own_name


def plain_name(path: File) -> str:
    """Returns the file's name without its compression suffix, such as `.gz`."""
    name = Path(path.name)
    return name.stem if name.suffix.lower() in _COMPRESSED else name.name


def size(path: File) -> int:
    return path.stat().st_size if isinstance(path, Path) else path.size


def read_lines(path: File, limit: int = limits.LINE_BYTES) -> Iterator[tuple[int, str]]:
    """Yields (line number, text) for each line, without its ending. The file is UTF-8, or has a byte-order mark.

    LF ends a line, or CR in a file that has no LF. Unicode separators such as U+2028 do not, since they occur in words.
    `limit` is the most characters allowed in a line that starts like JSON, and so may be a whole document. Other lines
    are limited to `limits.LINE_BYTES`.
    """
    number, unfinished, length = 0, list[str](), 0
    try:
        with opened(path) as file:
            chunks, _ = webencodings.iter_decode(iter(lambda: file.read(_CHUNK_BYTES), b""), "utf-8", "strict")
            for chunk in chunks:
                if not (number or length) and 5 * chunk.count("\0") > len(chunk):
                    raise UserError(f"{path} is not text, or is UTF-16 with no byte-order mark; save it as UTF-8")
                *ended, rest = chunk.split("\n")
                if ended:
                    ended[0] = "".join([*unfinished, ended[0]])
                    _check_length(ended[0], len(ended[0]), limit, path, number + 1)
                    unfinished, length = [], 0
                for line in ended:
                    number += 1
                    yield number, line.removeprefix("\ufeff").rstrip("\r")
                if rest:
                    unfinished.append(rest)
                    length += len(rest)
                    _check_length(unfinished[0], length, limit, path, number + 1)
    except UnicodeDecodeError as error:
        number += 1 + error.object[: error.start].decode(error.encoding).count("\n")
        fault = f"not {error.encoding.upper()} (byte 0x{error.object[error.start]:02X})"
        raise UserError(f"{path}:{number}: {fault}; save the file as UTF-8") from None
    if unfinished:
        last = "".join(unfinished).removeprefix("\ufeff").rstrip("\r")
        yield from enumerate([last] if number else last.split("\r"), start=number + 1)


def split_lines(text: str) -> list[str]:
    """Returns the lines of a text in memory, as `read_lines` would find them in a file."""
    return [line.rstrip("\r") for line in text.removeprefix("\ufeff").split("\n" if "\n" in text else "\r")]


@contextlib.contextmanager
def opened(path: File) -> Iterator[io.BufferedReader]:
    """Yields the file's bytes, decompressed if its name says so."""
    if plain_name(path).lower().endswith(_ARCHIVES):
        raise archive_error(path)
    decompress = _COMPRESSED.get(Path(path.name).suffix.lower())
    try:
        with contextlib.ExitStack() as stack:
            stream: Any = stack.enter_context(path.open("rb"))
            if decompress:
                stream = expansion.Limited(stack.enter_context(decompress(stream)), stream, str(path))
            yield stack.enter_context(io.BufferedReader(stream, _CHUNK_BYTES))
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise UserError(f"{path}: cannot be read: {error}") from None


def archive_error(path: File) -> UserError:
    return UserError(f"{path} is an archive; unpack it, and give the files in it")


def _check_length(start: str, length: int, limit: int, path: File, number: int) -> None:
    """Raises UserError if a line that begins with `start` is too long."""
    if length <= limits.LINE_BYTES:
        return
    if limit <= limits.LINE_BYTES or not _JSON_START.match(start) or (number > 1 and size(path) > limit):
        raise limits.too_long_line(f"{path}:{number}")
    if max(length, size(path)) > limit:
        raise limits.too_large_document(f"{path}:{number}")


def checksum(path: File) -> str:
    if not isinstance(path, Path):
        return path.checksum
    stat = path.stat()
    stamp = repr((path.resolve(), stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    memo = cache_folder() / "checksums" / hashlib.sha256(stamp.encode()).hexdigest()[:32]
    if stat.st_size > _REMEMBERED_BYTES and memo.exists():
        return memo.read_text()
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if stat.st_size > _REMEMBERED_BYTES:
        with replacing(memo) as draft:
            draft.write_text(digest)
    return digest


def read_json(path: Path) -> Any:
    try:
        if size(path) > limits.JSON_BYTES:
            raise limits.too_large_document(str(path))
        value = json.loads(path.read_bytes())
    except RecursionError:
        raise limits.too_deep(str(path)) from None
    except (OSError, ValueError) as error:
        raise UserError(f"{path}: cannot be read as JSON: {error}") from None
    limits.check_nesting(value, str(path))
    return value


def write_json(path: Path, value: Any, compact: bool = False) -> None:
    text = json.dumps(value, indent=None if compact else 2, ensure_ascii=False)
    with replacing(path) as draft:
        draft.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")


def check_parent(path: Path) -> None:
    """Raises UserError if `path` cannot be created, so that a command fails before its work and not after."""
    parent = next(parent for parent in path.absolute().parents if parent.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise UserError(f"cannot write {path}: {parent} is not a writable folder")


def output_file(name: str) -> Path:
    path = local_path(name)
    if path.exists() and not path.is_file():
        raise UserError(f"cannot write {path}: it is not a regular file")
    check_parent(path)
    return path


def write_output(texts: Iterable[str], path: Path | None) -> None:
    """Writes the texts as UTF-8 to the file, or to standard output if `path` is None."""
    encoded = (text.encode() for text in texts)
    if path is None:
        sys.stdout.buffer.writelines(encoded)
    else:
        with replacing(path) as draft, draft.open("wb") as file:
            file.writelines(encoded)


@contextlib.contextmanager
def drafting(path: Path) -> Iterator[Path]:
    """Yields a hidden temporary path beside `path`, for a file or folder. On exit, anything left there is deleted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.randbelow(10**12):012}.draft")
    try:
        yield draft
    finally:
        remove(draft)


@contextlib.contextmanager
def replacing(path: Path, is_cache: bool = False) -> Iterator[Path]:
    """Yields a temporary path for a file or a new folder, and renames it to `path` only if the block succeeds.

    A non-empty folder is never replaced. With `is_cache` that is not an error: several hosts may fill one cache at
    once, and the first to finish wins.
    """
    path = path.resolve()
    with drafting(path) as draft:
        yield draft
        try:
            draft.replace(path)
        except OSError:
            if not (is_cache and path.exists()):
                raise


def is_draft(path: Path) -> bool:
    return bool(_DRAFT.fullmatch(path.name))


def remove_drafts(folder: Path) -> None:
    """Deletes the temporary files that killed processes left in `folder`. No other process may be writing to it."""
    for draft in list(filter(is_draft, folder.glob(".*"))):
        remove(draft)


def remove_from(folder: Path, names: Iterable[str]) -> None:
    """Deletes these entries of a folder, and then the folder itself if it is empty."""
    for name in names:
        remove(folder / name)
    with contextlib.suppress(OSError):
        folder.rmdir()


def remove(path: Path) -> None:
    """Deletes a file or a whole folder, if it exists. For a folder that may hold a user's files, use `remove_from`."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
