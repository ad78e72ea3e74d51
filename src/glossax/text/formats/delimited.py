"""Reads and writes delimited text: TSV, CSV and columns separated by spaces."""

import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from glossax import limits
from glossax.messages import UserError, warn
from glossax.storage import files
from glossax.text.composing import folded

Numbered = tuple[int, list[str]]  # the line on which a row starts, and its cells

# How many lines at the start of a file are used to detect its separator and columns.
LOOK_AHEAD = 1000

csv.field_size_limit(limits.LINE_BYTES)


@dataclasses.dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool = False  # if not, quotation marks are text

    def split(self, lines: Iterable[tuple[int, str]], path: Path) -> Iterator[Numbered]:
        if not self.quoted:
            for number, line in lines:
                yield number, re.split("[ \t]+", line.strip(" \t")) if self == SPACES else line.split(self.separator)
            return
        reader = csv.reader((f"{line}\n" for _, line in lines), delimiter=self.separator, strict=True)
        number = 1
        try:
            for row in reader:
                yield number, row
                number = reader.line_num + 1
        except csv.Error as error:
            raise UserError(
                f"{path}:{number}: a quoted cell is malformed ({error}); check its quotation marks"
            ) from None

    def read(self, path: Path) -> Iterator[Numbered]:
        may_warn = self.quoted
        for number, row in self.split(files.read_lines(path), path):
            if may_warn and self._looks_like_several(row):
                may_warn = False
                warn(
                    f"{path}:{number}: lines that look like rows of their own are read as one quoted cell; "
                    'if the quotation marks are text, double each and quote its cell: "a ""b"""'
                )
            yield number, row

    def _looks_like_several(self, row: Sequence[str]) -> bool:
        """Returns whether a row seems to be several rows that were merged by mistake.

        Two stray quotation marks make valid CSV, in which the rows between them are one cell.
        """
        lines = [line for line in self.separator.join(row).split("\n") if line.strip()]
        return len(lines) > 1 and len(row) > 1 and all(line.count(self.separator) == len(row) - 1 for line in lines)

    def join(self, cells: Sequence[str]) -> str:
        """Returns the cells as one line, with its newline."""
        if not self.quoted:
            return self.separator.join(cells) + "\n"
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=self.separator).writerow(cells)
        return buffer.getvalue().removesuffix("\r\n") + "\n"


TABS, SPACES = Dialect("\t"), Dialect(" ")
QUOTED = tuple(Dialect(separator, quoted=True) for separator in "\t,;|")


def first_rows(path: Path, dialects: Iterable[Dialect]) -> Iterator[tuple[Dialect, list[Numbered]]]:
    """Parses the start of the file with each dialect, and yields (dialect, its non-empty rows).

    If a dialect cannot parse a row, its list ends before that row.
    """
    lines = first_lines(path)
    for dialect in dialects:
        rows = []
        try:
            for number, row in dialect.split(lines, path):
                if not is_empty(row):
                    rows.append((number, row))
        except UserError:
            pass  # if this dialect is chosen anyway, reading the whole file reports the bad line
        yield dialect, rows


def first_lines(path: Path) -> list[tuple[int, str]]:
    lines = []
    size = 0
    for number, line in itertools.islice(files.read_lines(path), LOOK_AHEAD):
        lines.append((number, line))
        size += len(line)
        if size > 2**22:
            break
    return lines


def is_empty(row: Sequence[str]) -> bool:
    return not any(cell.strip() for cell in row)


def trimmed(row: Sequence[str]) -> list[str]:
    """Returns the row without spaces around its cells, and without the empty cells that spreadsheets append."""
    cells = [cell.strip(" ") for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def fold(name: str) -> str:
    """Returns a column's name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", folded(name))


def column_numbers(columns: Sequence[str]) -> list[int] | None:
    """Returns the columns' indices from 0 if the user gave them by number, and otherwise None."""
    if not columns or not all(column.isdecimal() and len(column) < 6 for column in columns):
        return None
    numbers = [int(column) for column in columns]
    if 0 in numbers:
        raise UserError("columns count from 1")
    return [number - 1 for number in numbers]
