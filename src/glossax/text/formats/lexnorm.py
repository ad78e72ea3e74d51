"""Reads and writes lexical normalisation data: social media posts, with a normal form for each word.

A row holds a word and its normal form, as in MultiLexNorm, or lists of both, as in LexNorm2015 and on the hub.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence

from glossax import limits
from glossax.messages import UserError
from glossax.text import conllu
from glossax.text.composing import composed
from glossax.text.conllu import Sentence
from glossax.text.formats import raw_text
from glossax.text.formats.blemishes import Blemishes
from glossax.text.formats.layout import Convert, Layout, Origin, Wanted
from glossax.text.formats.tables import cells, delimited
from glossax.text.formats.tables.columns import Columns, find_columns
from glossax.text.formats.tables.delimited import Delimited
from glossax.text.formats.tables.opening import Opened
from glossax.text.formats.tables.table import Column, Row, Table
from glossax.text.formats.words import roles, token_lists

WORD_NAMES = ("input", "raw", "word", "words", "token", "tokens", "original", "source", "noisy")
TARGET_NAMES = (
    "output",
    "norm",
    "normal",
    "normalized",
    "normalised",
    "normalization",
    "normalisation",
    "target",
    "gold",
)
_LEXNORM_2015 = ("input", "output")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Post:
    words: Sequence[str]
    # The normal form of each word. One with spaces splits the word, an empty one joins the word to the one before, and
    # None means that the word is not annotated.
    targets: Sequence[str | None]
    path: str
    line_numbers: Sequence[int] = ()
    is_lowered: bool = False  # whether all targets are in lower case, as in LexNorm2015
    origin: Origin | None = None
    confidences: Sequence[float] = ()

    @classmethod
    def from_words(cls, words: Sequence[str], path: str, line_numbers: Sequence[int]) -> "Post":
        return cls(words=words, targets=[None] * len(words), path=path, line_numbers=line_numbers)

    @classmethod
    def from_sentence(cls, sentence: Sentence) -> "Post":
        return cls.from_words(sentence.words, sentence.path, sentence.line_numbers)

    @property
    def sources(self) -> Sequence[str]:
        """The words, in the form that is compared with `targets`."""
        return [word.lower() for word in self.words] if self.is_lowered else self.words

    def composed_pairs(self) -> list[tuple[str, str | None]]:
        """Returns each source and its target in NFC, the form in which they are looked up and compared."""
        pairs = zip(self.sources, self.targets, strict=True)
        return [(composed(source), None if target is None else composed(target)) for source, target in pairs]

    def place(self, word: int = 0) -> str:
        return f"{self.path}:{self.line_numbers[word]}" if self.line_numbers else self.path

    def as_text(self) -> str:
        """Returns the post in MultiLexNorm's format, with any confidences in a third column."""
        extras = [f"\t{confidence:.4f}" for confidence in self.confidences] or [""] * len(self.words)
        rows = zip(self.words, self.targets, extras, strict=True)
        return "".join(f"{word}\n" if to is None else f"{word}\t{to}{extra}\n" for word, to, extra in rows) + "\n"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class _InColumns(Layout[Post]):
    columns: Columns
    word: Column
    target: Column

    def header(self, first: Post | None) -> Iterable[Row]:
        if first is None:
            return self.columns.top
        added = {self.target: "norm"} | ({self.confidence: "confidence"} if first.confidences else {})
        return self.columns.header(added)

    @property
    def confidence(self) -> Column:
        return self.columns.added("confidence", earlier=int(self.target not in self.columns.names))

    @property
    def used(self) -> str:
        return self.columns.describe({"words": [self.word], "normal forms": [self.target]})


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class PostLists(_InColumns):
    splits_text: Wanted | None = None  # for a column of running text, how to split it

    @property
    def description(self) -> str:
        return f"lists in {self.table.name}; {self.used}"

    def read(self, blemishes: Blemishes) -> Iterator[Post | Row]:
        is_lowered = self.word == _LEXNORM_2015[0] and self.target == _LEXNORM_2015[1]
        for row in self.columns.rows():
            place = self.table.place(row)
            words = [] if row.is_empty else self._words(row, blemishes)
            if not any(words):
                yield row
                continue
            given = token_lists.list_in(self.columns, row, self.target) or [None] * len(words)
            if len(given) != len(words):
                blemishes.skip(f"{len(given):,} normal forms for {len(words):,} words", place)
                given = [None] * len(words)
            texts = (None if one is None else _tidy(blemishes.text(one, "a word", place)) for one in given)
            targets = [one.lower() if one and is_lowered else one for one in itertools.compress(texts, words)]
            origin = self.origin([row], words)
            yield Post(
                words=list(filter(None, words)), targets=targets, path=place, is_lowered=is_lowered, origin=origin
            )

    def annotated(self, example: Post, origin: Origin) -> Iterable[Row]:
        changes: dict[Column, object] = {"tokens": list(example.words)} if self.splits_text else {}
        changes[self.target] = token_lists.spread(example.targets, origin.detail, "")
        if example.confidences:
            rounded = [round(confidence, 4) for confidence in example.confidences]
            changes[self.confidence] = token_lists.spread(rounded, origin.detail, 1.0)
        return [origin.rows[0].but({column: self.table.cell(value) for column, value in changes.items()})]

    def converted(self, origin: Origin, convert: Convert) -> Iterable[Row]:
        (row,) = origin.rows
        for column in (self.word, self.target):
            if listed := token_lists.list_in(self.columns, row, column):
                row = row.but({column: self.table.cell([convert(x) if isinstance(x, str) else x for x in listed])})
        return [row]

    def _words(self, row: Row, blemishes: Blemishes) -> list[str]:
        if self.splits_text is None:
            return token_lists.read_words(self.columns, row, self.word, blemishes)
        text, splitter = (
            blemishes.text(row.get(self.word), str(self.word), self.table.place(row)),
            self.splits_text.splitter,
        )
        words = text.split() if splitter is None else [token.form for token in splitter.tokens(text)]
        limits.check_words(len(words), self.table.place(row))
        return words


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class PostColumns(_InColumns):
    @property
    def description(self) -> str:
        return f"{self.table.name}; {self.used}"

    def read(self, blemishes: Blemishes) -> Iterator[Post | Row]:
        for is_empty, group in itertools.groupby(self.columns.rows(), key=lambda row: row.is_empty):
            if is_empty:
                yield from group
                continue
            block = list(itertools.islice(group, limits.WORDS + 1))
            limits.check_words(len(block), self.table.place(block[0]))
            rows = [row for row in block if self._has_word(row, blemishes)]
            if not rows:
                yield from block
                continue
            yield Post(
                words=[self.columns.text(row, self.word) for row in rows],
                targets=[None if row.get(self.target) is None else self._target(row) for row in rows],
                path=str(self.table.path),
                line_numbers=[row.number for row in rows],
                origin=self.origin(block),
            )

    def annotated(self, example: Post, origin: Origin) -> Iterable[Row]:
        places = {number: index for index, number in enumerate(example.line_numbers)}
        for row in origin.rows:
            index = places.get(row.number)
            if index is not None and (target := example.targets[index]) is not None:
                row = row.but({self.target: self.table.cell(target)})
                if example.confidences:
                    row = row.but({self.confidence: self.table.cell(round(example.confidences[index], 4))})
            yield row
        if not origin.after:
            yield Row([])

    def converted(self, origin: Origin, convert: Convert) -> Iterable[Row]:
        for row in origin.rows:
            yield row.but({c: convert(row.get(c)) for c in (self.word, self.target) if isinstance(row.get(c), str)})

    def _target(self, row: Row) -> str:
        return _tidy(self.columns.text(row, self.target))

    def _has_word(self, row: Row, blemishes: Blemishes) -> bool:
        extra = row.cells[2 : row.width]
        if not self.columns.top and (len(extra) > 1 or (extra and cells.as_number(str(extra[0])) is None)):
            # A number is a confidence.
            raise UserError(f"{self.table.place(row)}: expected a word and its normal form, found {row.width} columns")
        if not self.columns.text(row, self.word):
            blemishes.mend("left out a blank word", self.table.place(row))
            return False
        return not self.columns.is_header(row)


