"""Text to pretrain on, as a stream of paragraphs, from any format of raw text."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from glossax.messages import UserError, note_once, plural
from glossax.storage import buckets, files
from glossax.storage.buckets import Store
from glossax.storage.files import File
from glossax.text.formats import raw_text
from glossax.text.formats.blemishes import Blemishes
from glossax.text.formats.tables.columns import named_columns
from glossax.text.sources import locate

# Text larger than this is streamed from a bucket instead of downloaded, and `check_text` reads only its start.
LARGE_BYTES = 256 * 2**20

_AnyFile = TypeVar("_AnyFile", bound=File)

_MAX_SAMPLING_GROUPS = 2**20  # to bound memory, `sample_paragraphs` groups the documents if there are more than this


class Paragraph(NamedTuple):
    document: int
    text: str


def resolve_each(source: str) -> dict[str, list[File]]:
    """Like `locate.resolve_each`, but a large corpus in a bucket is streamed from there instead of downloaded."""
    found: dict[str, list[File]] = {}
    for name in locate.entries(source) or [source]:
        urls = Store(name).matches() if buckets.is_remote(name) else []
        with ThreadPoolExecutor(buckets.REQUESTS) as pool:
            objects = dict(zip(urls, pool.map(lambda url: Store(url).objects(), urls), strict=True))
        is_streamed = is_large(one for listed in objects.values() for one in listed)
        matches = objects if is_streamed else locate.resolve_each(name)
        found |= {match: list(paths) for match, paths in matches.items()}
    return found


def distinct(found: Mapping[str, Sequence[File]]) -> list[File]:
    paths = (path for listed in found.values() for path in listed)
    return list({path.resolve() if isinstance(path, Path) else path: path for path in paths}.values())


def swept_in(train: Sequence[_AnyFile], scored: Iterable[File], source: str) -> list[_AnyFile]:
    """Returns the dev and test files (`scored`) that a folder or glob in the training source happened to include.

    A file that `source` names directly is not returned. If no training file would be left, the result is empty.
    """

    def place(path: File) -> str:
        return str(path.resolve() if isinstance(path, Path) else path)

    named = {name if buckets.is_remote(name) else place(files.local_path(name)) for name in locate.entries(source)}
    unwanted = set(map(place, scored)) - named
    found = [path for path in train if place(path) in unwanted]
    return found if len(found) < len(train) else []


def is_large(paths: Iterable[File]) -> bool:
    return sum(map(files.size, paths)) > LARGE_BYTES


def no_text(paths: Sequence[File]) -> UserError:
    more = ", ..." if len(paths) > 5 else ""
    return UserError(f"{', '.join(map(str, paths[:5]))}{more}: no text")


def read_paragraphs(paths: Sequence[File], field: str | None = None) -> Iterator[Paragraph]:
    """Yields each non-empty line as a paragraph, with the number of its document.

    In a table a document is a row, whose text is in the column `field`. In plain text it ends at a blank line.
    """
    return _paragraphs((raw_text.open_text(path, named_columns(field)) for path in paths), Blemishes())


def read_reporting(paths: Sequence[File], field: str | None = None) -> Iterator[Paragraph]:
    """As `read_paragraphs`, and at the end says how the files were read."""
    readings, blemishes, count = Counter[str](), Blemishes(), 0

    def opened(path: File) -> raw_text.RawText:
        text = raw_text.open_text(path, named_columns(field))
        readings[text.description] += 1
        return text

    for paragraph in _paragraphs(map(opened, paths), blemishes):
        count += 1
        yield paragraph
    name = str(paths[0]) + (f" and {plural(len(paths) - 1, 'other file')}" if len(paths) > 1 else "")
    if count:
        note_once(f"{name}: read as {' or '.join(list(readings)[:5])}; {plural(count, 'paragraph')}")
    blemishes.report(count, "paragraph", may_refuse=False)


def check_text(paths: Sequence[File], field: str | None = None) -> None:
    """Reads the files to the end, unless they are large, so that a bad line is found before any work is done."""
    paragraphs = read_reporting(paths, field)
    if next(paragraphs, None) is None:
        raise no_text(paths)
    if is_large(paths):
        note_once(f"{paths[0]}: read as {raw_text.open_text(paths[0], named_columns(field)).description}")
    else:
        for _ in paragraphs:
            pass


def sample_paragraphs(
    paths: Sequence[File], max_bytes: int | None, seed: int, field: str | None = None
) -> Iterator[Paragraph]:
    """Yields a random sample of documents, in their original order, of at most `max_bytes` (None for all).

    A document larger than a tenth of the sample counts as several, cut between paragraphs. Without that, a file with
    no blank lines could only be taken whole or not at all.
    """
    if max_bytes is None:
        yield from read_paragraphs(paths, field)
        return

    sizes: list[int] = []
    for part, size, _ in _parts(read_paragraphs(paths, field), max_bytes // 10):
        if part == len(sizes) < _MAX_SAMPLING_GROUPS:
            sizes.append(0)
        sizes[part % _MAX_SAMPLING_GROUPS] += size

    chosen = np.zeros(len(sizes), bool)
    room = max_bytes
    for index in np.random.default_rng(seed).permutation(len(sizes)):
        if sizes[index] <= room:
            chosen[index] = True
            room -= sizes[index]
    if not chosen.any():
        raise UserError(f"data.max_bytes is {max_bytes:,}, but the smallest part of the text has {min(sizes):,} bytes")
    parts = _parts(read_paragraphs(paths, field), max_bytes // 10)
    yield from (Paragraph(part, text) for part, _, text in parts if chosen[part % _MAX_SAMPLING_GROUPS])


def _paragraphs(texts: Iterable[raw_text.RawText], blemishes: Blemishes) -> Iterator[Paragraph]:
    document = 0
    for text in texts:
        for passage in text.passages(blemishes):
            for line in passage.lines:
                yield Paragraph(document, line)
            document += passage.ends_document
        document += 1


def _parts(paragraphs: Iterable[Paragraph], limit: int) -> Iterator[tuple[int, int, str]]:
    """Yields (part number, size in bytes, text) for each paragraph.

    A part is the unit of sampling: a whole document, or a stretch of at most `limit` bytes of a longer one.
    """
    part, filled, previous = -1, 0, -1
    for document, text in paragraphs:
        size = len(text.encode())
        if document != previous or filled + size > limit:
            part, filled, previous = part + 1, 0, document
        filled += size
        yield part, size, text
