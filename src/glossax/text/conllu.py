"""CoNLL-U, CoNLL-U Plus and CoNLL-X, read and written without loss (https://universaldependencies.org/format.html)."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from glossax import limits
from glossax.messages import UserError, plural
from glossax.storage import files
from glossax.storage.files import File
from glossax.text.splitting import Token

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
BLANK = "_"

_CONLL_X = (*COLUMNS[:8], "phead", "pdeprel")
_UNDECLARED = {COLUMNS: "CoNLL-U", _CONLL_X: "CoNLL-X", _CONLL_X[:8]: "CoNLL-X"}  # others make CoNLL-U Plus
_DECLARATION = re.compile(r"\s*#\s*global\.columns\s*=(.*)")
_OWN_COMMENT = re.compile(r"#\s*(text|sent_id)\s*=")

_NO_SPACE = "SpaceAfter=No"
_NUMBER = re.compile(r"[0-9]{1,9}")
_RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]{1,9}[-.][0-9]{1,9}")
_EMPTY_NODE = re.compile(r"[0-9]+\.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sentence:
    """A CoNLL-U sentence, with all its lines.

    Comments, multiword ranges and empty nodes are kept, but do not count as words. Whatever columns its file
    has, `lines` have the ten of CoNLL-U, and then any others.
    """

    lines: tuple[str, ...]
    word_lines: tuple[int, ...]  # the index in `lines` of each word
    line_numbers: tuple[int, ...]  # each word's line number in the file
    path: str
    columns: tuple[str, ...] = COLUMNS  # those that it is written with
    # By column, a model's confidence in each word's value. They are not in `lines`.
    confidences: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict, compare=False)

    @classmethod
    def from_words(cls, words: Sequence[str], *, path: str, line_number: int) -> "Sentence":
        lines = tuple("\t".join([str(index), word] + [BLANK] * 8) for index, word in enumerate(words, start=1))
        return cls(
            lines=lines, word_lines=tuple(range(len(words))), line_numbers=(line_number,) * len(words), path=path
        )

    @classmethod
    def from_tokens(cls, tokens: Sequence[Token], *, path: str, line_number: int) -> "Sentence":
        text = "".join(f"{token.form} " if token.space_after else token.form for token in tokens).rstrip()
        lines = [f"# text = {text}"]
        word_lines: list[int] = []
        for token in tokens:
            misc = BLANK if token.space_after else _NO_SPACE
            if len(token.words) > 1:
                ids = f"{len(word_lines) + 1}-{len(word_lines) + len(token.words)}"
                lines.append("\t".join([ids, token.form, *[BLANK] * 7, misc]))
                misc = BLANK
            for word in token.words:
                word_lines.append(len(lines))
                lines.append("\t".join([str(len(word_lines)), word, *[BLANK] * 7, misc]))
        numbers = (line_number,) * len(word_lines)
        return cls(lines=tuple(lines), word_lines=tuple(word_lines), line_numbers=numbers, path=path)

    def __len__(self) -> int:
        return len(self.word_lines)

    def column(self, name: str) -> list[str]:
        position = _stored_order(self.columns).index(name)
        return [self.lines[index].split("\t")[position] for index in self.word_lines]

    @property
    def words(self) -> list[str]:
        return self.column("form")

    @property
    def heads(self) -> list[int | None]:
        """Each word's head, counting from 1; 0 is the root, and None is no annotation."""
        return [None if head == BLANK else int(head) for head in self.column("head")]

    @property
    def tokens(self) -> list[Token]:
        """The surface tokens of the sentence. A multiword token is one token with several words."""
        words = self.words
        tokens = []
        covered = 0  # the id of the last word that already belongs to a token
        for fields in (line.split("\t") for line in self.lines if not _is_comment(line)):
            first, _, last = fields[0].partition("-")
            if first.isdecimal() and int(first) > covered:
                covered = int(last or first)
                tokens.append(Token(fields[1], words[int(first) - 1 : covered], _NO_SPACE not in fields[9]))
        return tokens

    @property
    def misc(self) -> list[dict[str, str]]:
        """The keys and values in each word's MISC."""
        items = ([item.partition("=") for item in misc.split("|") if "=" in item] for misc in self.column("misc"))
        return [{key: value.replace("\\p", "|") for key, _, value in own} for own in items]

    @property
    def fields(self) -> list[str]:
        """Its comments, apart from its text and its id."""
        return [line for line in self.lines if _is_comment(line) and not _OWN_COMMENT.match(line)]

    @property
    def format(self) -> str:
        return _UNDECLARED.get(self.columns, "CoNLL-U Plus")

    def with_columns(self, columns: Mapping[str, Sequence[str]]) -> "Sentence":
        lines, order = list(self.lines), _stored_order(self.columns)
        for word, index in enumerate(self.word_lines):
            fields = lines[index].split("\t")
            for name, values in columns.items():
                fields[order.index(name)] = values[word]
            lines[index] = "\t".join(fields)
        added = (name for name in COLUMNS if name in columns and name not in self.columns and name != "deps")
        return dataclasses.replace(self, lines=tuple(lines), columns=(*self.columns, *added))

    def with_misc(self, changes: Sequence[Mapping[str, str]]) -> "Sentence":
        """Returns the sentence with these keys set in each word's MISC."""
        column = []
        for misc, new in zip(self.column("misc"), changes, strict=True):
            kept = [item for item in misc.split("|") if item != BLANK and item.partition("=")[0] not in new]
            values = (" ".join(value.split()).replace("|", "\\p") for value in new.values())
            column.append("|".join([*kept, *map("{}={}".format, new, values)]) or BLANK)
        return self.with_columns({"misc": column})

    def with_comments(self, comments: Sequence[str]) -> "Sentence":
        """Returns the sentence with these lines above its own."""
        word_lines = tuple(index + len(comments) for index in self.word_lines)
        return dataclasses.replace(self, lines=(*comments, *self.lines), word_lines=word_lines)

    def converted(self, convert: Callable[[str], str]) -> "Sentence":
        """Returns the sentence with `convert` applied to its forms, its lemmas and its `# text =` line."""

        def line(text: str) -> str:
            if _is_comment(text):
                return convert(text) if re.match(r"#\s*text\s*=", text) else text
            id_, form, lemma, *others = text.split("\t")
            return "\t".join([id_, convert(form), convert(lemma), *others])

        return dataclasses.replace(self, lines=tuple(map(line, self.lines)))

    def without_enhanced_graph(self) -> "Sentence":
        """Returns the sentence with DEPS blank and with no empty nodes, which are valid only in the enhanced graph."""
        lines = self.with_columns({"deps": [BLANK] * len(self)}).lines
        kept = [index for index, line in enumerate(lines) if not _EMPTY_NODE.match(line)]
        moved = {old: new for new, old in enumerate(kept)}
        return dataclasses.replace(
            self, lines=tuple(lines[index] for index in kept), word_lines=tuple(moved[old] for old in self.word_lines)
        )

    def place(self, word: int = 0) -> str:
        """Returns `file:line` of a word, counting words from 0."""
        return f"{self.path}:{self.line_numbers[word]}"


