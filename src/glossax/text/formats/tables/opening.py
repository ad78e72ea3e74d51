"""Opens a file as the tables that it may be."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

from glossax.messages import UserError
from glossax.storage import files
from glossax.storage.files import File
from glossax.text.formats.tables import delimited, json_records, spreadsheets
from glossax.text.formats.tables.json_records import Json
from glossax.text.formats.tables.parquet import Parquet
from glossax.text.formats.tables.spreadsheets import Sheet
from glossax.text.formats.tables.table import Lines, Table

# The endings of the files that are tables by their name.
SUFFIXES = (".tsv", ".csv", ".xlsx", ".json", ".jsonl", ".parquet")

_TEXT_SUFFIXES = {Parquet.suffix: ".jsonl", ".pq": ".jsonl", Sheet.suffix: ".csv"}


@dataclasses.dataclass(frozen=True)
class Opened:
    path: File
    lines: Lines | None  # None if the file is JSON or binary
    found: Sequence[Table] = ()

    @functools.cached_property
    def tables(self) -> Sequence[Table]:
        """The ways to read it as a table, the most likely first. Of a workbook, they are its sheets."""
        return delimited.candidates(self.lines) if self.lines else self.found

    @property
    def suffix(self) -> str:
        return Path(files.plain_name(self.path).lower()).suffix

    @property
    def is_table(self) -> bool:
        """Whether its name or its bytes say that it is a table, and not lines of text."""
        return self.lines is None or self.suffix in SUFFIXES

    @property
    def is_empty(self) -> bool:
        return not self.lines.start if self.lines else not any(table.start for table in self.found)


def open_file(path: File) -> Opened:
    with files.opened(path) as file:
        signature = file.read(8)
    if path.name.lower().endswith((Parquet.suffix, ".pq")) or signature.startswith(b"PAR1\x15"):
        return Opened(path, None, [Parquet(path)])
    if signature.startswith(b"PK\3\4"):
        return Opened(path, None, spreadsheets.sheets(path))
    if signature.startswith(b"\xd0\xcf\x11\xe0"):
        raise UserError(f"{path} is an older or encrypted Office file; save it as .xlsx or CSV")
    return Opened(path, None, [Json(path)]) if json_records.is_json(path) else Opened(path, Lines(path))


def text_name(name: str) -> str:
    """Returns the name for a file's rows once they are written as text."""
    path = Path(name)
    return path.stem + _TEXT_SUFFIXES.get(path.suffix.lower(), path.suffix)
