"""Chooses the reader for a file of a scrape, and reads raw text as documents."""

import codecs
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from glossax import limits
from glossax.messages import UserError
from glossax.storage import files
from glossax.text.formats import raw_text
from glossax.text.formats.blemishes import Blemishes
from glossax.text.formats.raw_text import Passage
from glossax.text.formats.tables import cells
from glossax.text.scrapes import web, wikipedia
from glossax.text.scrapes.records import DAMAGED, NOT_TEXT, Record, Scraped, Skipped

_START_BYTES = 2**16
_HTML = re.compile(rb"(?is)(<\?xml.*?>\s*)?(<!--.*?-->\s*)?<(!doctype html|html|head|body)\b")
_DUMP = re.compile(rb"(?s)(<\?xml.*?>\s*)?<mediawiki\b")
_PICTURES_AND_CODE = re.compile(r"\.(png|jpe?g|gif|webp|svg|ico|css|js|woff2?|ttf|mp[34]|webm|pdf)$")

# A longer stretch of plain text with no blank line is a list of sentences, and not a document.
_MOST_LINES = 1000


def read(path: Path, columns: Sequence[str] = ()) -> Iterator[Record]:
    """Yields the file's documents, with no blank line in them, and the records that are skipped."""
    for record in _records(path, columns):
        if isinstance(record, Scraped):
            lines = [text for line in record.lines if (text := line.strip())]
            if max(map(len, lines), default=0) > limits.CHARACTERS:
                yield Skipped(NOT_TEXT, record.place, f"a line of over {limits.CHARACTERS:,} characters")
            else:
                yield record._replace(lines=lines) if lines else Skipped(NOT_TEXT, record.place, "no text")
        else:
            yield record


def _records(path: Path, columns: Sequence[str]) -> Iterable[Record]:
    name = files.plain_name(path).lower()
    if _PICTURES_AND_CODE.search(name):
        return [Skipped(NOT_TEXT, "", "neither a page nor text, by its name")]
    with files.opened(path) as file:
        start = file.read(_START_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
    if start.startswith(b"WARC/"):
        return web.read_warc(path)
    if start and name.endswith((".warc", ".wet")):
        raise UserError(f"{path} is damaged: a WARC file begins with WARC/, and this has {start[:12]!r}")
    if _DUMP.match(start):
        return wikipedia.read(path)
    if name.endswith((".html", ".htm", ".xhtml")) or _HTML.match(start):
        return web.read_html(path)
    if field := _text_field(start, columns):
        return _json_lines(path, field)
    return _documents(raw_text.open_text(path, columns))


def _text_field(start: bytes, columns: Sequence[str]) -> str | None:
    """Returns the field with the text, if these are the first bytes of JSON Lines that have a usual or a named one."""
    names = ["".join(columns)] if columns else raw_text.TEXT_NAMES
    lines = [line for line in start.split(b"\n", 20)[:20] if line.startswith(b'{"')]
    records = [record for record in map(_parsed, lines) if isinstance(record, dict)]
    return next((name for name in names for record in records if isinstance(record.get(name), str)), None)


def _parsed(line: bytes) -> object:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _json_lines(path: Path, field: str) -> Iterator[Record]:
    """Unlike the reader of tables, this goes on after a damaged line."""
    with files.opened(path) as file:
        for number, line in enumerate(iter(lambda: file.readline(limits.LINE_BYTES + 1), b""), start=1):
            if len(line) > limits.LINE_BYTES:
                raise limits.too_long_line(f"{path}:{number}")
            if isinstance(record := _parsed(line), dict) and isinstance(text := record.pop(field, None), str):
                yield Scraped(cells.without_surrogates(text).split("\n"), str(number), record)
            elif line.strip():
                yield Skipped(DAMAGED, str(number), f"not a JSON object with the field {field}")


def _documents(text: raw_text.RawText) -> Iterator[Record]:
    """A document is a row of a table, or the lines up to a blank one. In text with no blank line, it is a line."""
    passages = text.passages(Blemishes(), with_fields=True)
    if not isinstance(text, raw_text.Plain | raw_text.WikiExtractor):
        yield from (_document([passage]) for passage in passages)
        return
    blocks = (block for has_text, block in itertools.groupby(passages, lambda one: bool(one.lines)) if has_text)
    waiting: list[Passage] = []  # the first block, until it is known whether another follows
    for number, block in enumerate(blocks):
        if waiting:
            yield _document(waiting)
        start, waiting = list(itertools.islice(block, _MOST_LINES + 1)), []
        if len(start) > _MOST_LINES:
            yield from (_document([passage]) for passage in itertools.chain(start, block))
        elif number or not isinstance(text, raw_text.Plain):
            yield _document(start)
        else:
            waiting = start
    yield from (_document([passage]) for passage in waiting)


def _document(passages: Sequence[Passage]) -> Scraped:
    return Scraped([line for one in passages for line in one.lines], str(passages[0].number), passages[0].fields)