def read(path: File) -> list[Sentence]:
    return list(iterate(path))


def parse(text: str, name: str) -> list[Sentence]:
    """As `read`, for a file's contents. `name` stands for the file in messages."""
    return list(_sentences(enumerate(files.split_lines(text), start=1), Path(name)))


def iterate(path: File) -> Iterator[Sentence]:
    return _sentences(files.read_lines(path), path)


def _sentences(lines: Iterable[tuple[int, str]], path: File) -> Iterator[Sentence]:
    sentence = None
    has_text = False
    columns = None
    for block in _blocks(lines, path):
        columns = _declared(block, path) or columns or _undeclared(block, path)
        if columns != COLUMNS:  # `write` declares these itself; a declaration of the usual ten stays as a comment
            block = [(number, line) for number, line in block if not _DECLARATION.match(line)] or block
        sentence = _parse(block, columns, path)
        has_text = has_text or any(word.strip(BLANK) for word in sentence.words)
        yield sentence
    if sentence is None:
        raise UserError(f"{path}: no sentences")
    if not has_text:
        raise UserError(
            f"{path}: every word is {BLANK}, as in a treebank that is published without its text; "
            "its README says how to get the text and merge it in"
        )


def to_text(sentences: Iterable[Sentence]) -> str:
    return "".join(write(sentences))


def write(sentences: Iterable[Sentence]) -> Iterator[str]:
    """Yields the text of each sentence, with the columns of its own file."""
    declared = None
    for sentence in sentences:
        lines, columns = list(sentence.lines), sentence.columns
        if columns != COLUMNS:
            places = list(map(_stored_order(columns).index, columns))
            rows = (line if _is_comment(line) else line.split("\t") for line in lines)
            lines = [row if isinstance(row, str) else "\t".join(row[place] for place in places) for row in rows]
        if columns != declared and (declared or columns not in _UNDECLARED):
            if not any(map(_DECLARATION.match, lines)):
                lines.insert(0, f"# global.columns = {' '.join(columns).upper()}")
            declared = columns
        yield "\n".join(lines) + "\n\n"


def is_conllu(path: File) -> bool:
    """Returns whether a text file is in one of these formats, judging by its name or else by its first lines."""
    if files.plain_name(path).lower().endswith((".conllu", ".conllup", ".conllx")):
        return True
    for _, line in files.read_lines(path):
        if _DECLARATION.match(line):
            return True
        if line.strip() and not _is_comment(line):
            fields = line.rstrip("\t ").split("\t")
            is_numbered = fields[0] == "1" or bool(_RANGE_OR_EMPTY_NODE.fullmatch(fields[0]))
            return is_numbered and len(fields) in (8, 10) and (fields[6] == BLANK or fields[6].isdecimal())
    return False


