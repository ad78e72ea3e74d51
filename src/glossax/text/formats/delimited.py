"""Lines of cells, as corpora and spreadsheets write them."""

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

# A layout is recognised from this many rows.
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
        doubt = self.quoted
        for number, row in self.split(files.read_lines(path), path):
            if doubt and self._looks_like_several(row):
                doubt = False
                warn(
                    f"{path}:{number}: lines that look like rows of their own are read as one quoted cell; "
                    'if the quotation marks are text, double each and quote its cell: "a ""b"""'
                )
            yield number, row

    def _looks_like_several(self, row: Sequence[str]) -> bool:
        """Two stray quotation marks make valid CSV, in which the rows between them are one cell."""
        lines = [line for line in self.separator.join(row).split("\n") if line.strip()]
        return len(lines) > 1 and len(row) > 1 and all(line.count(self.separator) == len(row) - 1 for line in lines)

    def join(self, cells: Sequence[str]) -> str:
        """A line, with its end."""
        if not self.quoted:
            return self.separator.join(cells) + "\n"
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=self.separator).writerow(cells)
        return buffer.getvalue().removesuffix("\r\n") + "\n"


TABS, SPACES = Dialect("\t"), Dialect(" ")
QUOTED = tuple(Dialect(separator, quoted=True) for separator in "\t,;|")


def first_rows(path: Path, dialects: Iterable[Dialect]) -> Iterator[tuple[Dialect, list[Numbered]]]:
    """The rows with which a file begins under each dialect, as far as they can be read, less the empty ones."""
    lines = first_lines(path)
    for dialect in dialects:
        rows = []
        try:
            for number, row in dialect.split(lines, path):
                if not is_empty(row):
                    rows.append((number, row))
        except UserError:
            pass  # if this dialect is chosen all the same, reading the file will name the line
        yield dialect, rows


def first_lines(path: Path) -> list[tuple[int, str]]:
    lines = []
    size = 0
    for number, line in itertools.islice(files.read_lines(path), LOOK_AHEAD):
        lines.append((number, line))
        if (size := size + len(line)) > 2**22:
            break
    return lines


def is_empty(row: Sequence[str]) -> bool:
    return not any(cell.strip() for cell in row)


def trimmed(row: Sequence[str]) -> list[str]:
    """Without stray spaces, or the empty cells with which spreadsheets pad a row."""
    cells = [cell.strip(" ") for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def fold(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", folded(name))


def column_numbers(columns: Sequence[str]) -> list[int] | None:
    """Indices from 0, if the user gave the columns by number."""
    if not columns or not all(column.isdecimal() and len(column) < 6 for column in columns):
        return None
    if 0 in (numbers := [int(column) for column in columns]):
        raise UserError("columns count from 1")
    return [number - 1 for number in numbers]
