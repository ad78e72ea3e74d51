"""Tables with a word in each row: CoNLL 2003, WikiANN, MasakhaNER, Universal NER, spreadsheets and their like."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from glossax import limits
from glossax.messages import UserError
from glossax.text.conllu import BLANK
from glossax.text.formats.blemishes import Blemishes, Fault
from glossax.text.formats.layout import Convert, Origin, Wanted
from glossax.text.formats.tables import cells
from glossax.text.formats.tables.columns import Columns
from glossax.text.formats.tables.opening import Opened
from glossax.text.formats.tables.table import Column, Row
from glossax.text.formats.words import iob, layers, roles
from glossax.text.formats.words.layers import TagReader
from glossax.text.formats.words.roles import Roles
from glossax.text.formats.words.tagged import Tagged, TaggedLayout

_LANGUAGE = re.compile(r"(?:[a-z]{2,3}(?:-[a-z]+)*|simple):(?=.)")  # WikiANN writes `en:word`
_RANGE = re.compile(r"[0-9]+-[0-9]+")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class WordColumns(TaggedLayout):
    columns: Columns
    roles: Roles
    tag: Column  # where predictions go
    reader: TagReader
    needs_tags: bool
    has_language: bool

    @property
    def description(self) -> str:
        used = {"words": [self.roles.word], "tags": [self.tag], "sentences": self.roles.breaks}
        name = self.table.name if len(self.columns.names) > 1 else "a word on each line"
        return f"{name}; {self.columns.describe(used)}"

    def read(self, blemishes: Blemishes) -> Iterator[Tagged | Row]:
        block: list[Row] = []  # comments, and then the rows of a sentence
        first: Row | None = None
        keys: dict[Column, str] = {}
        for row in self.columns.rows():
            is_gap = row.is_empty or roles.is_document_start(row) or self.columns.is_header(row)
            is_word = not (is_gap or self._is_comment(row))
            ends = self._starts_sentence(row, keys) if is_word else is_gap and not self.roles.breaks
            if ends and first:
                yield from self._sentence(block, blemishes)
                block, first = [], None
            if is_gap and not block:
                yield row
                continue
            block.append(row)
            first = first or (row if is_word else None)
            if len(block) > limits.WORDS:
                limits.check_words(len(block), self.table.place(block[0]))
        yield from self._sentence(block, blemishes)

    def header(self, first: Tagged | None) -> Iterable[Row]:
        if first is None:
            return self.columns.top
        added = {self.tag: self.names[-1]} | ({self._confidence: "confidence"} if first.confidences else {})
        return self.columns.header(added)

    def annotated(self, example: Tagged, origin: Origin) -> Iterable[Row]:
        rows = list(origin.rows)
        places, blanks = origin.detail
        for index, (place, tag) in enumerate(zip(places, example.tags, strict=True)):
            changes = {self.tag: self.table.cell(tag)}
            if example.confidences:
                changes[self._confidence] = self.table.cell(round(example.confidences[index], 4))
            rows[place] = rows[place].but(changes, BLANK)
        for place in () if self.has_tags else blanks:
            rows[place] = rows[place].but({self.tag: BLANK}, BLANK)
        if not (self.roles.breaks or origin.after or self.table.has_keys):
            rows.append(Row([]))
        return rows

    def converted(self, origin: Origin, convert: Convert) -> Iterable[Row]:
        rows = list(origin.rows)
        for place in origin.detail[0]:
            cell, word = cells.as_string(rows[place].get(self.roles.word)), self._word(rows[place])
            start, _, end = cell.rpartition(word) if word in cell else ("", "", "")
            rows[place] = rows[place].but({self.roles.word: start + convert(word) + end})
        return rows

    def fields(self, origin: Origin) -> tuple[dict[str, object], Sequence[dict[str, str]]]:
        others = {column: self.columns.title(column) for column in self.columns.names if column != self.roles.word}
        rows = (origin.rows[place] for place in origin.detail[0])
        return {}, [{name: self.columns.text(row, column) for column, name in others.items()} for row in rows]

    @property
    def _confidence(self) -> Column:
        return self.columns.added("confidence", earlier=int(self.tag not in self.columns.names))

    def _word(self, row: Row) -> str:
        word = self.columns.text(row, self.roles.word)
        return word[match.end() :] if self.has_language and (match := _LANGUAGE.match(word)) else word

    def _is_comment(self, row: Row) -> bool:
        """`# text = ...` is a comment, but `#` and `#tide` are words."""
        first, width = cells.as_string(row.get(0)).strip(" "), len(self.columns.names)
        if not first.startswith("#"):
            return False
        tag = self.columns.text(row, self.tag)
        is_tag = bool(tag) and (not self.reader.scheme or self.reader.scheme.prefixed(tag) is not None)
        if self.has_tags and is_tag and row.width == width:
            return False
        is_long = first == "#" and row.width > width
        return self.roles.word != 0 or first.startswith("# ") or is_long or "=" in first

    def _starts_sentence(self, row: Row, keys: dict[Column, str]) -> bool:
        """Whether a column of `breaks` starts a sentence here. `keys` holds their last values, and is updated."""
        starts = False
        for column in self.roles.breaks:
            if value := self.columns.text(row, column):
                last = keys.get(column)
                starts |= value == self.roles.first_number if column == self.roles.counter else value != last
                keys[column] = value
        return starts

    def _sentence(self, block: Sequence[Row], blemishes: Blemishes) -> Iterator[Tagged | Row]:
        places, blanks, words, values = [], [], [], []
        for index, row in enumerate(block):
            if row.is_empty or roles.is_document_start(row) or self.columns.is_header(row) or self._is_comment(row):
                continue
            if self.roles.counter is not None and _RANGE.fullmatch(self.columns.text(row, self.roles.counter)):
                continue  # a multiword token, whose words follow
            place = self.table.place(row)
            word, value = self._cells(row, place)
            if not word:
                blemishes.mend("left out a blank word", place)
                blanks.append(index)
            else:
                places.append(index)
            words.append(blemishes.text(word, "a word", place))
            values.append(value)
        if not places:
            yield from block
            return
        try:
            tags = without_blank_words(words, self.reader.read(values), bool(self.reader.scheme))
        except Fault as fault:
            blemishes.skip(str(fault), self._place_of_fault(block, places))
            tags = [BLANK] * len(places)
        yield Tagged(
            words=list(filter(None, words)),
            tags=tags,
            path=str(self.table.path),
            line_numbers=[block[index].number for index in places],
            origin=self.origin(block, (places, blanks)),
        )

    def _cells(self, row: Row, place: str) -> tuple[str, str]:
        """Returns a row's word and tag."""
        word, tag = self._word(row), self.columns.text(row, self.tag) if self.has_tags else BLANK
        width = len(self.columns.names)
        if self.roles.is_spaced and row.width > width:
            raise UserError(
                f"{place}: {row.width} columns where other lines have {width}; "
                "if words hold spaces, put tabs between the columns"
            )
        if self.roles.is_spaced and (row.width, width) == (1, 2) and self.needs_tags and word == iob.OUTSIDE:
            return "", word  # the word is itself a space
        if self.needs_tags and word and not tag and not self.table.has_keys:
            raise UserError(f"{place}: a word without a tag; write {BLANK} for one that is not annotated")
        return word, tag or BLANK

    def _place_of_fault(self, block: Sequence[Row], places: Sequence[int]) -> str:
        for row in (block[index] for index in places):
            try:
                self.reader.read([self.columns.text(row, self.tag) or BLANK])
            except Fault:
                return self.table.place(row)
        return self.table.place(block[places[0]])


def recognize(file: Opened, wanted: Wanted) -> Iterator[WordColumns]:
    for columns, found in roles.find(file, wanted):
        layer, names = found.layer, list(columns.names.values())
        name = layer.name if layer else layers.added_name(names, wanted, "ner" if wanted.entities else "tag")
        words = columns.values(found.word)
        yield WordColumns(
            table=columns.table,
            names=(columns.names[found.word], name if columns.has_names else ""),
            has_tags=layer is not None,
            columns=columns,
            roles=found,
            tag=layer.key if layer else columns.added(name),
            reader=layers.reader_of(layer, wanted, file.path),
            needs_tags=wanted.needs_labels,
            has_language=any(words) and all(map(_LANGUAGE.match, filter(None, words))),
        )


def without_blank_words(words: Sequence[Any], tags: Sequence[str], are_entities: bool) -> list[str]:
    """Returns the tags of the words that are not empty. An entity that began at an empty one begins at the next."""
    kept, begins = [], False
    for word, tag in zip(words, tags, strict=True):
        if word:
            kept.append(f"B{tag[1:]}" if begins and tag.startswith("I-") else tag)
        begins = are_entities and not word and (begins or tag.startswith("B-"))
    return kept