def check_acyclic(sentence: Sentence) -> None:
    heads = [None, *sentence.heads]
    first_reached_from = [0] * len(heads)
    for start in range(1, len(heads)):
        path = []
        word: int | None = start
        while word and not first_reached_from[word]:
            first_reached_from[word] = start
            path.append(word)
            word = heads[word]
        if word and first_reached_from[word] == start:
            cycle = sorted(path[path.index(word) :])
            *others, last = cycle
            fault = f"words {', '.join(map(str, others))} and {last} form" if others else f"word {last} heads itself,"
            raise UserError(f"{sentence.place(cycle[0] - 1)}: {fault} a cycle")


def _blocks(lines: Iterable[tuple[int, str]], path: File) -> Iterator[list[tuple[int, str]]]:
    """Yields each sentence as a list of (line number, line).

    A block that has only comments is joined to the sentence that follows it.
    """
    block: list[tuple[int, str]] = []
    has_data = False
    for number, line in lines:
        if line.strip():
            block.append((number, line))
            limits.check_words(len(block), f"{path}:{block[0][0]}")
            has_data = has_data or not _is_comment(line)
        elif has_data:
            yield block
            block, has_data = [], False
    if block:
        yield block


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _stored_order(columns: Sequence[str]) -> Sequence[str]:
    return COLUMNS if columns is COLUMNS else (*COLUMNS, *(name for name in columns if name not in COLUMNS))


def _declared(block: list[tuple[int, str]], path: File) -> tuple[str, ...] | None:
    """Returns the columns that a line of CoNLL-U Plus declares."""
    for number, line in block:
        if match := _DECLARATION.match(line):
            columns = tuple(match[1].lower().split())
            if "form" not in columns or len(set(columns)) < len(columns):
                raise UserError(f"{path}:{number}: global.columns must have FORM, and no column twice")
            return columns
    return None


def _undeclared(block: list[tuple[int, str]], path: File) -> tuple[str, ...]:
    """Returns the columns of a file that declares none. CoNLL-X has a head in its ninth, or only eight."""
    name = files.plain_name(path).lower()
    fields = next((line.rstrip("\t ").split("\t") for _, line in block if not _is_comment(line)), [])
    if name.endswith(".conllu") or len(fields) not in (8, 10):
        return COLUMNS
    return _CONLL_X[: len(fields)] if len(fields) == 8 or fields[8].isdecimal() or name.endswith(".conllx") else COLUMNS


def _parse(block: list[tuple[int, str]], columns: tuple[str, ...], path: File) -> Sentence:
    lines: list[str] = []
    word_lines: list[int] = []
    line_numbers: list[int] = []
    for number, line in block:
        if _is_comment(line):
            lines.append(line.strip("\t").lstrip())
            continue
        fields = _split(line, columns, f"{path}:{number}")
        if columns != COLUMNS:
            named = {"id": str(len(word_lines) + 1)} | dict(zip(columns, fields, strict=True))
            fields = [named.get(name, BLANK) for name in _stored_order(columns)]
        if not _RANGE_OR_EMPTY_NODE.fullmatch(fields[0]):
            expected = len(word_lines) + 1
            if fields[0] != str(expected):
                hint = "; a blank line is missing before this sentence" if fields[0] == "1" else ""
                raise UserError(f"{path}:{number}: expected id {expected}, found {fields[0][:40]}{hint}")
            word_lines.append(len(lines))
            line_numbers.append(number)
        lines.append("\t".join(fields))
    if not word_lines:
        raise UserError(f"{path}:{block[0][0]}: no sentences follow this line, only lines that are not words")

    sentence = Sentence(
        lines=tuple(lines),
        word_lines=tuple(word_lines),
        line_numbers=tuple(line_numbers),
        path=str(path),
        columns=columns,
    )
    for word, head in enumerate(sentence.column("head")):
        if head != BLANK and not (_NUMBER.fullmatch(head) and int(head) <= len(sentence)):
            raise UserError(
                f"{sentence.place(word)}: head {head[:40]} in a sentence of {plural(len(sentence), 'word')}"
            )
    return sentence


def _split(line: str, columns: Sequence[str], place: str) -> list[str]:
    fields = line.split("\t")
    # Spreadsheets pad rows with empty cells.
    while len(fields) > len(columns) and not fields[-1].strip():
        fields.pop()
    if len(fields) != len(columns):
        hint = " (spaces were used)" if len(fields) < len(columns) <= len(line.split()) and line[0].isdigit() else ""
        raise UserError(f"{place}: expected {len(columns)} tab-separated columns, found {len(fields)}{hint}")

    # Strip stray spaces, which would make a new label or word. A form that consists only of spaces is kept.
    fields = [field.strip(" ") or field for field in fields]
    for name, field in zip(columns, fields, strict=True):
        if not field or (field.isspace() and name not in ("form", "lemma")):
            raise UserError(f"{place}: column {name.upper()} is empty; write {BLANK} where there is no value")
        if name in ("upos", "xpos", "feats", "deprel") and field != field.strip():
            raise UserError(f"{place}: column {name.upper()} has an invisible space in {field!r}")
    return fields
