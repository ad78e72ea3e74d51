"""The formats of raw text: plain, a column of a table, numbered sentences, WikiExtractor's, and annotated words."""

import abc
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from glossax import limits
from glossax.messages import UserError
from glossax.storage.files import File
from glossax.text import conllu
from glossax.text.formats.blemishes import Blemishes
from glossax.text.formats.layout import Ambiguous, Convert, Use, Wanted
from glossax.text.formats.tables import cells, delimited
from glossax.text.formats.tables.columns import Columns, find_columns, is_number
from glossax.text.formats.tables.delimited import Delimited
from glossax.text.formats.tables.opening import Opened, open_file
from glossax.text.formats.tables.parquet import Parquet
from glossax.text.formats.tables.table import Column, Lines, Row, Table
from glossax.text.formats.words import word_columns

TEXT_NAMES = ("text", "content", "raw_content", "body", "sentence")

_DOCUMENT = re.compile(r'<doc( \w+="[^"]*")+>')
_ATTRIBUTE = re.compile(r'(\w+)="([^"]*)"')
_TAGGED_LINE = re.compile(r"[ \t,;](O|[BI]-\S+)$")


class Passage(NamedTuple):
    """A line of a text file, or the text in a row of a table."""

    lines: Sequence[str]  # those that are not blank, stripped
    number: int
    ends_document: bool
    fields: Mapping[str, Any] = {}  # whatever else the file says of it


@dataclasses.dataclass(frozen=True)
class RawText(abc.ABC):
    table: Table

    @property
    @abc.abstractmethod
    def description(self) -> str: ...

    @abc.abstractmethod
    def passages(self, blemishes: Blemishes, with_fields: bool = False) -> Iterator[Passage]: ...

    def converted(self, convert: Convert) -> Iterator[Row]:
        """Yields the whole file again, with its text converted."""
        return (Row([convert(row.cells[0])], row.number) for row in self.table.rows())


class Plain(RawText):
    description = "plain text"

    def passages(self, blemishes: Blemishes, with_fields: bool = False) -> Iterator[Passage]:
        for (line,), number in self.table.rows():
            yield Passage([text], number, False) if (text := line.strip()) else Passage((), number, True)


class WikiExtractor(RawText):
    description = "WikiExtractor's output"

    def passages(self, blemishes: Blemishes, with_fields: bool = False) -> Iterator[Passage]:
        fields: dict[str, str] = {}
        for (line,), number in self.table.rows():
            if (text := line.strip()).startswith("<doc ") and text.endswith(">"):
                fields = dict(_ATTRIBUTE.findall(text))
            elif text == "</doc>":
                yield Passage((), number, True)
            elif text:
                yield Passage([text], number, False, fields)
                fields = {}


class Treebank(RawText):
    description = "CoNLL-U"

    def passages(self, blemishes: Blemishes, with_fields: bool = False) -> Iterator[Passage]:
        for sentence in conllu.iterate(self.table.path):
            text = " ".join(sentence.words).strip()
            yield Passage([text] if text else (), sentence.line_numbers[0], not text)


@dataclasses.dataclass(frozen=True)
class TaggedWords(RawText):
    layout: word_columns.WordColumns

    @property
    def description(self) -> str:
        return self.layout.description

    def converted(self, convert: Convert) -> Iterator[Row]:
        return self.layout.rows(self.layout.examples(Blemishes()), convert)

    def passages(self, blemishes: Blemishes, with_fields: bool = False) -> Iterator[Passage]:
        for sentence in self.layout.examples(blemishes):
            yield Passage([" ".join(sentence.words)], sentence.line_numbers[0], False)


@dataclasses.dataclass(frozen=True)
class TextColumns(RawText):
    columns: Columns
    texts: Sequence[Column]

    @property
    def description(self) -> str:
        return f"{self.table.name}; {self.columns.describe({'text': self.texts})}"

    def passages(self, blemishes: Blemishes, with_fields: bool = False) -> Iterator[Passage]:
        columns = self.columns
        if isinstance(self.table, Parquet) and not with_fields:
            columns = dataclasses.replace(columns, table=Parquet(self.table.path, list(map(str, self.texts))))
        others = [column for column in columns.names if column not in self.texts] if with_fields else []
        for row in columns.rows():
            if not (row.is_empty or columns.is_header(row)):
                lines = [line for column in self.texts for line in self._lines(row, column, blemishes)]
                fields = {columns.title(column): self.table.value(row.get(column)) for column in others}
                yield Passage(lines, row.number, True, fields)

    def converted(self, convert: Convert) -> Iterator[Row]:
        yield from self.columns.top
        for row in self.columns.rows():
            yield row.but({c: convert(row.get(c)) for c in self.texts if isinstance(row.get(c), str)})

    def _lines(self, row: Row, column: Column, blemishes: Blemishes) -> Iterator[str]:
        value, name = self.table.value(row.get(column)), self.columns.title(column)
        if not self.table.has_keys:
            value = self._whole(row, column, cells.as_string(value))
        elif value is None and column in row.cells:
            value = ""
        if not isinstance(value, str):
            cells.checked_text(value, name, self.table.place(row))
        for line in blemishes.without_surrogates(value, self.table.place(row)).split("\n"):
            if len(line) > limits.LINE_BYTES:
                raise limits.too_long_line(self.table.place(row))
            if line.strip():
                yield line.strip()

    def _whole(self, row: Row, column: Column, text: str) -> str:
        """Returns the text of a row that may have too many cells. A tab in the last column is part of its text."""
        width = len(self.columns.names)
        if row.width <= width:
            return text
        if column == width - 1 and isinstance(self.table, Delimited) and self.table.dialect == delimited.TABS:
            return "\t".join(row.cells[width - 1 :])
        raise UserError(f"{self.table.place(row)}: expected {width} columns, found {row.width}")


