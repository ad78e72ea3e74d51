"""Tables with a sentence in each row, as a list of words and a list of tags. The datasets library has them so."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from glossax import limits
from glossax.messages import UserError
from glossax.text.conllu import BLANK
from glossax.text.formats.blemishes import Blemishes, Fault
from glossax.text.formats.layout import Convert, Origin, Wanted
from glossax.text.formats.tables import cells
from glossax.text.formats.tables.columns import Columns, find_columns
from glossax.text.formats.tables.opening import Opened
from glossax.text.formats.tables.table import Column, Row
from glossax.text.formats.words import iob, layers
from glossax.text.formats.words.layers import Layer, TagReader
from glossax.text.formats.words.tagged import WORD_NAMES, Tagged, TaggedLayout
from glossax.text.formats.words.word_columns import without_blank_words

_NAMES = (*WORD_NAMES, "sentence", "input", "raw")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TokenLists(TaggedLayout):
    columns: Columns
    word: Column
    tag: Column  # where predictions go
    reader: TagReader

    @property
    def description(self) -> str:
        return f"lists in {self.table.name}; {self.columns.describe({'words': [self.word], 'tags': [self.tag]})}"

    def read(self, blemishes: Blemishes) -> Iterator[Tagged | Row]:
        for row in self.columns.rows():
            place = self.table.place(row)
            is_data = not (row.is_empty or self.columns.is_header(row))
            words = read_words(self.columns, row, self.word, blemishes) if is_data else []
            if not any(words):
                yield row
                continue
            try:
                tags = without_blank_words(words, self._tags(row, len(words)), bool(self.reader.scheme))
            except Fault as fault:
                blemishes.skip(str(fault), place)
                tags = [BLANK] * sum(map(bool, words))
            yield Tagged(words=list(filter(None, words)), tags=tags, path=place, origin=self.origin([row], words))

    def header(self, first: Tagged | None) -> Iterable[Row]:
        if first is None:
            return self.columns.top
        added = {self.tag: self.names[-1]} | ({self._confidence: "confidence"} if first.confidences else {})
        return self.columns.header(added)

    def annotated(self, example: Tagged, origin: Origin) -> Iterable[Row]:
        changes: dict[Column, list[Any]] = {self.tag: spread(example.tags, origin.detail, BLANK)}
        if self.reader.scheme:
            changes[self.tag] = _with_blanks_in_spans(changes[self.tag], origin.detail)
        if example.confidences:
            changes[self._confidence] = spread([round(one, 4) for one in example.confidences], origin.detail, 1.0)
        return [origin.rows[0].but({column: self.table.cell(value) for column, value in changes.items()})]

    def converted(self, origin: Origin, convert: Convert) -> Iterable[Row]:
        words = list_in(self.columns, origin.rows[0], self.word) or []
        return [origin.rows[0].but({self.word: self.table.cell([convert(cells.as_string(word)) for word in words])})]

    def fields(self, origin: Origin) -> tuple[dict[str, object], Sequence[dict[str, str]]]:
        others = [column for column in self.columns.names if column != self.word]
        return {self.columns.title(column): origin.rows[0].get(column) for column in others}, ()

    @property
    def _confidence(self) -> Column:
        return self.columns.added("confidence", earlier=int(self.tag not in self.columns.names))

    def _tags(self, row: Row, count: int) -> list[str]:
        values = list_in(self.columns, row, self.tag) if self.has_tags else None
        if not values:
            return [BLANK] * count
        if len(values) != count:
            raise Fault(f"{len(values):,} tags for {count:,} words")
        return self.reader.read([cells.as_string(value).strip() or BLANK for value in values])


def recognize(file: Opened, wanted: Wanted) -> Iterator[TokenLists]:
    for table in file.tables:
        columns = find_columns(table, functools.partial(_has_words, wanted=wanted))
        if columns is None or (word := _word_column(columns, wanted)) is None or not columns.is_list(word):
            continue
        given = columns.given(wanted.columns) or []
        if len(given) > 1:
            layer: Layer | None = _layer(columns, given[1], word)
        else:
            found = [_layer(columns, column, word) for column in columns.names if _may_be_tags(columns, column, word)]
            layer = layers.choose(found, wanted, columns.place)
        if layer is None and wanted.needs_labels:
            continue
        usual = "ner_tags" if wanted.entities else "tags"
        name = layer.name if layer else layers.added_name(list(columns.names.values()), wanted, usual)
        reader = layers.reader_of(layer, wanted, file.path)
        yield TokenLists(
            table=table,
            names=(columns.names[word], name),
            has_tags=layer is not None and (wanted.needs_labels or not layer.is_numbered or bool(reader.class_names)),
            columns=columns,
            word=word,
            tag=layer.key if layer else columns.added(name),
            reader=reader._replace(scheme=reader.scheme or (iob.Scheme.PREFIXED if wanted.entities else None)),
        )


def list_in(columns: Columns, row: Row, column: Column) -> list[Any] | None:
    return cells.as_list(columns.table.value(row.get(column)))


def read_words(columns: Columns, row: Row, column: Column, blemishes: Blemishes) -> list[str]:
    """Returns the list of words in a cell. A blank word is an empty string."""
    place, listed = columns.table.place(row), list_in(columns, row, column)
    if listed is None:
        raise UserError(f"{place}: {columns.title(column)} must be a list of words")
    limits.check_words(len(listed), place)
    words = [" ".join(blemishes.text("" if word is None else word, "a word", place).split()) for word in listed]
    if not all(words):
        blemishes.mend("left out a blank word", place)
    return words


def spread(values: Iterable[Any], words: Sequence[str], filler: Any) -> list[Any]:
    """Returns the values of the words that are not empty, with `filler` for those that are."""
    remaining = iter(values)
    return [next(remaining) if word else filler for word in words]


def _with_blanks_in_spans(tags: list[str], words: Sequence[str]) -> list[str]:
    """Gives a blank word the tag that keeps the entities as they are."""
    following = iob.OUTSIDE
    for index in reversed(range(len(tags))):
        if not words[index]:
            tags[index] = following if following.startswith("I-") else iob.OUTSIDE
        following = tags[index]
    return tags


def _word_column(columns: Columns, wanted: Wanted) -> Column | None:
    if wanted.columns:
        return columns.first_given(wanted.columns)
    named = (column for name in (*wanted.known[:1], *_NAMES) for column in columns.named([name]))
    return next((column for column in named if columns.is_list(column) and not _has_objects(columns, column)), None)


def _has_objects(columns: Columns, column: Column) -> bool:
    """Prodigy's tokens are objects, and go with spans."""
    return any(isinstance(own[0], dict) for row in columns.sample if (own := list_in(columns, row, column)))


def _has_words(columns: Columns, wanted: Wanted) -> bool:
    return not columns.is_list(0) and _word_column(columns, wanted) is not None


def _may_be_tags(columns: Columns, column: Column, word: Column) -> bool:
    """Whether the column's lists are as long as those of the words, and hold no lists or objects."""
    if column == word or columns.names[column] == "confidence":
        return False
    pairs = [(own, list_in(columns, row, word)) for row in columns.sample if (own := list_in(columns, row, column))]
    fitting = sum(len(own) == len(words or ()) and not isinstance(own[0], list | dict) for own, words in pairs)
    is_flat = not any(isinstance(own[0], list | dict) for own, _ in pairs)
    is_named = layers.is_tag_name(columns.names[column]) and columns.is_list(column) and is_flat
    return 2 * fitting > len(pairs) or is_named


def _layer(columns: Columns, column: Column, word: Column) -> Layer:
    values = [cells.as_string(one).strip() for row in columns.sample for one in list_in(columns, row, column) or ()]
    name, title = columns.names[column], columns.title(column)
    return Layer(column, name, title, values, columns.flag(word, column), columns.table.class_names(column))
