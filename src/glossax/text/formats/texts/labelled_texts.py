"""Tables with a text, or a pair of texts, and a label in each row."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from glossax.messages import UserError
from glossax.text.formats.blemishes import Blemishes, Fault
from glossax.text.formats.layout import Convert, Layout, Origin, Wanted
from glossax.text.formats.tables import cells, delimited
from glossax.text.formats.tables.columns import Columns
from glossax.text.formats.tables.delimited import Delimited
from glossax.text.formats.tables.opening import Opened
from glossax.text.formats.tables.table import Column, Row
from glossax.text.formats.texts import text_roles
from glossax.text.formats.texts.labelled import Label, Labelled, tidy

_SPLITS = ("split", "semevalset")
_NO_NUMBER = ("nan", "na", "<na>", "n/a", "null", "none")  # these mean no label only among numbers


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class LabelledTexts(Layout[Labelled]):
    columns: Columns
    texts: Sequence[Column]
    label: Column  # where predictions go
    needs_labels: bool

    @property
    def description(self) -> str:
        used = {"text": self.texts, "label": [self.label], "split": [self._split]}
        return f"{self.table.name}; {self.columns.describe(used)}"

    def read(self, blemishes: Blemishes) -> Iterator[Labelled | Row]:
        for row in self.columns.rows():
            if row.is_empty or self.columns.is_header(row):
                yield row
                continue
            place = self.table.place(row)
            self._check_width(row, place)
            values = [self.table.value(row.get(column)) for column in self.texts]
            names = map(self.columns.title, self.texts)
            if not self.table.has_keys:
                values = list(map(cells.as_string, values))
            texts = [blemishes.text("" if x is None else x, name, place) for x, name in zip(values, names, strict=True)]
            try:
                if None in values:
                    raise Fault(f"{self.columns.title(self.texts[values.index(None)])} is missing")
                label = self._label(self.table.value(row.get(self.label)))
            except Fault as fault:
                blemishes.skip(str(fault), place)
                label = None
            yield Labelled(
                texts=[text.strip() for text in texts],
                label=label,
                place=place,
                split=self.columns.text(row, self._split).casefold(),
                origin=self.origin([row]),
            )

    def header(self, first: Labelled | None) -> Iterable[Row]:
        if first is None:
            return self.columns.top
        added = {self.label: self.names[-1]} | ({} if first.confidence is None else {self._confidence: "confidence"})
        return self.columns.header(added)

    def annotated(self, example: Labelled, origin: Origin) -> Iterable[Row]:
        changes = {self.label: self.table.cell(example.value)}
        if isinstance(self.table, Delimited) and self.table.dialect == delimited.TABS:
            changes[self.label] = delimited.as_text(changes[self.label])
        if example.confidence is not None:
            changes[self._confidence] = self.table.cell(round(example.confidence, 4))
        return [origin.rows[0].but(changes)]

    def converted(self, origin: Origin, convert: Convert) -> Iterable[Row]:
        (row,) = origin.rows
        return [row.but({c: convert(row.get(c)) for c in self.texts if isinstance(row.get(c), str)})]

    @functools.cached_property
    def _split(self) -> Column | None:
        return self.columns.first_named(_SPLITS)

    @functools.cached_property
    def _confidence(self) -> Column:
        return self.columns.added("confidence", earlier=int(self.label not in self.columns.names))

    @functools.cached_property
    def _is_numeric(self) -> bool:
        values = [value for value in self.columns.values(self.label) if value and value.lower() not in _NO_NUMBER]
        return bool(values) and all(cells.as_number(value) is not None for value in values)

    @functools.cached_property
    def _is_multi_hot(self) -> bool:
        """Whether each list of labels has a 0 or a 1 for every class."""
        lists = [own for row in self.columns.sample if (own := cells.as_list(row.get(self.label))) is not None]
        is_binary = all(item in (0, 1) for own in lists for item in own)
        return len({len(own) for own in lists}) == 1 and len(lists[0]) > 1 and is_binary

    def _check_width(self, row: Row, place: str) -> None:
        if self.table.has_keys:
            return
        width = len(self.columns.names)
        least = width if self.needs_labels else 1 + max(map(int, self.texts))
        if len(row.cells) < least or row.width > width:
            raise UserError(f"{place}: expected {width} columns, found {max(row.width, min(len(row.cells), width))}")

    def _label(self, cell: Any) -> Label | None:
        listed = cells.as_list(cell)
        if listed is None:
            return self._one(cell) or None
        if self._is_multi_hot and all(item in (0, 1) for item in listed):
            return tuple(self._one(number) for number, item in enumerate(listed) if item)
        labels = tuple(dict.fromkeys(filter(None, map(self._one, listed))))
        return labels[0] if len(labels) == 1 else labels

    def _one(self, cell: Any) -> str:
        if isinstance(cell, list | dict):
            raise Fault(f"a label must be text or a number, not {cell!r:.40}")
        label = tidy(delimited.from_text(cell) if isinstance(cell, str) else cell)
        if label.lower() in _NO_NUMBER and self._is_numeric:
            return ""
        if (names := self.table.class_names(self.label)) and isinstance(cell, int):
            return tidy(names[cell]) if 0 <= cell < len(names) else ""
        return label


def recognize(file: Opened, wanted: Wanted) -> Iterator[LabelledTexts]:
    for columns, texts, label in text_roles.find(file, wanted):
        name = text_roles.added_name(columns, wanted) if label is None else columns.names[label]
        yield LabelledTexts(
            table=columns.table,
            names=(*(columns.names[column] for column in texts), name if columns.has_names else ""),
            columns=columns,
            texts=texts,
            label=columns.added(name) if label is None else label,
            needs_labels=wanted.needs_labels,
        )
