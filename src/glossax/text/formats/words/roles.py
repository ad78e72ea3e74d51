"""Finds the roles of the columns, in a table that has a word in each row."""

import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from glossax.messages import UserError
from glossax.text.formats.layout import Ambiguous, Wanted
from glossax.text.formats.tables import cells, delimited
from glossax.text.formats.tables.columns import Columns, find_columns, is_number
from glossax.text.formats.tables.delimited import Delimited
from glossax.text.formats.tables.opening import Opened
from glossax.text.formats.tables.table import Column, Row, Table
from glossax.text.formats.words import iob, layers
from glossax.text.formats.words.iob import Scheme
from glossax.text.formats.words.layers import Layer
from glossax.text.formats.words.tagged import WORD_NAMES

_SENTENCE_NAMES = ("sentence", "sent", "sentenceid", "sentid", "sentenceidx", "sentenceno", "sentencenumber", "sid")
_DOCUMENT_NAMES = ("document", "doc", "documentid", "docid")
_MOST_COLUMNS = 40  # that may be tags

_ENDS_SENTENCE = regex.compile(r"\p{Sentence_Terminal}\p{P}*$")


class Roles(NamedTuple):
    word: Column
    layer: Layer | None  # with the tags
    is_spaced: bool  # whether spaces separate the columns
    breaks: Sequence[Column] = ()  # these show where sentences start, if blank lines do not
    counter: Column | None = None  # numbers the words of each sentence
    first_number: str = ""


def find(file: Opened, wanted: Wanted) -> Iterator[tuple[Columns, Roles]]:
    """Yields the columns and their roles, for each reading of the file that has a word in each row."""
    if len(wanted.columns) > 2 or (len(wanted.columns) == 1 and wanted.needs_labels):
        raise UserError(f"give two columns, that of the words and that of the tags, not {','.join(wanted.columns)}")
    tables = list(file.tables)
    if file.lines and not wanted.needs_labels:
        tables.append(Delimited(file.path, delimited.TABS, file.lines))  # it may have words alone
    for table in tables:
        columns = find_columns(table, functools.partial(_is_header, wanted=wanted), _is_data)
        if columns and columns.sample and (roles := _roles(columns, wanted)):
            yield columns, _with_breaks(columns, roles)


def is_document_start(row: Row) -> bool:
    first = row.get(0)
    return isinstance(first, str) and first[:10].upper() == "-DOCSTART-"


def has_gaps(table: Table) -> bool:
    """Whether blank lines separate the first rows."""
    runs = [is_empty for is_empty, _ in itertools.groupby(row.is_empty for row in table.start)]
    return runs.count(False) > 1


def _is_data(row: Row) -> bool:
    return not (is_document_start(row) or cells.as_string(row.get(0)).startswith("#"))


def _is_spaced(table: Table) -> bool:
    return isinstance(table, Delimited) and table.dialect == delimited.SPACES


def _is_header(columns: Columns, wanted: Wanted) -> bool:
    names = list(columns.names.values())
    if wanted.columns and not all(map(is_number, wanted.columns)):
        return columns.given(wanted.columns) is not None
    if not columns.sample or any(map(iob.is_tag, names)):
        return False
    if columns.named([*wanted.known[:1], *WORD_NAMES]):
        # "word" may also be the first word of the data, or one of a line of running text.
        has_tag_name = any(map(layers.is_tag_name, names)) or bool(columns.named(wanted.known[1:]))
        if _is_spaced(columns.table):
            return has_tag_name and len(names) == columns.sample[0].width
        return has_tag_name or not any(name in columns.values(column) for column, name in columns.names.items())
    # Names in another language: the last column has tags in capitals, apart from its first row.
    below = columns.values(len(names) - 1)
    is_tagged = len(names) == columns.sample[0].width > 1 and all(x == x.upper() for x in below) and any(below)
    is_name = names[-1] != names[-1].upper() and names[-1].upper() not in below
    return is_tagged and is_name and len(columns.top) < 4 and not _is_spaced(columns.table)


