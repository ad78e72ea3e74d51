"""Reads sentences to annotate, from any format that has their words or their text."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from glossax import limits
from glossax.messages import UserError, note_once, plural
from glossax.text import conllu, splitting
from glossax.text.conllu import BLANK, Sentence
from glossax.text.formats import catalogue, raw_text
from glossax.text.formats.blemishes import Blemishes
from glossax.text.formats.layout import Use, Wanted
from glossax.text.formats.tables import cells, json_records
from glossax.text.formats.tables.opening import open_file
from glossax.text.formats.words.tagged import Tagged, TaggedLayout


def read_sentences(
    path: Path, rules: splitting.Rules | None = None, whole_lines: bool = False, columns: Sequence[str] = ()
) -> Iterator[Sentence]:
    """Yields the sentences of a file of trees, of words, or of text.

    Without `rules`, text has a sentence on each line and spaces between its words. With `rules`, each line is split
    into words and, unless `whole_lines`, into sentences. Outside a treebank, sentences get a `sent_id` from 1, and the
    other fields of their rows become comments, or items of MISC.
    """
    wanted = Wanted(use=Use.INPUT, columns=columns[:1], is_label=lambda _: False)
    if rules is None and not _is_treebank(path) and (layout := catalogue.find(catalogue.TAGGED, path, wanted)):
        return _numbered(map(_from_tagged, catalogue.examples(catalogue.TAGGED, layout, wanted)))
    return read_running_text(path, rules, whole_lines, columns)


def read_running_text(
    path: Path, rules: splitting.Rules | None = None, whole_lines: bool = False, columns: Sequence[str] = ()
) -> Iterator[Sentence]:
    """As `read_sentences`, but it never takes a line for a single word."""
    return read_treebank(path) if _is_treebank(path) else _numbered(_from_text(path, rules, whole_lines, columns[:1]))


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


def split_line(line: str, path: str, number: int, rules: splitting.Rules | None, whole: bool) -> Iterator[Sentence]:
    if rules is None:
        words = line.split(maxsplit=limits.WORDS)
        limits.check_words(len(words), f"{path}:{number}")
        yield Sentence.from_tokens([splitting.Token(word, [word]) for word in words], path=path, line_number=number)
        return
    tokens = splitting.split_tokens(line, rules)
    for sentence in [tokens] if whole else splitting.split_sentences(tokens):
        limits.check_words(len(sentence), f"{path}:{number}")
        yield Sentence.from_tokens(sentence, path=path, line_number=number)


def _is_treebank(path: Path) -> bool:
    return open_file(path).lines is not None and conllu.is_conllu(path)


def _numbered(sentences: Iterable[Sentence]) -> Iterator[Sentence]:
    return (one.with_comments([f"# sent_id = {number}"]) for number, one in enumerate(sentences, start=1))


def _from_text(path: Path, rules: splitting.Rules | None, whole: bool, columns: Sequence[str]) -> Iterator[Sentence]:
    text, blemishes = raw_text.open_text(path, columns), Blemishes()
    comments: list[str] = []  # a row that has no text leaves its fields to the next
    count = 0
    for passage in text.passages(blemishes, with_fields=True):
        comments += _comments(passage.fields)
        for line in passage.lines:
            for sentence in split_line(line, str(path), passage.number, rules, whole):
                yield sentence.with_comments(comments)
                comments, count = [], count + 1
    if not count:
        raise UserError(f"{path}: no sentences")
    note_once(f"{path}: read as {text.description}; {plural(count, 'sentence')}")
    blemishes.report(count, "sentence", may_refuse=False)


def _from_tagged(example: Tagged) -> Sentence:
    assert example.origin
    layout = example.origin.layout
    assert isinstance(layout, TaggedLayout)
    fields, of_words = layout.fields(example.origin)
    tokens = [splitting.Token(word, [word]) for word in (" ".join(word.split()) for word in example.words)]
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
