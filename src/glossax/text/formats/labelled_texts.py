"""Texts, or pairs of texts, with a label each: TSV, CSV, JSON Lines, or a text on each line."""

import dataclasses
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from glossax import limits
from glossax.messages import UserError
from glossax.storage import files
from glossax.text.composing import composed, folded
from glossax.text.formats import delimited, json_records
from glossax.text.formats.delimited import Dialect

# The usual names of columns, in order of preference. They are in the form that `delimited.fold` returns.
_PAIRS = (
    ("premise", "hypothesis"),
    ("sentence1", "sentence2"),
    ("sentencea", "sentenceb"),
    ("text1", "text2"),
    ("texta", "textb"),
    ("question1", "question2"),
    ("question", "sentence"),
)
_SINGLES = tuple((name,) for name in ("text", "sentence", "review", "tweet", "utterance", "document", "content"))
_LABELS = (
    *("goldlabel", "label", "labels", "entailmentjudgment", "entailmentlabel"),
    *("class", "category", "sentiment", "intent", "topic", "target"),
)
_SPLITS = ("split", "semevalset")

_HINT = "name the columns, texts first and label last, by name or number: data.columns=A,B in a run, or --columns=A,B"
_SPREADSHEET_QUOTING = re.compile(r'"(?:[^"]*"")+[^"]*"')


class Wanted(NamedTuple):
    """What the caller expects of a file's columns."""

    pairs_only: bool
    gold: bool  # whether a label column is required
    columns: Sequence[str] = ()  # the columns that the user named
    known: Sequence[str] = ()  # the names of the columns in the training data

    @property
    def min_texts(self) -> int:
        return 2 if self.pairs_only else 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layout:
    texts: Sequence[int]
    label: int | None
    names: Sequence[str]  # empty strings if there is no header
    split: int | None = None
    dialect: Dialect | None = None  # None for JSON
    header_line: int = 0
    title: Sequence[Sequence[str]] = ()


@dataclasses.dataclass(frozen=True, kw_only=True)
class Row:
    texts: Sequence[str]
    label: str | None
    place: str
    values: Sequence[Any]  # all of its cells
    layout: Layout
    split: str = ""
    confidence: float | None = None

    @classmethod
    def from_texts(cls, texts: Sequence[str], place: str) -> "Row":
        names = _SINGLES[0] if len(texts) == 1 else _PAIRS[0]
        return _row(list(texts), Layout(texts=range(len(texts)), label=None, names=names), place)


def iterate(path: Path, wanted: Wanted) -> Iterator[Row]:
    min_columns = wanted.min_texts + 1 if wanted.gold else wanted.min_texts
    if wanted.columns and not min_columns <= len(wanted.columns) <= 3:
        raise UserError(f"the columns {','.join(wanted.columns)} are too few or too many; {_HINT}")
    if not any(line.strip() for _, line in files.read_lines(path, limits.JSON_BYTES)):
        raise UserError(f"{path}: no examples")
    rows = _json_rows(path, wanted) if json_records.is_json(path) else _table_rows(path, wanted)
    if (first := next(rows, None)) is None:
        raise UserError(f"{path}: no examples")
    yield from itertools.chain([first], rows)


def write(rows: Iterable[Row], labelled: bool = True) -> Iterator[str]:
    """Yields the rows in the format that they were read in, with their labels, and any confidences in a last column."""
    for index, row in enumerate(rows):
        layout, names, values = row.layout, list(row.layout.names), list(row.values)
        if labelled and layout.label is None:
            names, values = [*names, "label"], [*values, row.label]
        elif labelled and layout.label is not None:
            values[layout.label] = row.label
        if row.confidence is not None:
            names, values = [*names, "confidence"], [*values, round(row.confidence, 4)]

        if layout.dialect is None:
            yield json_records.dumps(dict(zip(names, values, strict=True))) + "\n"
            continue
        if index == 0 and layout.header_line:
            yield from map(layout.dialect.join, [*layout.title, names])
        yield layout.dialect.join(["" if value is None else str(value) for value in values])


