"""A table's columns: their names, from its keys or its header, and what their first values look like."""

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from glossax.messages import UserError
from glossax.text.composing import folded
from glossax.text.formats.tables import cells
from glossax.text.formats.tables.table import Column, Row, Table

_TITLE_ROWS = 10


def named_columns(given: str | None) -> list[str]:
    """Returns the names or numbers in a value of `--columns` or `data.columns`."""
    return [name.strip() for name in given.split(",")] if given else []


@dataclasses.dataclass(frozen=True, eq=False)
class Columns:
    table: Table
    names: Mapping[Column, str]  # of all columns, in order; empty strings if there is no header
    sample: Sequence[Row]  # the first rows of data
    top: Sequence[Row] = ()  # the header, and any rows above it

    @property
    def has_names(self) -> bool:
        return any(self.names.values())

    @property
    def place(self) -> str:
        return self.table.place(self.top[-1] if self.top else self.sample[0])

    def rows(self) -> Iterator[Row]:
        """Yields the rows below the header."""
        last = self.top[-1].number if self.top else -1
        return (row for row in self.table.rows() if row.number > last)

    def is_header(self, row: Row) -> bool:
        """Files that were joined end to end repeat their header."""
        return bool(self.top) and row.cells[: row.width] == self.top[-1].cells[: self.top[-1].width]

    def text(self, row: Row, column: Column | None) -> str:
        return cells.as_string(self.table.value(row.get(column))).strip()

    def values(self, column: Column) -> list[str]:
        """Returns the column's first values, as strings."""
        if column not in self._values:
            self._values[column] = [self.text(row, column) for row in self.sample]
        return self._values[column]

    def is_prose(self, column: Column) -> bool:
        """Whether most of the column's values have several words. Scripts without spaces are judged by length."""
        values = [value for value in self.values(column) if value]
        is_text = all(isinstance(row.get(column), str | None) for row in self.sample)
        several = sum(len(value.split()) > 1 or (len(value) >= 8 and cells.is_unspaced(value)) for value in values)
        return is_text and 2 * several > len(values) and not self.is_id(column) and not self.is_list(column)

    def is_id(self, column: Column) -> bool:
        """Whether the column numbers or identifies its rows: every value has a digit, and at most one word."""
        values = [value for value in self.values(column) if value]
        return bool(values) and all(map(_is_id, values))

    def is_list(self, column: Column) -> bool:
        found = [cells.as_list(self.table.value(row.get(column))) is not None for row in self.sample]
        return 2 * sum(found) > sum(map(bool, self.values(column)))

    def named(self, names: Iterable[str]) -> list[Column]:
        """Returns the columns that have any of these names, in any case and with any punctuation."""
        wanted = {fold(name) for name in names} - {""}
        return [column for column, name in self.names.items() if fold(name) in wanted]

    def first_named(self, names: Iterable[str]) -> Column | None:
        return next((column for name in names for column in self.named([name])), None)

    def given(self, columns: Sequence[str]) -> list[Column] | None:
        """Returns the columns that the user has named or numbered, or None if the table lacks one."""
        found: list[Column] = []
        for name in columns:
            exact = [column for column, own in self.names.items() if own == name]
            if is_number(name) and int(name) <= len(self.names):
                found.append(list(self.names)[int(name) - 1])
            elif matches := exact or self.named([name]):
                found.append(matches[0])
            else:
                return None
        return found

    def first_given(self, columns: Sequence[str]) -> Column | None:
        found = self.given(columns)
        return found[0] if found else None

    def title(self, column: Column) -> str:
        return self.names.get(column) or f"column {list(self.names).index(column) + 1}"

    def flag(self, *columns: Column) -> str:
        """Returns the flag that names these columns."""
        order = list(self.names)
        names = [name if re.fullmatch(r"\w+", name := self.names[c]) else str(order.index(c) + 1) for c in columns]
        return f"--columns={','.join(names)}"

    def preview(self, column: Column) -> str:
        values = list(dict.fromkeys(value for value in self.values(column) if value))[:3]
        return f"{self.title(column)} ({', '.join(repr(value[:20]) for value in values)})"

    def describe(self, roles: Mapping[str, Sequence[Column | None]]) -> str:
        """Says which columns have these roles, and which are left out."""
        roles = {role: own for role, listed in roles.items() if (own := [c for c in listed if c in self.names])}
        said = [f"{role}: {' and '.join(self.title(c) for c in own if c is not None)}" for role, own in roles.items()]
        if others := [column for column in self.names if not any(column in own for own in roles.values())]:
            said.append(f"left out: {', '.join(map(self.title, others)):.200}")
        return "; ".join(said)

    def added(self, name: str, earlier: int = 0) -> Column:
        """Returns the column of this name, or else a new one, after `earlier` other new ones."""
        if found := self.named([name]):
            return found[0]
        return name if self.table.has_keys else len(self.names) + earlier

    def header(self, added: Mapping[Column, str]) -> Sequence[Row]:
        """Returns the rows above the data, with the names of any columns that are new."""
        new = {column: self.table.cell(name) for column, name in added.items() if column not in self.names}
        return [*self.top[:-1], self.top[-1].but(new)] if self.top else []

    @functools.cached_property
    def _values(self) -> dict[Column, list[str]]:
        return {}


def find_columns(
    table: Table, is_header: Callable[[Columns], bool], is_data: Callable[[Row], bool] = lambda row: True
) -> Columns | None:
    """Returns the table's columns, named by the first row that `is_header` accepts, if any. None if it has no rows.

    Rows above a header are a title, and must be narrower.
    """
    rows = [row for row in table.start if not row.is_empty]
    rows = list(filter(is_data, rows)) or rows
    if not rows:
        return None
    if table.has_keys:
        return Columns(table, {key: key for row in rows for key in row.cells}, rows)
    width = Counter(row.width for row in rows).most_common(1)[0][0]
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        if all(above.width < row.width for above in rows[:index]):
            names: dict[Column, str] = {i: cells.as_string(table.value(row.get(i))).strip() for i in range(row.width)}
            top = [above for above in table.start if above.number <= row.number]
            if is_header(headed := Columns(table, names, rows[index + 1 :], top)):
                return headed
    return Columns(table, dict.fromkeys(range(width), ""), rows)


def fold(name: str) -> str:
    """Returns a column's name in lower case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", folded(name))


def is_number(column: str) -> bool:
    """Whether the user has given a column by its number."""
    if column == "0":
        raise UserError("columns count from 1")
    return column.isascii() and column.isdecimal() and len(column) < 6 and int(column) > 0


def _is_id(value: str) -> bool:
    words = value.split(maxsplit=2)  # as in `Sentence: 12`, or a date and a time
    return len(words) <= 2 and any(map(str.isdigit, words[-1])) and not cells.is_unspaced(value)