def _roles(columns: Columns, wanted: Wanted) -> Roles | None:
    is_spaced = _is_spaced(columns.table)
    if wanted.columns:
        if (given := columns.given(wanted.columns)) is None or columns.is_list(given[0]):
            return None
        if len(given) == 1:
            return None if columns.is_prose(given[0]) else Roles(given[0], None, is_spaced)
        return Roles(given[0], _layer(columns, given[1], given[0]), is_spaced)
    if is_spaced and not _is_regular(columns):
        return None

    word = _word_column(columns, wanted)
    if word is None or columns.is_prose(word) or columns.is_list(word):
        return None
    layer = layers.choose(_layers(columns, word, wanted), wanted, columns.place)
    if layer is None and (wanted.needs_labels or not _has_a_word_a_row(columns, word)):
        return None
    if is_spaced and not wanted.needs_labels and not _has_a_word_a_row(columns, word):
        return None
    return Roles(word, layer, is_spaced)


def _is_regular(columns: Columns) -> bool:
    """Whether lines have the same number of words, as columns do and running text does not."""
    return 2 * sum(row.width == len(columns.names) for row in columns.sample) > len(columns.sample)


def _word_column(columns: Columns, wanted: Wanted) -> Column | None:
    """Returns the column that is named as the words, or else the first that is neither ids nor tags."""
    if (named := columns.first_named([*wanted.known[:1], *WORD_NAMES])) is not None or columns.table.has_keys:
        return named
    left = [column for column in list(columns.names)[:_MOST_COLUMNS] if any(columns.values(column))]
    for is_other in (_has_tags, Columns.is_id, _repeats):
        left = [column for column in left if not is_other(columns, column)] or left[:1]
    if not left or (len(columns.names) > 1 and _has_tags(columns, left[0]) and len(columns.sample) > 1):
        return None
    if len(columns.names) > 1 and len(columns.sample) > 2 and all(map(str.isdecimal, columns.values(left[0]))):
        return None  # only ids are left
    counts = {column: len(set(columns.values(column))) for column in left}
    richer = [column for column in left if counts[column] > 3 * counts[left[0]] and not columns.is_prose(column)]
    if richer and len(columns.sample) >= 30:
        last = list(columns.names)[-1]
        readings = [(columns.preview(c), columns.flag(c, left[0] if c == last else last)) for c in (left[0], *richer)]
        raise Ambiguous(columns.place, "the words", readings)
    return left[0]


def _has_tags(columns: Columns, column: Column) -> bool:
    values = columns.values(column)
    scheme = iob.scheme_of(values)
    if scheme == Scheme.TYPES and any(value != value.upper() for value in values):
        return False  # "O" is also a word
    return scheme == Scheme.PREFIXED or (scheme is not None and values.count(iob.OUTSIDE) > 1)


def _repeats(columns: Columns, column: Column) -> bool:
    """Whether most rows leave the column empty or repeat the row above, as with a sentence's id."""
    values = columns.values(column)
    return len(values) > 2 and 2 * sum(b in ("", a) for a, b in itertools.pairwise(values)) >= len(values)


def _layers(columns: Columns, word: Column, wanted: Wanted) -> list[Layer]:
    order = list(columns.names)[:_MOST_COLUMNS]
    structure = columns.named([*_SENTENCE_NAMES, *_DOCUMENT_NAMES, "confidence"])
    others = [c for c in order if c != word and c not in structure and not columns.is_prose(c)]
    others = [c for c in others if columns.has_names or any(columns.values(c))]
    named = [c for c in others if layers.is_tag_name(columns.names[c]) or c in columns.named(wanted.known[1:])]
    # Tags may be numbers, but those come after the words, where ids come before them.
    filled = [c for c in others if c in named or not columns.is_id(c) or _has_tags(columns, c)]
    chosen = filled or [c for c in others if word in order and order.index(c) > order.index(word)]
    return [_layer(columns, column, word) for column in chosen]


