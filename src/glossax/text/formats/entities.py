"""Files with a word and its entity tag on each line: CoNLL 2003, WikiANN, MasakhaNER, Universal NER and their like."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from glossax import limits
from glossax.messages import UserError
from glossax.text.composing import composed
from glossax.text.conllu import BLANK
from glossax.text.formats import delimited, spans
from glossax.text.formats.delimited import Dialect, Numbered

_WORD_NAMES = ("word", "words", "token", "tokens", "form", "text")
_TAG_NAMES = ("ner", "nertag", "nertags", "ne", "entity", "bio", "iob", "iob2", "tag", "tags", "label", "labels")
_LANGUAGE = re.compile(r"(?:[a-z]{2,3}(?:-[a-z]+)*|simple):(?=.)")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Layout:
    dialect: Dialect = delimited.TABS
    word: int = 0  # columns count from 0
    tag: int = 1
    width: int = 2
    header_line: int = 0  # the line number of the header, or 0 if there is none; a title may come before it
    has_language: bool = False  # WikiANN writes `en:word`


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tagged:
    """A sentence with an entity tag for each word. It keeps the file's other cells and lines, to write them back."""

    words: Sequence[str]
    tags: Sequence[str]  # IOB2, or BLANK for no annotation
    path: str
    line_numbers: Sequence[int]
    rows: Sequence[Sequence[str]]
    before: Sequence[Sequence[str]] = ()  # comments, `-DOCSTART-`, a header
    layout: Layout = Layout()
    confidences: Sequence[float] = ()

    @classmethod
    def from_words(cls, words: Sequence[str], path: str, line_numbers: Sequence[int]) -> "Tagged":
        rows = [[word] for word in words]
        return cls(words=words, tags=[BLANK] * len(words), path=path, line_numbers=line_numbers, rows=rows)

    def place(self, word: int = 0) -> str:
        return f"{self.path}:{self.line_numbers[word]}"


def read(path: Path, columns: Sequence[str] = ()) -> list[Tagged]:
    """Returns the sentences of a gold file, in which every word must have a tag or `_`."""
    if not any(line.strip() for _, line in delimited.first_lines(path)):
        raise UserError(f"{path}: no sentences")
    layout = find_layout(path, columns)
    if layout is None:
        raise UserError(
            f"{path}: found no column of entity tags. Each line needs a word, and a tag such as B-PER, I-PER or O"
        )
    return list(iterate(path, layout, gold=True))


def iterate(path: Path, layout: Layout, *, gold: bool) -> Iterator[Tagged]:
    before: list[list[str]] = []
    block: list[Numbered] = []
    count = 0
    for number, row in layout.dialect.read(path):
        row = delimited.trimmed(row)
        is_break = delimited.is_empty(row) or row[0].upper() == "-DOCSTART-"
        if is_break and block:
            yield _sentence(block, before, layout, path, gold)
            before, block = [], []
            count += 1
        if delimited.is_empty(row):
            continue
        if is_break:
            before += [row, []]
        elif number <= layout.header_line or _is_comment(row, layout):
            before.append(row)
        else:
            block.append((number, row))
            limits.check_words(len(block), f"{path}:{block[0][0]}")
    if block:
        yield _sentence(block, before, layout, path, gold)
    elif not count:
        raise UserError(f"{path}: no sentences")


def write(sentences: Iterable[Tagged]) -> Iterator[str]:
    for sentence in sentences:
        layout = sentence.layout
        lines = [layout.dialect.join(row) for row in sentence.before]
        for index, (row, tag) in enumerate(zip(sentence.rows, sentence.tags, strict=True)):
            filled = [*row, *[BLANK] * (max(layout.width, layout.tag + 1) - len(row))]
            filled[layout.tag] = tag
            if index < len(sentence.confidences):
                filled.append(f"{sentence.confidences[index]:.4f}")
            lines.append(layout.dialect.join(filled))
        yield "".join(lines) + "\n"


def find_layout(path: Path, columns: Sequence[str] = ()) -> Layout | None:
    """Detects the file's separator and its word and tag columns. Returns None if no layout fits.

    It chooses the layout that finds a tag in the largest share of the file's first lines.
    """
    if len(columns) not in (0, 2):
        raise UserError(f"give two columns, that of the words and that of the tags, not {','.join(columns)}")
    found = []
    for dialect, numbered in delimited.first_rows(path, (delimited.TABS, *delimited.QUOTED, delimited.SPACES)):
        rows = [(number, delimited.trimmed(row)) for number, row in numbered]
        rows = [(number, row) for number, row in rows if row[0].upper() != "-DOCSTART-"]
        layout = _from_header(rows, dialect, columns)
        rows = [(number, row) for number, row in rows if not layout or number > layout.header_line]
        data = [row for _, row in rows if not row[0].startswith("#")] or [row for _, row in rows]
        if data and not layout:
            layout = _from_contents(data, dialect, columns)
        if data and layout:
            tagged = [row for row in data if _has_tag(row, layout)]
            if 2 * len(tagged) > len(data) or layout.header_line or (columns and tagged):
                width = Counter(map(len, tagged or data)).most_common(1)[0][0]
                found.append((len(tagged) / len(data), _with_width_and_language(layout, width, tagged or data)))
    if not found and columns:
        raise UserError(f"{path}: found no words and tags in the columns {','.join(columns)}")
    return max(found, key=lambda pair: pair[0])[1] if found else None


