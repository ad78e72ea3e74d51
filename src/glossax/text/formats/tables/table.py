"""What all tables have in common: rows, a look at the first of them, and a way to write rows back."""

import abc
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from glossax.storage import files
from glossax.storage.files import File

Column = int | str  # a key in JSON and Parquet, and otherwise an index from 0

# How much of the start of a file is used to recognise its format and its columns.
_LOOK_AHEAD_ROWS, _LOOK_AHEAD_CHARACTERS = 1000, 2**22


class Row(NamedTuple):
    cells: Any  # a dict if the table has keys, and otherwise a list
    number: int = 0  # its line, or its place in a JSON list or a Parquet file

    def get(self, column: Column | None) -> Any:
        """Returns a cell, or None if the row lacks it."""
        if isinstance(self.cells, dict):
            return self.cells.get(column)
        return self.cells[column] if isinstance(column, int) and column < len(self.cells) else None

    def but(self, changes: dict[Column, Any], filler: str = "") -> "Row":
        """Returns the row with these cells set. A list that is too short is padded with `filler`."""
        if isinstance(self.cells, dict):
            return self._replace(cells=self.cells | changes)
        cells = list(self.cells)
        for column, value in changes.items():
            cells += [filler] * (int(column) + 1 - len(cells))
            cells[int(column)] = value
        return self._replace(cells=cells)

    @property
    def is_empty(self) -> bool:
        return not isinstance(self.cells, dict) and all(map(is_blank, self.cells))

    @property
    def width(self) -> int:
        """The number of cells, without the empty ones that spreadsheets append."""
        width = len(self.cells)
        while width and not isinstance(self.cells, dict) and is_blank(self.cells[width - 1]):
            width -= 1
        return width


@dataclasses.dataclass(frozen=True, eq=False)
class Table(abc.ABC):
    path: File

    has_keys: ClassVar[bool] = False  # whether each row names its own cells, so that no row is a header
    suffix: ClassVar[str] = ""  # of a binary format, which `save` writes

    @property
    @abc.abstractmethod
    def name(self) -> str: ...

    @abc.abstractmethod
    def rows(self) -> Iterator[Row]:
        """Yields every row, empty ones too."""

    @abc.abstractmethod
    def write(self, rows: Iterable[Row]) -> Iterator[str]:
        """Yields the rows as text: in the table's own format, or for a binary one in the nearest that is text."""

    def save(self, rows: Iterable[Row], path: Path) -> None:
        """Writes the rows in the table's own format."""
        files.write_output(self.write(rows), path)

    @functools.cached_property
    def start(self) -> Sequence[Row]:
        return look_ahead(self.rows())

    def place(self, row: Row) -> str:
        return f"{self.path}:{row.number}"

    def value(self, cell: Any) -> Any:
        """Returns what a cell stands for, if the format quotes or escapes it."""
        return cell

    def cell(self, value: Any) -> Any:
        """Returns the cell for a value that glossax adds to the table."""
        return value

    def class_names(self, column: Column) -> Sequence[str]:
        """Returns the names that the file gives to the numbers in a column, if any."""
        return ()


@dataclasses.dataclass(frozen=True, eq=False)
class Lines(Table):
    """A text file in which each line is a row of one cell."""

    @property
    def name(self) -> str:
        return "plain text"

    def rows(self) -> Iterator[Row]:
        return (Row([line], number) for number, line in files.read_lines(self.path))

    def write(self, rows: Iterable[Row]) -> Iterator[str]:
        return (f"{row.cells[0]}\n" for row in rows)

    @functools.cached_property
    def filled(self) -> list[str]:
        """The first lines that are not blank."""
        return [row.cells[0] for row in self.start if not row.is_empty]


def look_ahead(rows: Iterable[Row]) -> list[Row]:
    taken, size = [], 0
    for row in itertools.islice(itertools.dropwhile(lambda row: row.is_empty, rows), _LOOK_AHEAD_ROWS):
        taken.append(row)
        cells = row.cells.values() if isinstance(row.cells, dict) else row.cells
        size += sum(len(cell) for cell in cells if isinstance(cell, str | bytes | list))
        if size > _LOOK_AHEAD_CHARACTERS:
            break
    return taken


def is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())
