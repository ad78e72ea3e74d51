"""Lists with a few words in each row: dictionaries, pairs that are rated for similarity, and analogies."""

import re
from collections.abc import Iterator
from pathlib import Path

from glossax import limits
from glossax.messages import LimitError, UserError, note_once, plural
from glossax.text.composing import composed
from glossax.text.formats.tables import cells, delimited, opening
from glossax.text.formats.tables.table import Table

_HEADING = re.compile(r"(?i)(source|target|src|tgt|(head)?word|lemma|term|translation|gloss)[\W_]*(word|text)?\d?")
_TRANSLATION = ("target", "tgt", "translation", "gloss")


def read_dictionary(path: Path) -> list[tuple[str, str]]:
    """Returns each row's word and translation. Further columns are ignored."""
    rows = [row for _, row in _rows(path, 2, "a word and its translation")]
    has_header = all(map(_HEADING.fullmatch, rows[0][:2]))
    first = int(has_header and rows[0][0].lower().startswith(_TRANSLATION))
    entries = [(row[first], row[1 - first]) for row in rows[has_header:]]
    if not entries:
        raise UserError(f"{path} has a header, but no entries")
    if all(word.isdecimal() for word, _ in entries[1:]) and len(entries) > 2:
        raise UserError(f"{path}: the first column has numbers; it should have the words, and the second translations")
    return entries


def read_ratings(path: Path) -> tuple[list[list[str]], list[float]]:
    """Returns pairs of words, and the number in the third column."""
    pairs, ratings = [], []
    for index, (place, row) in enumerate(_rows(path, 3, "two words and a number")):
        if (rating := cells.as_number(row[2])) is not None:
            pairs.append(row[:2])
            ratings.append(rating)
        elif index:  # the first row may be a header
            raise UserError(f"{place}: the third column should be a number, not {row[2]!r:.40}")
    if not pairs:
        raise UserError(f"{path}: expected rows of two words and a number")
    return pairs, ratings


def read_analogies(path: Path) -> list[list[str]]:
    return [row[:4] for _, row in _rows(path, 4, "four words")]


def _rows(path: Path, width: int, wanted: str) -> Iterator[tuple[str, list[str]]]:
    """Yields each row's place and cells. A row that starts with `# ` or `: ` is a comment."""
    tables = opening.open_file(path).tables
    table = next((one for one in tables if any(row.width >= width for row in one.start)), None)
    count, short = 0, []
    for place, row in cells_of(table) if table else ():
        if len(row) < width or not all(row[:width]):
            if count:  # a title may stand above the first entry
                short.append(place)
            continue
        if (count := count + 1) > limits.LISTED_WORDS:
            raise LimitError(f"{place}: the limit is {limits.LISTED_WORDS:,} rows; give the most frequent words")
        yield place, row
    if not table or count <= len(short):
        raise UserError(f"{short[0] if short else path}: expected rows of {wanted}, with tabs or commas between")
    skipped = f"; skipped {len(short):,} with an empty cell, first {short[0]}" if short else ""
    note_once(f"{path}: read as {table.name}; {plural(count, 'row')}{skipped}")


def cells_of(table: Table) -> Iterator[tuple[str, list[str]]]:
    """Yields the place and the cells of each row that is neither empty nor a comment."""
    for row in table.rows():
        values = row.cells.values() if isinstance(row.cells, dict) else row.cells
        own = [composed(delimited.from_text(cells.as_string(table.value(cell)).strip())) for cell in values]
        if any(own) and not re.match(r"[#:] ", f"{own[0]} "):
            yield table.place(row), own
