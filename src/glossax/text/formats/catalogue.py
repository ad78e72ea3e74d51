"""The table of formats, through which every command reads and writes annotated files.

A format is a module whose `recognize` yields a `Layout` for each way in which a file fits it, the most likely first.
Raw text has its own table, in `raw_text`.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol

from glossax.messages import UserError, note_once, plural
from glossax.storage import files
from glossax.text import conllu
from glossax.text.formats import lexnorm, squad
from glossax.text.formats.blemishes import Blemishes
from glossax.text.formats.layout import Ambiguous, Convert, E, Example, Layout, Origin, Use, Wanted
from glossax.text.formats.tables.delimited import Delimited
from glossax.text.formats.tables.opening import Opened, open_file
from glossax.text.formats.tables.parquet import Parquet
from glossax.text.formats.tables.spreadsheets import Sheet
from glossax.text.formats.tables.table import Row, Table
from glossax.text.formats.texts import fasttext, labelled_texts, text_pairs, text_roles
from glossax.text.formats.texts.labelled import Labelled
from glossax.text.formats.words import conllu_tags, roles, text_spans, token_lists, webanno, word_columns
from glossax.text.formats.words.iob import Scheme
from glossax.text.formats.words.tagged import Tagged


class Kind(NamedTuple, Generic[E]):
    """A kind of example, and the formats that hold it. The first format that recognises a file reads it."""

    noun: str
    formats: Sequence[Callable[[Opened, Wanted], Iterable[Layout[E]]]]
    expected: str  # what to say of a file that none recognises


TAGGED: Kind[Tagged] = Kind(
    "sentence",
    (webanno.recognize, conllu_tags.recognize, token_lists.recognize, text_spans.recognize, word_columns.recognize),
    "found no column of tags. Each word needs one: for entities, such as B-PER, I-PER or O",
)
LABELLED: Kind[Labelled] = Kind(
    "example",
    (fasttext.recognize, labelled_texts.recognize),
    "expected columns with tabs, commas or semicolons between them, or JSON Lines",
)
PAIRS: Kind[Labelled] = Kind("example", (text_pairs.recognize,), LABELLED.expected)
QUESTIONS: Kind[squad.Question] = Kind(
    "question", (squad.recognize,), "expected JSON or Parquet, with question, context and answers as in SQuAD"
)
POSTS: Kind[lexnorm.Post] = Kind(
    "post", (lexnorm.recognize,), "no word has a normal form; expected both on each line, or lists of both"
)


class Writable(Example, Protocol):
    def as_text(self) -> str:
        """Returns an example that came from no file of its own kind, in that kind's usual format."""


def find(kind: Kind[E], path: Path, wanted: Wanted) -> Layout[E] | None:
    """Returns how the file holds this kind of example, or None if it is in none of the formats."""
    file = open_file(path)
    if file.is_empty:
        raise UserError(f"{path}: no {kind.noun}s")
    if len(file.found) > 1:
        return _in_one_sheet(kind, file, wanted)
    return next((layout for recognize in kind.formats for layout in recognize(file, wanted)), None)


def read(kind: Kind[E], path: Path, wanted: Wanted) -> Iterator[E]:
    """Yields the file's examples, and at the end says what was read."""
    if (layout := find(kind, path, wanted)) is None:
        where = f"in the columns {','.join(wanted.columns)}, " if wanted.columns else ""
        raise UserError(f"{path}: {where}{kind.expected}")
    return examples(kind, layout, wanted)


def examples(kind: Kind[E], layout: Layout[E], wanted: Wanted) -> Iterator[E]:
    blemishes, count = Blemishes(), 0
    for example in layout.examples(blemishes):
        count += 1
        yield example
    if not count:
        raise UserError(f"{layout.table.path}: no {kind.noun}s")
    note_once(f"{layout.table.path}: read as {layout.description}; {plural(count, kind.noun)}")
    blemishes.report(count, kind.noun, may_refuse=wanted.needs_labels)


def write(examples: Iterable[Writable]) -> Iterator[str]:
    """Yields the examples as text, in the format that they were read in. Parquet and sheets become JSON and CSV."""
    for layout, group in itertools.groupby(examples, key=lambda one: one.origin and one.origin.layout):
        if layout:
            yield from layout.table.write(layout.rows(group))
        else:
            yield from (one.as_text() for one in group)


def save(examples: Iterator[Any], path: Path) -> None:
    """Writes all the examples of one file in its own format, which is binary only if the name of `path` says so."""
    layout = (first := next(examples)).origin.layout
    rows = layout.rows(itertools.chain([first], examples))
    if binary_suffix(path):
        layout.table.save(rows, path)
    else:
        files.write_output(layout.table.write(rows), path)


def converted(kind: Kind[E], path: Path, wanted: Wanted, convert: Convert) -> tuple[Table, Iterator[Row]]:
    """Returns the file's table, and its rows with `convert` applied to their text."""
    first = next(found := read(kind, path, wanted))
    assert first.origin
    return first.origin.layout.table, first.origin.layout.rows(itertools.chain([first], found), convert)


def column_names(examples: Sequence[Example]) -> list[str]:
    """Returns the names of the columns that the examples came from, for a model to keep. See `Wanted.known`."""
    found = {tuple(example.origin.layout.names) for example in examples if example.origin}
    if len({len(names) for names in found}) != 1:
        return []
    return [own[0] if len(set(own)) == 1 else "" for own in zip(*found, strict=True)]


def binary_suffix(path: Path) -> str | None:
    """Returns the ending of an output file's name, if that asks for a binary format."""
    return suffix if (suffix := path.suffix.lower()) in (Parquet.suffix, Sheet.suffix) else None


