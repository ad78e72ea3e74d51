"""Reads sentences to annotate, from any format that has their words or their text."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import regex

from glossax import limits
from glossax.messages import UserError, note_once, plural
from glossax.text import conllu, running, wrapping
from glossax.text.conllu import BLANK, Sentence
from glossax.text.formats import catalogue, raw_text
from glossax.text.formats.blemishes import Blemishes
from glossax.text.formats.layout import Use, Wanted
from glossax.text.formats.tables import cells, json_records
from glossax.text.formats.tables.opening import open_file
from glossax.text.formats.words.tagged import Tagged, TaggedLayout
from glossax.text.splitter import Sentences, Splitter
from glossax.text.splitting import Token

Item = TypeVar("Item")


# A learned segmenter is faster on many paragraphs at once.
_CHARACTERS_AT_ONCE = 50_000

# A full stop within a line may belong to an abbreviation, so it counts as attached only at the line's end.
_ATTACHED = regex.compile(r"[\p{L}\p{M}](?:[,،፣、，](?!\S)|\p{Sentence_Terminal}\p{P}{0,5}$)")
_APART = regex.compile(r"(?<!\S)[,،፣、，\p{Sentence_Terminal}]+(?!\S)")


class Paragraph(NamedTuple):
    text: str
    number: int  # of its first line
    comments: Sequence[str] = ()  # the other fields of its row

    def sentences(self, split: Iterable[Sequence[Token]], path: str) -> Iterator[Sentence]:
        """Yields its sentences, given their tokens."""
        for index, tokens in enumerate(split):
            limits.check_words(len(tokens), f"{path}:{self.number}")
            sentence = Sentence.from_tokens(tokens, path=path, line_number=self.number)
            yield sentence if index else sentence.with_comments(self.comments)


def read_sentences(
    path: Path, splitter: Splitter | None = None, whole_lines: bool = False, columns: Sequence[str] = ()
) -> Iterator[Sentence]:
    """Yields the sentences of a file of trees, of words, or of text.

    Without `splitter`, text has a sentence on each line and spaces between its words. With it, text is split into words
    and, unless `whole_lines`, into sentences. Outside a treebank, sentences get a `sent_id` from 1, and the other
    fields of their rows become comments, or items of MISC.
    """
    wanted = _words_alone(columns)
    if splitter is None and not _is_treebank(path) and (layout := catalogue.find(catalogue.TAGGED, path, wanted)):
        return numbered(map(_from_tagged, catalogue.examples(catalogue.TAGGED, layout, wanted)))
    return read_running_text(path, splitter, whole_lines, columns)


def read_running_text(
    path: Path, splitter: Splitter | None = None, whole_lines: bool = False, columns: Sequence[str] = ()
) -> Iterator[Sentence]:
    """As `read_sentences`, but it never takes a line for a single word."""
    if _is_treebank(path):
        return read_treebank(path)
    if splitter and whole_lines:
        splitter = dataclasses.replace(splitter, lines=wrapping.SENTENCES)
    return numbered(_from_text(path, splitter, columns))


def is_running_text(path: Path, columns: Sequence[str] = ()) -> bool:
    """Tells whether a file has text in which over a third of the commas and full stops are attached to words."""
    if _is_treebank(path) or catalogue.find(catalogue.TAGGED, path, _words_alone(columns)):
        return False
    lines = _paragraphs(raw_text.open_text(path, columns[:1]), Blemishes(), wrapping.SENTENCES)
    return sum(2 * len(_ATTACHED.findall(line.text)) - len(_APART.findall(line.text)) for line in lines) > 0


def read_paragraphs(path: Path, lines: str, columns: Sequence[str] = ()) -> Iterator[Paragraph]:
    """Yields the paragraphs of a text or of a treebank, and at the end says what was read."""
    if not _is_treebank(path):
        return _reported(path, columns, "paragraph", functools.partial(_paragraphs, lines=lines))
    sentences = list(read_treebank(path))
    numbers = (paragraph[0].line_numbers[0] for paragraph in running.paragraphs(sentences))
    return map(Paragraph, running.texts(sentences), numbers)


def read_treebank(path: Path) -> Iterator[Sentence]:
    """Yields the sentences of a file of trees, and at the end says what was read."""
    if (file := open_file(path)).lines is None and file.found:
        raise UserError(f"{path}: expected CoNLL-U, CoNLL-U Plus or CoNLL-X, found {file.found[0].name}")
    count = words = 0
    for sentence in conllu.iterate(path):
        count, words = count + 1, words + len(sentence)
        yield sentence
    others = [name.upper() for name in sentence.columns if name not in conllu.COLUMNS]
    left_out = f"; left out: {', '.join(others):.200}" if others else ""
    note_once(f"{path}: read as {sentence.format}{left_out}; {plural(count, 'sentence')}, {plural(words, 'word')}")


def python_words(item: Any, number: int) -> list[str]:
    """Returns the checked words of a sentence that a program gave as a list, or as a string with spaces."""
    if not isinstance(item, str | Sequence | np.ndarray):
        raise UserError(f"sentence {number} must be a string or a list of words, not {item!r:.40}")
    words = item.split() if isinstance(item, str) else list(item)
    if not words:
        raise UserError(f"sentence {number} has no words")
    limits.check_words(len(words), f"sentence {number}")
    for word in words:
        if not isinstance(word, str) or not word or "\t" in word or "\n" in word:
            raise UserError(f"sentence {number}: {word!r} is not a word: a non-empty string with no tab or newline")
        cells.checked_text(word, "a word", f"sentence {number}")
    return words


def numbered(sentences: Iterable[Sentence]) -> Iterator[Sentence]:
    return (one.with_comments([f"# sent_id = {number}"]) for number, one in enumerate(sentences, start=1))


def _words_alone(columns: Sequence[str]) -> Wanted:
    return Wanted(use=Use.INPUT, columns=columns[:1], is_label=lambda _: False)


def _is_treebank(path: Path) -> bool:
    return open_file(path).lines is not None and conllu.is_conllu(path)


def _from_text(path: Path, splitter: Splitter | None, columns: Sequence[str]) -> Iterator[Sentence]:
    def sentences(text: raw_text.RawText, blemishes: Blemishes) -> Iterator[Sentence]:
        for chunk in _in_chunks(_paragraphs(text, blemishes, splitter.lines if splitter else wrapping.SENTENCES)):
            texts = [paragraph.text for paragraph in chunk]
            split: list[Sentences] = splitter.sentences(texts) if splitter else [[_at_spaces(line)] for line in texts]
            for paragraph, own in zip(chunk, split, strict=True):
                yield from paragraph.sentences(own, str(path))

    return _reported(path, columns, "sentence", sentences)


def _at_spaces(line: str) -> list[Token]:
    return [Token(word, [word]) for word in line.split(maxsplit=limits.WORDS)]


def _reported(
    path: Path, columns: Sequence[str], unit: str, read: Callable[[raw_text.RawText, Blemishes], Iterator[Item]]
) -> Iterator[Item]:
    text, blemishes, count = raw_text.open_text(path, columns[:1]), Blemishes(), 0
    for item in read(text, blemishes):
        count += 1
        yield item
    if not count:
        raise UserError(f"{path}: no sentences")
    note_once(f"{path}: read as {text.description}; {plural(count, unit)}")
    blemishes.report(count, unit, may_refuse=False)


def _paragraphs(text: raw_text.RawText, blemishes: Blemishes, lines: str) -> Iterator[Paragraph]:
    passages = text.passages(blemishes, with_fields=True)
    if isinstance(text, raw_text.Plain):
        for has_text, block in itertools.groupby(passages, key=lambda passage: bool(passage.lines)):
            own = (wrapping.Line(passage.lines[0], passage.number) for passage in block if has_text)
            yield from itertools.starmap(Paragraph, wrapping.paragraphs(own, lines))
        return
    comments: list[str] = []  # a row that has no text leaves its fields to the next
    for passage in passages:
        comments += _comments(passage.fields)
        for line in wrapping.paragraphs((wrapping.Line(one, passage.number) for one in passage.lines), lines):
            yield Paragraph(*line, comments)
            comments = []


def _in_chunks(paragraphs: Iterable[Paragraph]) -> Iterator[list[Paragraph]]:
    chunk: list[Paragraph] = []
    size = 0
    for paragraph in paragraphs:
        chunk.append(paragraph)
        size += len(paragraph.text)
        if size >= _CHARACTERS_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _from_tagged(example: Tagged) -> Sentence:
    assert example.origin
    layout = example.origin.layout
    assert isinstance(layout, TaggedLayout)
    fields, of_words = layout.fields(example.origin)
    tokens = [Token(word, [word]) for word in (" ".join(word.split()) for word in example.words)]
    number = example.line_numbers[0] if example.line_numbers else example.origin.rows[0].number
    sentence = Sentence.from_tokens(tokens, path=str(layout.table.path), line_number=number)
    if of_words:
        items = [{_key(name): value for name, value in own.items() if value not in ("", BLANK)} for own in of_words]
        sentence = sentence.with_misc(items)
    return sentence.with_comments(_comments(fields))


def _comments(fields: Mapping[str, Any]) -> list[str]:
    comments = []
    for name, value in fields.items():
        is_plain = isinstance(value, str) and value.isprintable()
        name = f"input_{name}" if name in ("text", "sent_id", "global.columns") else _key(name)
        comments.append(f"# {name} = {value if is_plain else json_records.dumps(value)}".rstrip())
    return comments


def _key(name: str) -> str:
    return "_".join(cells.without_surrogates(name).replace("=", " ").replace("|", " ").split())
