"""Tables with a text and what it should become in each row. The example's label is that second text."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

from glossax.messages import UserError
from glossax.text.formats.blemishes import Fault
from glossax.text.formats.layout import Use, Wanted
from glossax.text.formats.tables import cells, delimited
from glossax.text.formats.tables.columns import Columns, find_columns, is_number
from glossax.text.formats.tables.opening import Opened
from glossax.text.formats.tables.table import Column
from glossax.text.formats.texts import text_roles
from glossax.text.formats.texts.labelled_texts import LabelledTexts

# Of each list, the first name that a table has is used.
_SOURCES = ("source", "src", "input", "prompt", "original", "text", "word")
_TARGETS = ("target", "tgt", "output", "completion", "translation", "transliteration", "normalized", "summary")

_HINT = "name the columns by name or number: data.columns=SOURCE,TARGET in a run, or --columns=SOURCE,TARGET"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TextPairs(LabelledTexts):
    @property
    def description(self) -> str:
        return f"{self.table.name}; {self.columns.describe({'source': self.texts, 'target': [self.label]})}"

    def _label(self, cell: Any) -> str | None:
        if isinstance(cell, list | dict):
            raise Fault(f"a target must be text, not {cell!r:.40}")
        return delimited.from_text(cells.without_surrogates(cells.as_string(cell)).strip()) or None


def recognize(file: Opened, wanted: Wanted) -> Iterator[TextPairs]:
    if len(wanted.columns) > 2 or (wanted.needs_labels and len(wanted.columns) == 1):
        raise UserError(f"the columns {','.join(wanted.columns)} are too few or too many; {_HINT}")
    is_table = file.is_table or wanted.needs_labels or bool(wanted.columns)
    readings = filter(
        None, (find_columns(one, functools.partial(_is_header, wanted, is_table)) for one in text_roles.tables(file))
    )
    for columns in sorted(readings, key=lambda columns: not columns.has_names):
        if columns.has_names or text_roles.has_columns(columns, is_table, wanted):
            source, target = _roles(columns, wanted)
            name = columns.names[target] if target is not None else (wanted.known[-1:] or [""])[0] or "target"
            yield TextPairs(
                table=columns.table,
                names=(columns.names[source], name if columns.has_names else ""),
                columns=columns,
                texts=[source],
                label=columns.added(name) if target is None else target,
                needs_labels=wanted.needs_labels,
            )


def _is_header(wanted: Wanted, is_table: bool, columns: Columns) -> bool:
    if wanted.columns and not all(map(is_number, wanted.columns)):
        return columns.given(wanted.columns) is not None
    source, target = _named(columns, wanted)
    if source is not None and (target is not None or wanted.use == Use.INPUT):
        return len(columns.names) > 1 or is_table
    # Other names, such as those of two languages: single words above two columns of sentences.
    prose = [column for column in columns.names if columns.sample and columns.is_prose(column)]
    return len(columns.sample) > 2 and len(prose) > 1 and all(name.isidentifier() for name in columns.names.values())


def _named(columns: Columns, wanted: Wanted) -> tuple[Column | None, Column | None]:
    return columns.first_named([*wanted.known[:1], *_SOURCES]), columns.first_named([*wanted.known[1:], *_TARGETS])


def _roles(columns: Columns, wanted: Wanted) -> tuple[Column, Column | None]:
    """Without names that tell, the source is the first of two columns, and the target the second."""
    if not columns.sample:
        raise UserError(f"{columns.table.path}: no examples")
    source, target = _named(columns, wanted)
    if wanted.columns:
        if (given := columns.given(wanted.columns)) is None:
            raise UserError(f"{columns.place}: found no columns {', '.join(wanted.columns)}")
        return given[0], given[1] if len(given) > 1 else None if target == given[0] else target
    if source is not None and (target is not None or not wanted.needs_labels):
        return source, target
    left = list(columns.names)
    left = left if len(left) <= 2 else [column for column in left if not columns.is_id(column)]
    if len(left) == 2:
        return (left[1], left[0]) if source == left[1] or target == left[0] else (left[0], left[1])
    if len(left) == 1 and not wanted.needs_labels:
        return left[0], None
    raise UserError(f"{columns.place}: cannot tell which columns are the source and the target; {_HINT}")