def table_of(example: object) -> Table | None:
    """Returns the table that an example of any task was read from, if it came through this module."""
    origin = getattr(example, "origin", None)
    return origin.layout.table if isinstance(origin, Origin) else None


def asks_for_rows(target: Path) -> bool:
    """Whether an output file's name asks for the input's rows, even of a task that has an output format of its own."""
    return bool(binary_suffix(target)) or target.suffix.lower() == ".jsonl"


def check_output(table: Table | None, target: Path | None) -> None:
    """Raises UserError if `target` asks for a binary format that the input's `table` does not have."""
    if target and (suffix := binary_suffix(target)) and (table is None or table.suffix != suffix):
        raise UserError(f"cannot write {target}: the output is text, unless it adds to the rows of a {suffix} file")


def identify(path: Path, columns: Sequence[str] = ()) -> str | None:
    """Returns the built-in task whose annotation the file has, or None if it is raw text."""
    file = open_file(path)
    if file.lines and conllu.is_conllu(path):
        return "tag" if columns else "ner" if _has_only_entities(path) else "ud"
    if file.is_empty or len(columns) == 1 or not (columns or _may_be_annotated(file)):
        return None
    for task, kind, wanted, is_evident in _CLUES:
        try:
            layout = find(kind, path, dataclasses.replace(wanted, columns=columns))
        except Ambiguous:
            if kind is not TAGGED or wanted.entities:
                return task
        except UserError:
            continue
        else:
            if layout and is_evident(file, layout):
                return task
    return None


def _in_one_sheet(kind: Kind[E], file: Opened, wanted: Wanted) -> Layout[E] | None:
    """Returns the layout of a workbook's only sheet that fits. The others may hold notes."""
    layouts: list[Layout[E]] = []
    errors = []
    for sheet in file.found:
        try:
            one = Opened(file.path, None, [sheet])
            layouts += itertools.islice((x for recognize in kind.formats for x in recognize(one, wanted)), 1)
        except UserError as error:
            errors.append(error)
    layouts = [layout for layout in layouts if any(layout.names)] or layouts
    if len(layouts) > 1:
        names = " and ".join(layout.table.name for layout in layouts[:5])
        raise UserError(f"{file.path}: {names} could each be meant; save the one that you want as a file of its own")
    if errors and not layouts:
        raise errors[0]
    return layouts[0] if layouts else None


def _has_entities(file: Opened, layout: Any) -> bool:
    """Named columns are taken for entities whatever they hold, so their tags are looked at again."""
    if not isinstance(layout, word_columns.WordColumns):
        return True
    scheme = layout.roles.layer and layout.roles.layer.scheme
    # A line of short words can look like a word and its tag, if the tag has no prefix or no type.
    is_doubtful = layout.roles.is_spaced and scheme != Scheme.PREFIXED and not roles.has_gaps(layout.table)
    return bool(scheme) and not is_doubtful


def _may_be_annotated(file: Opened) -> bool:
    """Prose may hold a small table, or a few lines that happen to have the same shape."""
    marked = (recognize(file, Wanted(use=Use.INPUT)) for recognize in (fasttext.recognize, webanno.recognize))
    has_marks = any(map(list, marked))
    is_regular = any(isinstance(table, Delimited) and table.regularity >= 0.9 for table in file.tables)
    return file.is_table or file.suffix == ".norm" or has_marks or is_regular


def _has_only_entities(treebank: Path) -> bool:
    try:
        first = next(conllu.iterate(treebank))
        is_bare = {*first.column("upos"), *first.column("head")} == {conllu.BLANK}
        return is_bare and find(TAGGED, treebank, Wanted(entities=True)) is not None
    except UserError:
        return False


def _has_sentences(file: Opened, layout: Any) -> bool:
    if not isinstance(layout, word_columns.WordColumns):
        return True
    return bool(layout.roles.breaks or roles.has_gaps(layout.table)) and not layout.roles.is_spaced


def _is_named_for_normalizing(file: Opened, layout: Any) -> bool:
    word, target = (layout.columns.names.get(column, "").lower() for column in (layout.word, layout.target))
    return file.suffix == ".norm" or (word in lexnorm.WORD_NAMES and target in lexnorm.TARGET_NAMES)


def _is_table(file: Opened, layout: Any) -> bool:
    """Prose may have a comma on each line."""
    is_guess = isinstance(layout.table, Delimited) and layout.table.dialect.separator != "\t" and not any(layout.names)
    return file.is_table or not is_guess


def _has_classes(file: Opened, layout: Any) -> bool:
    return _is_table(file, layout) and not text_roles.are_scores(layout.columns.values(layout.label))


# What `identify` tries, in order: a task, how it reads a file, and whether the layout that it finds is evidence enough.
_CLUES: Sequence[tuple[str, Kind[Any], Wanted, Callable[[Opened, Any], bool]]] = (
    ("qa", QUESTIONS, Wanted(), lambda file, layout: True),
    ("normalize", POSTS, Wanted(), _is_named_for_normalizing),
    ("normalize", POSTS, Wanted(use=Use.INPUT), lambda file, layout: layout.word == "input" and not layout.splits_text),
    ("ner", TAGGED, Wanted(entities=True), _has_entities),
    ("tag", TAGGED, Wanted(), _has_sentences),
    ("nli", LABELLED, Wanted(pairs_only=True), _has_classes),
    ("classify", LABELLED, Wanted(), _is_table),
    ("nli", LABELLED, Wanted(pairs_only=True, use=Use.INPUT), lambda file, layout: file.is_table and any(layout.names)),
)
