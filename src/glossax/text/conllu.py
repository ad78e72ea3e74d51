"""CoNLL-U, read and written without loss (https://universaldependencies.org/format.html)."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from glossax import limits
from glossax.messages import UserError, plural
from glossax.storage import files
from glossax.storage.files import File
from glossax.text.splitting import Token

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
BLANK = "_"

_NO_SPACE = "SpaceAfter=No"
_NUMBER = re.compile(r"[0-9]{1,9}")
_RANGE_OR_EMPTY_NODE = re.compile(r"[0-9]{1,9}[-.][0-9]{1,9}")
_EMPTY_NODE = re.compile(r"[0-9]+\.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sentence:
    """A CoNLL-U sentence, with all its lines.

    Comments, multiword ranges and empty nodes are kept, but do not count as words.
    """

    lines: tuple[str, ...]
    word_lines: tuple[int, ...]  # the index in `lines` of each word
    line_numbers: tuple[int, ...]  # each word's line number in the file
    path: str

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
        position = COLUMNS.index(name)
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
                tokens.append(Token(fields[1], words[int(first) - 1 : covered], _NO_SPACE not in fields[-1]))
        return tokens

    def with_columns(self, columns: Mapping[str, Sequence[str]]) -> "Sentence":
        lines = list(self.lines)
        for word, index in enumerate(self.word_lines):
            fields = lines[index].split("\t")
            for name, values in columns.items():
                fields[COLUMNS.index(name)] = values[word]
            lines[index] = "\t".join(fields)
        return dataclasses.replace(self, lines=tuple(lines))

    def with_id(self, sent_id: int) -> "Sentence":
        lines = (f"# sent_id = {sent_id}", *self.lines)
        word_lines = tuple(index + 1 for index in self.word_lines)
        return dataclasses.replace(self, lines=lines, word_lines=word_lines)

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


def iterate(path: File) -> Iterator[Sentence]:
    sentence = None
    has_text = False
    for block in _blocks(path):
        sentence = _parse(block, path)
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
    return "".join("\n".join(sentence.lines) + "\n\n" for sentence in sentences)


def is_conllu(path: File) -> bool:
    """Returns whether a file is CoNLL-U and not plain text, judging by its name or else by its first line of data."""
    if files.plain_name(path).lower().endswith((".conllu", ".conll")):
        return True
    first = next((line for _, line in files.read_lines(path) if line.strip() and not line.startswith("#")), "")
    return first[:1].isdigit() and first.count("\t") >= len(COLUMNS) - 1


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


def _blocks(path: File) -> Iterator[list[tuple[int, str]]]:
    """Yields each sentence as a list of (line number, line).

    A block that has only comments is joined to the sentence that follows it.
    """
    block: list[tuple[int, str]] = []
    has_data = False
    for number, line in files.read_lines(path):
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


def _parse(block: list[tuple[int, str]], path: File) -> Sentence:
    lines: list[str] = []
    word_lines: list[int] = []
    line_numbers: list[int] = []
    for number, line in block:
        if _is_comment(line):
            lines.append(line.strip("\t").lstrip())
            continue
        fields = _split(line, f"{path}:{number}")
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
        lines=tuple(lines), word_lines=tuple(word_lines), line_numbers=tuple(line_numbers), path=str(path)
    )
    for word, head in enumerate(sentence.column("head")):
        if head != BLANK and not (_NUMBER.fullmatch(head) and int(head) <= len(sentence)):
            raise UserError(
                f"{sentence.place(word)}: head {head[:40]} in a sentence of {plural(len(sentence), 'word')}"
            )
    return sentence


def _split(line: str, place: str) -> list[str]:
    fields = line.split("\t")
    # Spreadsheets pad rows with empty cells.
    while len(fields) > len(COLUMNS) and not fields[-1].strip():
        fields.pop()
    if len(fields) != len(COLUMNS):
        hint = " (spaces were used)" if len(fields) < len(COLUMNS) <= len(line.split()) and line[0].isdigit() else ""
        raise UserError(f"{place}: expected {len(COLUMNS)} tab-separated columns, found {len(fields)}{hint}")

    # Strip stray spaces, which would make a new label or word. A form that consists only of spaces is kept.
    fields = [field.strip(" ") or field for field in fields]
    for name, field in zip(COLUMNS, fields, strict=True):
        if not field or (field.isspace() and name not in ("form", "lemma")):
            raise UserError(f"{place}: column {name.upper()} is empty; write {BLANK} where there is no value")
        if name in ("upos", "xpos", "feats", "deprel") and field != field.strip():
            raise UserError(f"{place}: column {name.upper()} has an invisible space in {field!r}")
    return fields