def _layer(columns: Columns, column: Column, word: Column) -> Layer:
    name, title, values = columns.names[column], columns.title(column), columns.values(column)
    return Layer(column, name, title, values, columns.flag(word, column), columns.table.class_names(column))


def _has_a_word_a_row(columns: Columns, word: Column) -> bool:
    """Tells words from short sentences, in a file to annotate."""
    words, others = columns.values(word), [column for column in columns.names if column != word]
    if _is_spaced(columns.table):
        if any(iob.scheme_of(columns.values(c)) == Scheme.PREFIXED for c in others if c != 0):
            return len(columns.sample) > 1 or len(others) == 1
        tags = [c for c in others if all(x == x.upper() for x in columns.values(c)) and len(set(columns.values(c))) > 1]
        return bool(tags) and has_gaps(columns.table) and all(row.width == len(others) + 1 for row in columns.sample)
    if any(columns.is_prose(column) for column in others) and not columns.has_names:
        return False  # an id, and then a text
    if _end_sentences(words) or rows_are_sentences(columns):
        return False
    if others:
        return columns.names[word].casefold() != "text" or not any(" " in one for one in words)
    ends_with_mark = len(words) > 2 and bool(_ENDS_SENTENCE.fullmatch(words[-1]))
    return 10 * sum(" " in one for one in words) <= len(words) and (has_gaps(columns.table) or ends_with_mark)


def rows_are_sentences(columns: Columns) -> bool:
    """Whether what looks like a table is short sentences, cut at their commas, as in `Yes, sir.`"""
    table = columns.table
    if columns.has_names or not isinstance(table, Delimited) or table.dialect.separator not in ",; ":
        return False
    return _end_sentences([columns.text(row, row.width - 1) for row in columns.sample])


def _end_sentences(values: Sequence[str]) -> bool:
    return 2 * sum(len(one) > 3 and bool(_ENDS_SENTENCE.search(one)) for one in values) > len(values)


def _with_breaks(columns: Columns, roles: Roles) -> Roles:
    """Adds the columns that mark sentences: by their names, or else by their values if no blank lines do."""
    tag = roles.layer.key if roles.layer else None
    free = [column for column in list(columns.names)[:_MOST_COLUMNS] if column not in (roles.word, tag)]
    counter = next((column for column in free if _counts_words(columns.values(column))), None)
    if counter is not None:
        roles = roles._replace(counter=counter, first_number=columns.values(counter)[0])
    if named := [c for c in columns.named(_SENTENCE_NAMES) if c in free and any(columns.values(c))]:
        return roles._replace(breaks=[*named[:1], *(c for c in columns.named(_DOCUMENT_NAMES) if c in free)])
    data = (row for row in columns.table.start if row.number >= columns.sample[0].number)
    if any(a.is_empty and not b.is_empty for a, b in itertools.pairwise(data)):
        return roles
    if counter is not None and columns.values(counter).count(roles.first_number) > 1:
        return roles._replace(breaks=[counter])
    before = free if columns.has_names else [c for c in free if int(c) < int(roles.word)]
    ids = [c for c in before if _repeats(columns, c) and columns.is_id(c) and _never_returns(columns.values(c))]
    return roles._replace(breaks=[c for c in ids if len(set(columns.values(c)) - {""}) > 1])


def _counts_words(values: Sequence[str]) -> bool:
    """Whether the values count up by one, and start again from 0 or 1."""
    numbers = [value for value in values if not re.fullmatch(r"[0-9]+-[0-9]+", value)]
    if len(numbers) < 2 or numbers[0] not in ("0", "1") or not all(x.isdecimal() and len(x) < 9 for x in numbers):
        return False
    steps = [int(b) - int(a) == 1 for a, b in itertools.pairwise(numbers) if b != numbers[0]]
    return bool(steps) and all(steps) and 2 * numbers.count(numbers[0]) <= len(numbers) + 1


def _never_returns(values: Sequence[str]) -> bool:
    runs = [value for value, _ in itertools.groupby(filter(None, values))]
    return len(runs) == len(set(runs))