def open_text(path: File, columns: Sequence[str] = ()) -> RawText:
    """Returns the file as raw text. `columns` are those with the text, if the user has named them."""
    file = open_file(path)
    if file.is_empty:
        return Empty(Lines(path))
    for recognize in _FORMATS:
        if found := recognize(file, columns):
            return found
    assert file.lines
    return Plain(file.lines)


class Empty(RawText):
    description = "an empty file"

    def passages(self, blemishes: Blemishes, with_fields: bool = False) -> Iterator[Passage]:
        return iter(())

    def converted(self, convert: Convert) -> Iterator[Row]:
        return iter(())


def text_column(columns: Columns, given: Sequence[str], known: Sequence[str] = ()) -> Column | None:
    """Returns the column that the user named, or one with a usual name, or else the only one with text."""
    if given:
        return columns.first_given(given)
    if (named := columns.first_named([*known, *TEXT_NAMES])) is not None:
        return named
    strings = [c for c in columns.names if all(isinstance(row.get(c), str | None) for row in columns.sample)]
    strings = [column for column in strings if any(columns.values(column))]
    found = strings if len(strings) == 1 and columns.table.has_keys else list(filter(columns.is_prose, strings))
    return found[0] if len(found) == 1 else None


def _treebank(file: Opened, given: Sequence[str]) -> RawText | None:
    return Treebank(file.lines) if file.lines and conllu.is_conllu(file.path) else None


def _wiki(file: Opened, given: Sequence[str]) -> RawText | None:
    return WikiExtractor(file.lines) if file.lines and _DOCUMENT.match(file.lines.filled[0].strip()) else None


def _tagged(file: Opened, given: Sequence[str]) -> RawText | None:
    lines = file.lines.filled if file.lines and not given else []
    if 2 * sum(bool(_TAGGED_LINE.search(line[-100:].rstrip())) for line in lines) <= len(lines):
        return None
    layout = next(word_columns.recognize(file, Wanted(entities=True, use=Use.SYSTEM)), None)
    return TaggedWords(layout.table, layout) if layout else None


def _table(file: Opened, given: Sequence[str]) -> RawText | None:
    lines = file.lines.filled if file.lines else []
    # Unless its name says so, only tabs make a file a table. A tab that indents a paragraph separates nothing.
    has_tabs = 10 * sum("\t" in line.strip() for line in lines) >= 9 * (len(lines) - 1) > 0
    if not (file.is_table or has_tabs):
        return None
    tables = [one for one in file.tables if not (isinstance(one, Delimited) and one.dialect == delimited.SPACES)]
    if file.lines and file.suffix == ".csv":
        tables.append(Delimited(file.path, delimited.COMMAS, file.lines))  # it may have one column
    unclear = None
    for table in tables:
        columns = find_columns(table, functools.partial(_is_header, given=given))
        if columns is None or not (columns.has_names or _is_regular(columns)):
            continue
        texts = _text_columns(columns, given)
        if not (file.is_table or given or _is_evident(columns, texts)):
            continue
        if texts:
            return TextColumns(table, columns, texts)
        unclear = unclear or columns
    if unclear and (unclear.has_names or len(unclear.names) > 1):
        raise _unclear(unclear, given)
    if file.lines is None:
        raise UserError(f"{file.path}: found no column of text")
    return None


def _is_evident(columns: Columns, texts: Sequence[Column]) -> bool:
    """Whether lines with tabs are records, and not text such as a table of contents. Records have a header or an id."""
    return columns.has_names or (columns.is_id(0) and bool(texts) and texts[0] == len(columns.names) - 1)


def _text_columns(columns: Columns, given: Sequence[str]) -> Sequence[Column]:
    if given:
        return columns.given(given) or ()
    if not columns.has_names and len(columns.names) == 2 and columns.is_id(0):
        return [1]  # as in the Leipzig corpora
    found = text_column(columns, ())
    return () if found is None else [found]


def _is_header(columns: Columns, given: Sequence[str]) -> bool:
    if given and not all(map(is_number, given)):
        return columns.given(given) is not None
    if columns.first_named(TEXT_NAMES) is not None:
        return True
    # Other names: single words, above a column of text.
    names = columns.names.values()
    is_wide = bool(columns.sample) and columns.sample[0].width <= len(names)
    are_names = all(re.fullmatch(r"[^\W\d]\w{0,30}|", name) and not cells.is_unspaced(name[7:]) for name in names)
    return is_wide and are_names and any(map(columns.is_prose, columns.names))


def _is_regular(columns: Columns) -> bool:
    """Whether a file with no header has columns, and is not prose that happens to have commas."""
    table = columns.table
    if not isinstance(table, Delimited) or table.dialect.separator == "\t":
        return True
    is_prose = any(cell.startswith(" ") for row in columns.sample for cell in row.cells[1:])
    return all(row.width <= len(columns.names) for row in columns.sample) and not is_prose


def _unclear(columns: Columns, given: Sequence[str]) -> UserError:
    prose = list(filter(columns.is_prose, columns.names))
    if len(prose) > 1 and not given:
        return Ambiguous(columns.place, "the text", [(columns.preview(c), columns.flag(c)) for c in prose])
    problem = f"has no field {','.join(given)!r}" if given else "has no field called text or content"
    names = ", ".join(map(columns.title, list(columns.names)[:20])) or "none"
    return UserError(f"{columns.place} {problem}; --columns or data.columns can name one of {names}")


_FORMATS: Sequence[Callable[[Opened, Sequence[str]], RawText | None]] = (_treebank, _wiki, _tagged, _table)
