"""Text to pretrain on, as a stream of paragraphs: from plain text, CoNLL-U, JSON Lines or Parquet."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from glossax import limits
from glossax.messages import UserError
from glossax.storage import buckets, files
from glossax.storage.buckets import Store
from glossax.storage.files import File
from glossax.text import conllu
from glossax.text.formats import json_records
from glossax.text.sources import locate

# Text larger than this is streamed from a bucket instead of downloaded, and `check_text` reads only its start.
LARGE_BYTES = 256 * 2**20

_AnyFile = TypeVar("_AnyFile", bound=File)

_TEXT_FIELDS = ("text", "content", "raw_content", "body", "sentence")
_PARQUET_ROWS = 4  # rows to read at a time; few, because each may be very large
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

    In JSON and Parquet a document is a record, whose text is in `field`. In plain text it ends at a blank line.
    """
    document = 0
    for path in paths:
        for line in _lines(path, field):
            if text := line.strip():
                yield Paragraph(document, text)
            else:
                document += 1
        document += 1


def check_text(paths: Sequence[File], field: str | None = None) -> None:
    """Reads the files to the end, unless they are large, so that a bad line is found before any work is done."""
    paragraphs = read_paragraphs(paths, field)
    if next(paragraphs, None) is None:
        raise no_text(paths)
    if not is_large(paths):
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


def is_parquet(path: File) -> bool:
    return path.name.lower().endswith((".parquet", ".pq"))


def has_text_field(record: Mapping[str, Any]) -> bool:
    return any(name.strip().casefold() in _TEXT_FIELDS for name in record)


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


def _lines(path: File, field: str | None) -> Iterator[str]:
    """Yields the file's text as lines, whatever its format. A blank line follows each JSON or Parquet record."""
    if is_parquet(path) or json_records.is_json(path):
        texts = _parquet_texts(path, field) if is_parquet(path) else _json_texts(path, field)
        for text in texts:
            lines = text.split("\n")
            if len(text) > limits.LINE_BYTES and max(map(len, lines)) > limits.LINE_BYTES:
                raise limits.too_long_line(str(path))
            yield from filter(str.strip, lines)
            yield ""
    elif conllu.is_conllu(path):
        yield from (" ".join(sentence.words) for sentence in conllu.iterate(path))
    else:
        yield from (line for _, line in files.read_lines(path))


def _json_texts(path: File, field: str | None) -> Iterator[str]:
    name, guessed_at = None, None
    for place, record in json_records.read(path):
        if name is None:
            name = _text_field({key: isinstance(value, str) for key, value in record.items()}, field, place)
            guessed_at = None if field or has_text_field(record) else place
        elif guessed_at and has_text_field(record):
            raise UserError(f"{guessed_at} lacks the text field of {place}; add it, or name a field in data.columns")
        value = record.get(name)
        if value is not None or name not in record:
            yield json_records.string(value, name, place)


def _parquet_texts(path: File, field: str | None) -> Iterator[str]:
    import pyarrow
    from pyarrow import parquet

    try:
        with path.open("rb") as file:
            # Without a buffer it would read a whole row group, which may be gigabytes.
            table = parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            is_text = {column.name: str(column.type).endswith("string") for column in table.schema_arrow}
            name = _text_field(is_text, field, str(path))
            place = str(path)
            stored = files.size(path)
            expanded = 0
            limits.check_expansion(_declared_bytes(table.metadata, name), stored, place)
            # Parquet may store a text once for any number of rows, so the true size is known only by reading them.
            for batch in table.iter_batches(_PARQUET_ROWS, columns=[name], use_threads=False):
                for text in batch.column(0).to_pylist():
                    if text is not None:
                        expanded += len(json_records.string(text, name, place))
                        limits.check_expansion(expanded, stored, place)
                        yield text
    except (OSError, UnicodeDecodeError, pyarrow.ArrowException) as error:
        raise UserError(f"{path}: cannot be read as Parquet: {error}") from None


def _declared_bytes(metadata: Any, name: str) -> int:
    """Returns a lower bound on the size of a Parquet column once read: its pages, and an offset for each row."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    chunks = (group.column(index) for group in groups for index in range(group.num_columns))
    return sum(one.total_uncompressed_size + 4 * one.num_values for one in chunks if one.path_in_schema == name)


def _text_field(is_text: Mapping[str, bool], field: str | None, place: str) -> str:
    """Returns the name of the text field: `field` if given, else one with a usual name, else the only string field."""
    for wanted in [field] if field else _TEXT_FIELDS:
        for name in sorted(is_text, key=lambda name: name != wanted):
            if name.strip().casefold() == wanted.casefold():
                return name
    if not field and sum(is_text.values()) == 1:
        return max(is_text, key=is_text.__getitem__)
    problem = f"has no field {field!r}" if field else "has no field called text or content"
    raise UserError(f"{place} {problem}; data.columns can name one of {', '.join(list(is_text)[:20]) or 'none'}")
