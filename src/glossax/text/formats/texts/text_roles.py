"""Finds which columns of a table are the texts, and which is the label."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from glossax.messages import UserError
from glossax.text.composing import composed, folded
from glossax.text.formats.layout import Ambiguous, Use, Wanted
from glossax.text.formats.tables import cells, delimited
from glossax.text.formats.tables.columns import Columns, find_columns, fold, is_number
from glossax.text.formats.tables.delimited import Delimited
from glossax.text.formats.tables.opening import Opened
from glossax.text.formats.tables.table import Column, Table
from glossax.text.formats.texts.labelled import tidy

_PAIRS = (
    *(("premise", "hypothesis"), ("premise", "hypo"), ("sentence1", "sentence2"), ("sentence_a", "sentence_b")),
    *(("text1", "text2"), ("text_a", "text_b"), ("text", "text_b"), ("text", "text_pair")),
    *(("question1", "question2"), ("question", "sentence")),
)
_SINGLES = ("text", "sentence", "review", "tweet", "utterance", "document", "content", "comment")

_PREDICTED = "predicted_label"  # the name of an added column, if another could be taken for the label
# The first group that a table has a name of is used. Two names of one group are ambiguous.
_LABELS = (
    ("gold_label",),
    ("label", "labels"),
    ("entailment_judgment", "entailment_label", "class", "category", "sentiment", "intent", "topic", "target"),
    ("score", "relatedness_score", "similarity_score", "rating"),
)

_NAME = re.compile(r"(?:[^\W\d][\w.-]{0,30})?")
_NAME_BESIDE_LABEL = re.compile(rf"{_NAME.pattern}(?: [\w.#-]{{1,30}})?")  # as in `Review body`
_LANGUAGE_SUFFIX = re.compile(r"(.+)_[a-z]{2,3}", re.IGNORECASE)  # as in XNLI's `sentence1_sw`

_HINT = "name the columns, texts first and label last, by name or number: data.columns=A,B in a run, or --columns=A,B"


class Roles(NamedTuple):
    columns: Columns
    texts: Sequence[Column]
    label: Column | None


def find(file: Opened, wanted: Wanted) -> Iterator[Roles]:
    """Yields the roles in each reading of the file as a table. Raises UserError if it is one, but they are unclear."""
    fewest = _text_count(wanted) or 1
    if wanted.columns and not fewest + wanted.needs_labels <= len(wanted.columns) <= 3:
        raise UserError(f"the columns {','.join(wanted.columns)} are too few or too many; {_HINT}")
    is_table = file.is_table or wanted.needs_labels or fewest > 1 or bool(wanted.columns)
    is_header = functools.partial(_is_header, wanted=wanted, is_table=is_table)
    readings = [found for table in tables(file) if (found := find_columns(table, is_header))]
    if headed := [columns for columns in readings if columns.has_names or columns.table.has_keys]:
        yield from (_by_name(columns, wanted) for columns in headed)
    else:
        yield from (_by_contents(columns, wanted) for columns in readings if has_columns(columns, is_table, wanted))


def added_name(columns: Columns, wanted: Wanted) -> str:
    """Returns the name for a new column of predictions."""
    if columns.named([name for group in _LABELS[:3] for name in group]):
        return _PREDICTED
    name = wanted.known[-1] if wanted.known and wanted.known[-1] else "label"
    return _PREDICTED if columns.named([name]) else name


def _text_count(wanted: Wanted) -> int | None:
    return len(wanted.known) - 1 if wanted.known else 2 if wanted.pairs_only else None


def tables(file: Opened) -> list[Table]:
    found = [one for one in file.tables if not (isinstance(one, Delimited) and one.dialect == delimited.SPACES)]
    if file.lines and file.is_table:  # it may have one column
        found.append(Delimited(file.path, delimited.COMMAS if file.suffix == ".csv" else delimited.TABS, file.lines))
    return found


def has_columns(columns: Columns, is_table: bool, wanted: Wanted) -> bool:
    """Whether a file with no header is a table, and not a text on each line."""
    table, width = columns.table, len(columns.names)
    if not isinstance(table, Delimited):
        return True
    is_regular = all(row.width <= width for row in columns.sample)
    if width == 1:
        return table.dialect.quoted and is_regular and any(row.cells[0].startswith('"') for row in table.lines.start)
    if table.dialect.separator == "\t":
        return is_table or table.regularity == 1
    is_prose = all(cell.startswith(" ") for row in columns.sample for cell in row.cells[1:])
    return is_table and (wanted.needs_labels or bool(wanted.columns) or not is_prose)


def _is_header(columns: Columns, wanted: Wanted, is_table: bool) -> bool:
    if wanted.columns and not all(map(is_number, wanted.columns)):
        return columns.given(wanted.columns) is not None
    cells_ = columns.top[-1].cells
    has_label = bool(_label_columns(columns, wanted.known[-1:]))
    if not (is_table or has_label) and (len(cells_) == 1 or any(str(cell).startswith(" ") for cell in cells_)):
        return False  # a line of text that begins "Review, ..."
    if _named_texts(columns, wanted.known[:-1], (1, 2)):
        return True
    # Other names: short ones, above a column of text.
    names = columns.names.values()
    pattern = _NAME_BESIDE_LABEL if has_label else _NAME
    are_names = all(pattern.fullmatch(name) and not cells.is_unspaced(name[7:]) for name in names)
    if not (are_names and columns.sample and columns.sample[0].width <= len(names)):
        return False
    recurs = any(folded(name) in map(folded, columns.values(column)) for column, name in columns.names.items() if name)
    is_known = wanted.is_label is not None and any(map(wanted.is_label, names))
    return has_label or (not recurs and not is_known and any(map(columns.is_prose, columns.names)))


def _by_name(columns: Columns, wanted: Wanted) -> Roles:
    if not columns.sample:
        raise UserError(f"{columns.table.path}: no examples")
    if wanted.columns:
        roles = _given(columns, wanted)
        if roles.label is None:
            roles = roles._replace(label=_label(columns, roles.texts, wanted))
        return roles
    count = _text_count(wanted)
    texts = _named_texts(columns, wanted.known[:-1], (count,) if count == 2 else (2, 1))
    if not texts:
        labels = _label_columns(columns, wanted.known[-1:])
        texts = [column for column in columns.names if column not in labels and columns.is_prose(column)]
        others = [column for column in columns.names if column not in labels]
        texts = texts or (others if len(others) == 1 else [])
        if len(texts) > (count or 1):
            flags = [
                columns.flag(*([text] if count != 2 else texts[i : i + 2]), *labels[:1]) for i, text in enumerate(texts)
            ]
            raise Ambiguous(columns.place, "the text", zip(map(columns.preview, texts), flags, strict=True))
    if not texts:
        raise _unclear(columns)
    _check_count(columns, texts, wanted)
    label = _label(columns, texts, wanted)
    if label is None and wanted.needs_labels:
        raise UserError(f"{columns.place}: none of {', '.join(columns.names.values()):.200} is a label column; {_HINT}")
    return Roles(columns, texts, label)


def _named_texts(columns: Columns, known: Sequence[str], counts: Sequence[int]) -> list[Column]:
    options = [known] if known and all(known) else []
    options += [names for count in counts for names in (_PAIRS if count == 2 else zip(_SINGLES))]
    for names in options:
        found = [_text_named(columns, name) for name in names]
        if None not in found and len(set(found)) == len(names):
            return [column for column in found if column is not None]
    return []


def _text_named(columns: Columns, name: str) -> Column | None:
    matches = columns.named([name])
    if not matches:
        stems = {column: _LANGUAGE_SUFFIX.fullmatch(own) for column, own in columns.names.items()}
        matches = [column for column, stem in stems.items() if stem and fold(stem[1]) == fold(name)]
        matches = [c for c in matches if not columns.names[c].lower().endswith("_id") or columns.is_prose(c)]
        matches = [column for column in matches if not columns.is_id(column)]
    if len(matches) > 1:
        raise UserError(f"{columns.place}: {' and '.join(map(columns.title, matches))} could each be meant; {_HINT}")
    return matches[0] if matches else None


def _label_columns(columns: Columns, known: Sequence[str]) -> list[Column]:
    groups = [known, *_LABELS[:2], (*_LABELS[2], _PREDICTED), _LABELS[3]]
    return next(filter(None, map(columns.named, groups)), [])


def _label(columns: Columns, texts: Sequence[Column], wanted: Wanted) -> Column | None:
    """Returns the column of gold labels or predictions. In input, that is the column to replace."""
    if wanted.use == Use.SYSTEM and (added := columns.named([_PREDICTED])):
        return added[0]
    known = [name for name in wanted.known[-1:] if name]
    if wanted.use == Use.INPUT and known:
        return columns.first_named(known)
    found = [column for column in _label_columns(columns, known) if column not in texts]
    if wanted.use == Use.INPUT:
        found = [c for c in found if fold(columns.names[c]) == "label" or _has_known_labels(columns, c, wanted)]
    if len(found) > 1:
        raise Ambiguous(columns.place, "the label", [(columns.preview(c), columns.flag(*texts, c)) for c in found])
    return found[0] if found else None


def _has_known_labels(columns: Columns, column: Column, wanted: Wanted) -> bool:
    values = [value for value in columns.values(column) if value]
    return wanted.mostly_labels(tidy(one) for value in values for one in cells.as_list(value) or [value])


def _given(columns: Columns, wanted: Wanted) -> Roles:
    found = columns.given(wanted.columns)
    if found is None and all(map(is_number, wanted.columns)):
        raise UserError(
            f"{columns.place}: there is no column {max(wanted.columns, key=int)}; the rows have {len(columns.names)}"
        )
    if found is None:
        has = ", ".join(columns.names.values()) if columns.has_names else columns.sample[0].cells
        raise UserError(f"{columns.place}: found no header with {', '.join(wanted.columns)}; it has {has!s:.200}")
    roles = Roles(columns, found, None)
    if len(found) > (_text_count(wanted) or 1):
        roles = Roles(columns, found[:-1], found[-1])
    _check_count(columns, roles.texts, wanted)
    return roles


def _check_count(columns: Columns, texts: Sequence[Column], wanted: Wanted) -> None:
    if (count := _text_count(wanted)) and len(texts) != count:
        has, needs = ("pairs", "single texts") if count == 1 else ("single texts", "pairs")
        reader = "the model was trained on" if wanted.known else "the task needs"
        raise UserError(f"{columns.place}: this file has {has}, and {reader} {needs}; {_HINT}")


def _by_contents(columns: Columns, wanted: Wanted) -> Roles:
    """A file with no header has its texts and then its label, unless the first column is the one with few values."""
    if wanted.columns:
        return _given(columns, wanted)
    count = _text_count(wanted) or 1
    left = [column for column in columns.names if not _is_row_id(columns, column)]
    if len(left) == count and not wanted.needs_labels:
        return Roles(columns, left, None)
    if len(left) == count and (last := len(columns.names) - 1) not in left:
        left.append(last)  # scores, or as many classes as rows
    if len(left) != count + 1:
        raise _unclear(columns)
    first, last_size = (sum(map(len, set(map(composed, columns.values(c))))) for c in (left[0], left[-1]))
    label = left[0] if 2 * first < last_size else left[-1]
    texts = [column for column in left if column != label]
    values = columns.values(label)
    is_unique = len(values) >= 10 and len(set(map(folded, values))) == len(values) and not are_scores(values)
    if wanted.is_label and wanted.use == Use.INPUT and not _has_known_labels(columns, label, wanted):
        if columns.is_prose(label):
            readings = [(columns.preview(column), columns.flag(column)) for column in left]
            raise Ambiguous(columns.place, "the text", readings)
        return Roles(columns, texts, None)
    if is_unique and wanted.use != Use.SYSTEM:
        raise _unclear(columns)
    return Roles(columns, texts, label)


def _is_row_id(columns: Columns, column: Column) -> bool:
    values = columns.values(column)
    is_distinct = len(set(values)) == len(values) > 1 and columns.is_id(column) and not are_scores(values)
    # Two or three rows may well have a class each, but classes are numbered from 0 or 1, and come last.
    may_be_classes = len(values) <= (2 if column == 0 else 3) and all(value in "0123" for value in values)
    return is_distinct and not may_be_classes


def are_scores(values: Sequence[str]) -> bool:
    numbers = [cells.as_number(value) for value in values if value]
    return None not in numbers and any(number is not None and number % 1 for number in numbers)


def _unclear(columns: Columns) -> UserError:
    shown = columns.names.values() if columns.has_names else (columns.values(column)[0] for column in columns.names)
    return UserError(
        f"{columns.place}: cannot tell which columns are text and label in {' | '.join(shown):.200}; {_HINT}"
    )