def has_tags(path: Path) -> bool:
    """Returns whether most of the file's first lines have an entity tag.

    A header alone is not enough, because `text,label` suits other tasks too.
    """
    if (layout := find_layout(path)) is None:
        return False
    ((_, rows),) = delimited.first_rows(path, [layout.dialect])
    data = [delimited.trimmed(row) for number, row in rows if number > layout.header_line]
    return not layout.header_line or 2 * sum(_has_tag(row, layout) for row in data) > len(data)


def untagged_layout(path: Path) -> Layout | None:
    """Returns the layout of a file that has a word on each line and no tags, or None if it is running text."""
    lines = [line for _, line in delimited.first_lines(path)]
    rows = [delimited.trimmed(line.split("\t")) for line in lines if line.strip() and not line.startswith("# ")]
    has_break = any(not line.strip() for line in "\n".join(lines).strip().split("\n"))
    if not rows or not (all(len(row) > 1 for row in rows) or (has_break and all(" " not in row[0] for row in rows))):
        return None
    width = max(map(len, rows))
    return _with_width_and_language(Layout(word=int(_is_indexed(rows)), tag=width), width, rows)


def _from_header(rows: Sequence[Numbered], dialect: Dialect, columns: Sequence[str]) -> Layout | None:
    numbers = delimited.column_numbers(columns)
    wanted = [[delimited.fold(column)] for column in columns] if columns and not numbers else [_WORD_NAMES, _TAG_NAMES]
    for number, row in rows[:10]:
        if any(spans.is_tag(cell) for cell in row[1:]):
            break
        names = [delimited.fold(cell) for cell in row]
        word, tag = (next((names.index(name) for name in options if name in names), None) for options in wanted)
        # A sentence of running text may well have "word" and "tag" in it.
        if word is not None and tag is not None and (dialect != delimited.SPACES or len(row) == 2 or columns):
            word, tag = numbers or (word, tag)
            return Layout(dialect=dialect, word=word, tag=tag, header_line=number)
    return None


def _from_contents(rows: Sequence[list[str]], dialect: Dialect, columns: Sequence[str]) -> Layout | None:
    if columns:
        numbers = delimited.column_numbers(columns)
        return Layout(dialect=dialect, word=numbers[0], tag=numbers[1]) if numbers else None
    word = int(_is_indexed(rows) and len(rows[0]) > 2)
    counts = Counter((index, cell == BLANK) for row in rows for index, cell in enumerate(row[:20]) if _is_tag(cell))
    tagged = [index for index in range(word + 1, 20) if 2 * (counts[index, False] + counts[index, True]) > len(rows)]
    tagged = [index for index in tagged if counts[index, False]] or tagged
    if not tagged or (len(rows) == 1 and dialect != delimited.TABS and len(rows[0]) > 2):
        return None
    # CoNLL 2003 has chunk tags before the entities; Universal NER and GermEval have other layers after them.
    return Layout(dialect=dialect, word=word, tag=tagged[0] if word else tagged[-1])


def _with_width_and_language(layout: Layout, width: int, rows: Sequence[list[str]]) -> Layout:
    words = [row[layout.word] for row in rows if len(row) > layout.word]
    return dataclasses.replace(layout, width=width, has_language=all(map(_LANGUAGE.match, words)))


def _is_indexed(rows: Sequence[list[str]]) -> bool:
    """Returns whether the first column numbers the words."""
    return rows[0][0] in ("0", "1") and all(len(row) > 1 and row[0].isdecimal() for row in rows)


def _is_tag(cell: str) -> bool:
    return cell == BLANK or spans.is_tag(cell)


def _has_tag(row: Sequence[str], layout: Layout) -> bool:
    return len(row) > max(layout.tag, layout.word) and _is_tag(row[layout.tag])


def _is_comment(row: Sequence[str], layout: Layout) -> bool:
    """Returns whether the row is a comment. `# text = ...` is one, but `#` and `#tide` are words."""
    if not row[0].startswith("#") or (_has_tag(row, layout) and len(row) == layout.width):
        return False
    return layout.word > 0 or row[0].startswith("# ") or (row[0] == "#" and len(row) > layout.width) or "=" in row[0]


def _sentence(block: list[Numbered], before: list[list[str]], layout: Layout, path: Path, gold: bool) -> Tagged:
    words, tags = [], []
    for number, row in block:
        word, tag = (row[index] if index < len(row) else "" for index in (layout.word, layout.tag))
        if not word:
            raise UserError(f"{path}:{number}: a tag without a word")
        if gold and not tag:
            raise UserError(f"{path}:{number}: a word without a tag; write {BLANK} for one that is not annotated")
        if layout.dialect == delimited.SPACES and len(row) > layout.width:
            raise UserError(
                f"{path}:{number}: {len(row)} columns where other lines have {layout.width}; "
                "if words hold spaces, put tabs between the columns"
            )
        if tag and not _is_tag(tag):
            raise UserError(f"{path}:{number}: {tag[:40]!r} is not a tag such as B-PER, I-PER or O")
        words.append(word[match.end() :] if layout.has_language and (match := _LANGUAGE.match(word)) else word)
        tags.append(composed(tag) or BLANK)
    return Tagged(
        words=words,
        tags=spans.to_iob2(tags),
        path=str(path),
        line_numbers=[number for number, _ in block],
        rows=[row for _, row in block],
        before=before,
        layout=layout,
    )
