"""Delimited text: TSV, CSV, and columns separated by spaces."""

import csv
import dataclasses
import functools
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from glossax import limits
from glossax.messages import UserError, warn
from glossax.storage import files
from glossax.storage.files import File
from glossax.text.formats.tables import json_records
from glossax.text.formats.tables.table import Lines, Row, Table

csv.field_size_limit(limits.LINE_BYTES)

_QUOTED = re.compile(r'"(?:[^"]|"")+"')
_FORMULA = re.compile(r"(?![-+][\d.]+(?:e[-+]?\d+)?$)[=+\-@].*[\w(]", re.DOTALL)
_SPACES = re.compile("[ \t]+")


@dataclasses.dataclass(frozen=True)
class Dialect:
    name: str
    separator: str
    quoted: bool = True  # if not, a quotation mark has no effect on where a cell ends

    def split(self, lines: Iterable[tuple[int, str]], path: File) -> Iterator[Row]:
        if not self.quoted:
            for number, line in lines:
                yield Row(_SPACES.split(line.strip(" \t")) if self == SPACES else line.split(self.separator), number)
            return
        starts: list[int] = []  # the numbers of the lines of the row that is being read

        def texts() -> Iterator[str]:
            for number, line in lines:
                starts.append(number)
                yield f"{line}\n"

        try:
            for cells in csv.reader(texts(), delimiter=self.separator, strict=True):
                number = starts[0]
                starts.clear()
                yield Row(cells, number)
        except csv.Error as error:
            raise UserError(
                f"{path}:{starts[0]}: a quoted cell is malformed ({error}); check its quotation marks"
            ) from None

    def join(self, cells: Sequence[Any]) -> str:
        """Returns the cells as one line, with its newline."""
        if not self.quoted:
            return self.separator.join(cells) + "\n"
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=self.separator).writerow(cells)
        return buffer.getvalue().removesuffix("\r\n") + "\n"


TABS, QUOTED_TABS = Dialect("TSV", "\t", quoted=False), Dialect("TSV", "\t")
COMMAS, SPACES = Dialect("CSV", ","), Dialect("columns between spaces", " ", quoted=False)
# Commas come last, because text has more of them by chance.
_CSV = (Dialect("CSV with semicolons", ";"), Dialect("CSV with bars", "|"), COMMAS)


@dataclasses.dataclass(frozen=True, eq=False)
class Delimited(Table):
    dialect: Dialect
    lines: Lines

    @property
    def name(self) -> str:
        return self.dialect.name

    def rows(self) -> Iterator[Row]:
        may_warn = self.dialect.quoted
        for row in self.dialect.split(files.read_lines(self.path), self.path):
            if may_warn and self._looks_like_several(row.cells):
                may_warn = False
                warn(
                    f"{self.place(row)}: lines that look like rows of their own are read as one quoted cell; "
                    'if the quotation marks are text, double each and quote its cell: "a ""b"""'
                )
            yield row

    def write(self, rows: Iterable[Row]) -> Iterator[str]:
        return (self.dialect.join(row.cells) for row in rows)

    @functools.cached_property
    def start(self) -> Sequence[Row]:
        """The first rows, up to any that is malformed. Reading the whole table reports that one."""
        rows: list[Row] = []
        try:
            for row in self.dialect.split(((row.number, row.cells[0]) for row in self.lines.start), self.path):
                rows.append(row)
        except UserError:
            pass
        return rows

    def value(self, cell: Any) -> Any:
        if not cell or cell[0] not in "\"'":
            return cell
        if self.dialect == TABS and _needed_quoting(cell) and ('""' in cell[1:-1] or self._is_from_spreadsheet):
            cell = cell[1:-1].replace('""', '"')
        return from_text(cell) if self.dialect.quoted else cell

    def cell(self, value: Any) -> str:
        text = json_records.dumps(value) if isinstance(value, list) else str(value)
        if self.dialect.quoted:
            return as_text(text)
        # Nothing can be quoted here, so a value must not contain what ends a cell.
        return re.sub(r"[ \t\r\n]+", "_", text) if self.dialect == SPACES else re.sub(r"[\t\r\n]+", " ", text)

    @functools.cached_property
    def regularity(self) -> float:
        """The share of the first rows that have the most usual number of cells, or 0 if that number is 1."""
        rows = list(filter(_is_filled, self.start))
        rows = [row for row in rows if not row.cells[0].startswith("#")] or rows
        widths = Counter(len(row.cells) for row in rows)
        most = max((count for width, count in widths.items() if width > 1), default=0)
        return most / len(rows) if most and most >= widths[1] - 2 else 0.0  # a title may outnumber a short table

    @functools.cached_property
    def _is_from_spreadsheet(self) -> bool:
        """Whether quotation marks occur only as a spreadsheet adds them."""
        return all(_needed_quoting(cell) for row in self.start for cell in row.cells if '"' in cell)

    def _looks_like_several(self, cells: Sequence[str]) -> bool:
        """Two stray quotation marks make valid CSV, in which the rows between them are one cell."""
        separator = self.dialect.separator
        lines = [line for line in separator.join(cells).split("\n") if line.strip()]
        return len(lines) > 1 and len(cells) > 1 and all(line.count(separator) == len(cells) - 1 for line in lines)


def candidates(lines: Lines) -> list[Delimited]:
    """Returns the file as a table in each dialect that gives it several columns, the most likely first."""
    tabs, quoted = (Delimited(lines.path, dialect, lines) for dialect in (TABS, QUOTED_TABS))
    marked = list(filter(_is_filled, tabs.start))
    is_all_quoted = all(any(map(_QUOTED.fullmatch, row.cells)) for row in marked) and len(marked) > 1
    if quoted.regularity > tabs.regularity or (is_all_quoted and quoted.regularity == tabs.regularity):
        tabs = quoted
    separated = [Delimited(lines.path, dialect, lines) for dialect in _CSV]
    ranked = sorted([tabs, *separated], key=lambda one: (one is not tabs or tabs.regularity < 0.5, -one.regularity))
    return [table for table in (*ranked, Delimited(lines.path, SPACES, lines)) if table.regularity]


def _needed_quoting(cell: str) -> bool:
    """Whether a cell is quoted as a spreadsheet quotes it: because it has a quotation mark or a comma."""
    return bool(_QUOTED.fullmatch(cell) and re.search('[,;"]', cell[1:-1]))


def _is_filled(row: Row) -> bool:
    """Whether a row has more than empty cells, quoted or not."""
    return bool("".join(row.cells).replace('""', "").strip())


def as_text(value: str) -> str:
    """Returns the value with a leading apostrophe if a spreadsheet would take it for a formula."""
    return f"'{value}" if _FORMULA.match(value) else value


def from_text(cell: str) -> str:
    """Undoes `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