def recognize(file: Opened, wanted: Wanted) -> Iterator[Layout[Post]]:
    if file.lines and conllu.is_conllu(file.path):
        return
    for table in _tables(file):
        columns = find_columns(table, functools.partial(_is_header, wanted=wanted))
        if columns is None or not columns.sample:
            continue
        if wanted.columns:
            word, target = columns.first_given(wanted.columns), columns.first_given(wanted.columns[1:])
        elif columns.has_names:
            word, target = columns.first_named(WORD_NAMES), columns.first_named(TARGET_NAMES)
        else:
            columns = dataclasses.replace(columns, names={0: "", 1: ""})
            word, target = 0, 1
        if word is None or (target is None and wanted.needs_labels):
            word = None if wanted.needs_labels else raw_text.text_column(columns, ())
        if word is None:
            continue
        if target is None:
            target = columns.added(_LEXNORM_2015[1] if word == _LEXNORM_2015[0] else "norm")
        if columns.is_list(word):
            yield PostLists(table=table, columns=columns, word=word, target=target)
        elif table.has_keys and not wanted.needs_labels:
            yield PostLists(table=table, columns=columns, word=word, target=target, splits_text=wanted)
        elif not table.has_keys and wanted.splitter is None and _has_a_word_a_row(file, columns, word, wanted):
            yield PostColumns(table=table, columns=columns, word=word, target=target)


def _tables(file: Opened) -> Iterator[Table]:
    """Posts are full of commas, so only a header or the file's name makes those a separator."""
    for table in file.tables:
        is_tabs = isinstance(table, Delimited) and table.dialect.separator == "\t"
        if file.is_table or is_tabs or any(_names_both(row) for row in table.start[:10]):
            yield table
    if file.lines:
        yield Delimited(file.path, delimited.TABS, file.lines)  # few of its words, or none, may be annotated


def _names_both(row: Row) -> bool:
    names = [cells.as_string(cell).strip().lower() for cell in row.cells]
    return row.width == 2 and names[0] in WORD_NAMES and names[1] in TARGET_NAMES


def _is_header(columns: Columns, wanted: Wanted) -> bool:
    if wanted.columns and not all(map(str.isdecimal, wanted.columns)):
        return columns.given(wanted.columns) is not None
    word = columns.first_named(WORD_NAMES)
    return word is not None and (columns.first_named(TARGET_NAMES) is not None or columns.is_list(word))


def _has_a_word_a_row(file: Opened, columns: Columns, word: Column, wanted: Wanted) -> bool:
    if file.suffix == ".norm" or columns.top or wanted.needs_labels:
        return True
    words = columns.values(word)
    if any(map(columns.is_prose, columns.names)) or roles.rows_are_sentences(columns):
        return False
    has_targets = 2 * sum(len(row.cells) > 1 for row in columns.sample) > len(words)
    return has_targets or (roles.has_gaps(columns.table) and all(" " not in one for one in words))


def _tidy(target: str) -> str:
    return " ".join(filter(None, target.split(" ")))
