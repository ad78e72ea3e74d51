"""Reads the main text of HTML pages, on their own or in a WARC file."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from fastwarc.warc import ArchiveIterator, WarcRecord, WarcRecordType
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, detect_encoding, map_encoding_to_html5
from resiliparse.parse.html import HTMLTree

from glossax import limits
from glossax.storage import files
from glossax.text.scrapes.records import DAMAGED, NOT_TEXT, Record, Scraped, Skipped

_CONTENT = WarcRecordType.response | WarcRecordType.resource | WarcRecordType.conversion
_HTML = ("text/html", "application/xhtml+xml")


def read_html(path: Path) -> Iterator[Record]:
    with files.opened(path) as file:
        yield _page(file.read(limits.PAGE_BYTES + 1), _HTML[0], None, "", {})


def read_warc(path: Path) -> Iterator[Record]:
    with files.opened(path) as file:
        stream = _Stream(file)
        # In quirks mode, it looks for the next record after one that is damaged.
        records = ArchiveIterator(stream, _CONTENT, parse_http=False, quirks_mode=True, stream_detect=False)
        for number, record in enumerate(records, start=1):
            try:
                yield _record(record, str(number))
            except (OSError, ValueError) as error:
                yield Skipped(DAMAGED, str(number), str(error))
        if stream.error:
            raise stream.error


class _Stream:
    """FastWARC asks for a position, which a decompressed file lacks. It would also take an error for a record's."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._position = file, 0
        self.error: BaseException | None = None

    def read(self, size: int = -1) -> bytes:
        try:
            content = b"" if self.error else self._file.read(size)
        except BaseException as error:
            content, self.error = b"", error
        self._position += len(content)
        return content

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        assert (offset, whence) == (0, os.SEEK_CUR)
        return self._position

    def close(self) -> None:
        pass


def _record(record: WarcRecord, place: str) -> Record:
    url = (record.headers.get("WARC-Target-URI") or "").strip("<>")
    if record.content_length > limits.PAGE_BYTES:
        return Skipped(NOT_TEXT, place, f"{url} has over {limits.PAGE_BYTES:,} bytes")
    length = record.content_length
    record.freeze()
    if record.content_length < length:
        return Skipped(DAMAGED, place, f"{url} is cut short")

    kind, charset = record.headers.get("Content-Type"), None
    if record.is_http:
        record.parse_http(auto_decode="all", quirks_mode=True)
        if (status := record.http_headers.status_code) != 200:
            return Skipped(NOT_TEXT if status else DAMAGED, place, f"{url} has the HTTP status {status}")
        kind, charset = record.http_content_type or _HTML[0], record.http_charset
    if (kind := (kind or "").partition(";")[0].strip().lower()) not in (*_HTML, "text/plain") or "://" not in url:
        return Skipped(NOT_TEXT, place, f"{url} is {kind or 'of no type'}")
    return _page(record.reader.read(limits.PAGE_BYTES + 1), kind, charset, place, {"url": url})


def _page(content: bytes, kind: str, charset: str | None, place: str, fields: dict[str, str]) -> Record:
    if len(content) > limits.PAGE_BYTES:
        return Skipped(NOT_TEXT, place, f"a page of over {limits.PAGE_BYTES:,} bytes")
    encoding = map_encoding_to_html5(charset or detect_encoding(content, from_html_meta=True) or "")
    text = bytes_to_str(content, encoding or "utf-8")
    if kind in _HTML:
        tree = HTMLTree.parse(text)
        text = extract_plain_text(tree, main_content=True, list_bullets=False, alt_texts=False)
        fields = fields | ({"title": tree.title} if tree.title else {})
    return Scraped(text.split("\n"), place, fields)