def _json_rows(path: Path, wanted: Wanted) -> Iterator[Row]:
    layouts: dict[tuple[str, ...], Layout | None] = {}
    for place, record in json_records.read(path):
        names = tuple(record)
        if names not in layouts:
            layouts = {names: _from_names(names, wanted, place)}
        layout = layouts[names]
        if layout is None or (wanted.gold and layout.label is None):
            raise UserError(f"{place}: cannot tell which of {', '.join(names)[:200]} are text and label; {_HINT}")
        yield _row(list(record.values()), layout, place)


def _table_rows(path: Path, wanted: Wanted) -> Iterator[Row]:
    layout = _find_layout(path, wanted)
    if layout is None or layout.dialect is None:
        for number, line in files.read_lines(path):
            if line.strip():
                yield Row.from_texts([line], f"{path}:{number}")
        return

    width = len(layout.names)
    for number, row in layout.dialect.read(path):
        if number <= layout.header_line or delimited.is_empty(row) or delimited.trimmed(row) == list(layout.names):
            continue
        if len(row) < width or not delimited.is_empty(row[width:]):
            found = len(row) if len(row) < width else len(delimited.trimmed(row))
            raise UserError(f"{path}:{number}: expected {width} columns, found {found}")
        yield _row(row[:width], layout, f"{path}:{number}")


def _row(values: Sequence[Any], layout: Layout, place: str) -> Row:
    def cell(index: int) -> Any:
        value = values[index]
        if layout.dialect == delimited.TABS and _SPREADSHEET_QUOTING.fullmatch(value):
            return value[1:-1].replace('""', '"')
        return value

    texts = [json_records.text(cell(i), layout.names[i] or f"column {i + 1}", place).strip() for i in layout.texts]
    label = None if layout.label is None else cell(layout.label)
    if isinstance(label, list | dict):
        raise UserError(f"{place}: an example has one label, not {label!r:.40}")
    if label is not None:
        label = " ".join(composed(json_records.text(str(label), "the label", place)).split()) or None
    split = "" if layout.split is None else str(cell(layout.split)).strip().casefold()
    return Row(texts=texts, label=label, place=place, values=values, layout=layout, split=split)


def _find_layout(path: Path, wanted: Wanted) -> Layout | None:
    """Returns the layout of a delimited file, or None if the file simply has one text on each line."""
    suffix = Path(files.plain_name(path).lower()).suffix
    is_table = wanted.gold or wanted.pairs_only or bool(wanted.columns) or suffix in (".csv", ".tsv")

    # Dialects are ranked by whether a header is found, then by whether there are several columns, then by how many rows
    # have the same width. Last, a dialect loses if it leaves quotation marks around every row.
    options = []
    for dialect, rows in delimited.first_rows(path, (delimited.TABS, *delimited.QUOTED)):
        if not rows or (suffix == ".csv" and dialect == delimited.TABS and not any(len(row) > 1 for _, row in rows)):
            continue
        layout = _from_header(rows, dialect, wanted, path)
        if layout and len(layout.names) == 1 and not is_table:
            layout = None
        data = [row for number, row in rows if not layout or number > layout.header_line] or [rows[-1][1]]
        width, count = Counter(map(len, data)).most_common(1)[0]
        quoted_throughout = all(row[0].startswith('"') and row[-1].endswith('"') for _, row in rows)
        if layout or (width > 1 and (is_table or (dialect == delimited.TABS and count == len(data)))):
            rank = (bool(layout), width > 1, round(count / len(data), 3), not quoted_throughout)
            options.append((rank, dialect, layout, rows))
    if not options:
        if wanted.gold or wanted.pairs_only:
            raise UserError(f"{path}: expected columns with tabs, commas or semicolons between them, or JSON Lines")
        return None

    _, dialect, layout, rows = max(options, key=lambda option: option[0])
    if layout is None:
        return _without_header(rows, dialect, wanted, path)
    if wanted.gold and layout.label is None:
        raise UserError(f"{path}:{layout.header_line}: none of {', '.join(layout.names)} is a label column; {_HINT}")
    return layout


def _from_header(rows: Sequence[delimited.Numbered], dialect: Dialect, wanted: Wanted, path: Path) -> Layout | None:
    title: list[list[str]] = []
    for number, row in rows[:10]:
        names = delimited.trimmed(row)
        if dialect == delimited.TABS and names[0].startswith('"') and names[0].endswith('"'):
            return None
        layout = _from_names(names, wanted, f"{path}:{number}")
        if layout and all(len(line) < len(names) for line in title):
            return dataclasses.replace(layout, dialect=dialect, header_line=number, title=title)
        title.append(names)
    return None


def _from_names(names: Sequence[str], wanted: Wanted, place: str) -> Layout | None:
    folded = [delimited.fold(name) for name in names]

    def find(name: str, any_language: bool = False) -> int | None:
        matches = [index for index, other in enumerate(folded) if other == name]
        if not matches and any_language:
            stems = [re.fullmatch(r"(.+)_[a-z]{2,3}", other, re.IGNORECASE) for other in names]
            matches = [index for index, stem in enumerate(stems) if stem and delimited.fold(stem[1]) == name]
        if len(matches) > 1:
            raise UserError(f"{place}: {' and '.join(names[index] for index in matches)} could each be meant; {_HINT}")
        return matches[0] if matches else None

    if delimited.column_numbers(wanted.columns):
        named = _from_names(names, wanted._replace(columns=()), place)
        if named is None:
            return None
        return dataclasses.replace(_by_number(len(names), wanted, place), names=names, split=named.split)

    given = [delimited.fold(column) for column in wanted.columns or wanted.known]
    has_label = len(given) > wanted.min_texts
    options: list[tuple[Sequence[str], Sequence[str]]] = []
    if given:
        options.append((given[:-1], given[-1:]) if has_label else (given, _LABELS))
    if not wanted.columns:
        options += [(texts, _LABELS) for texts in _PAIRS + (() if wanted.pairs_only else _SINGLES)]
    for text_names, label_names in options:
        texts = [index for name in text_names if (index := find(name, any_language=True)) is not None]
        if len(texts) == len(text_names):
            label, split = (
                next((index for name in choices if (index := find(name)) is not None), None)
                for choices in (label_names, _SPLITS)
            )
            return Layout(texts=texts, label=label, names=names, split=split)
    return None


def _by_number(width: int, wanted: Wanted, place: str) -> Layout:
    numbers = delimited.column_numbers(wanted.columns) or []
    if max(numbers) >= width:
        raise UserError(f"{place}: there is no column {max(numbers) + 1}; the rows have {width}")
    if len(numbers) > wanted.min_texts:
        return Layout(texts=numbers[:-1], label=numbers[-1], names=[""] * width)
    return Layout(texts=numbers, label=None, names=[""] * width)


def _without_header(rows: Sequence[delimited.Numbered], dialect: Dialect, wanted: Wanted, path: Path) -> Layout:
    """Guesses the layout of a file with no known header.

    The label is the last column, unless the first is the one whose values are few and short.
    """
    width = Counter(len(delimited.trimmed(row)) for _, row in rows).most_common(1)[0][0]
    whole = [(number, delimited.trimmed(row)) for number, row in rows if len(delimited.trimmed(row)) == width]
    first_number, first = whole[0]
    place = f"{path}:{first_number}"
    count = wanted.min_texts
    unclear = UserError(f"{place}: cannot tell which columns are text and label in {' | '.join(first):.200}; {_HINT}")

    if delimited.column_numbers(wanted.columns):
        layout = _by_number(width, wanted, place)
    elif wanted.columns:
        raise UserError(f"{place}: found no header with {', '.join(wanted.columns)}; this line has {first!r:.200}")
    elif width == count and not wanted.gold:
        layout = Layout(texts=range(count), label=None, names=[""] * width)
    elif width == count + 1:
        sizes = [sum(map(len, {composed(row[index]) for _, row in whole})) for index in (0, -1)]
        label = 0 if 2 * sizes[0] < sizes[1] else count
        layout = Layout(texts=[index for index in range(width) if index != label], label=label, names=[""] * width)
    else:
        raise unclear

    if layout.label is not None:
        labels = [folded(row[layout.label]) for _, row in whole]
        if not wanted.columns and len(labels) >= 10 and len(set(labels)) == len(labels):
            raise unclear  # no label repeats, so the column probably holds ids
        # If the first row's label never recurs and its texts are single words, it is a header with unusual names.
        if len(labels) > 1 and labels[0] not in labels[1:] and not any(" " in first[i] for i in layout.texts):
            if not wanted.columns:
                raise unclear
            layout = dataclasses.replace(layout, names=first, header_line=first_number)
    return dataclasses.replace(layout, dialect=dialect)
