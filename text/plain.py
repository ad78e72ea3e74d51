"""Text without annotation: documents to pretrain on, and sentences to predict on."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glossax.text import conllu, files, limits, splitting
from glossax.text.conllu import Sentence
from glossax.text.messages import UserError


class Paragraph(NamedTuple):
    document: int
    text: str


def read_paragraphs(paths: Sequence[Path]) -> Iterator[Paragraph]:
    """A line is a paragraph; a blank line or the end of a file ends a document. CoNLL-U gives its sentences."""
    document = 0
    for path in paths:
        lines: Iterable[str]
        if conllu.is_conllu(path):
            lines = (" ".join(sentence.words) for sentence in conllu.iterate(path))
        else:
            lines = (line for _, line in files.read_lines(path))
        for line in lines:
            if text := line.strip():
                yield Paragraph(document, text)
            else:
                document += 1
        document += 1


def check_text(paths: Sequence[Path]) -> None:
    """Read the files through, so that a bad line is found before any work is done."""
    if not sum(1 for _ in read_paragraphs(paths)):
        raise UserError(f"{', '.join(map(str, paths))}: no text")


def sample_paragraphs(paths: Sequence[Path], max_bytes: int | None, seed: int) -> Iterator[Paragraph]:
    """A random sample of documents, in their original order, with at most `max_bytes` of text (None for all).

    A document larger than a tenth of the sample counts as several, cut between paragraphs. Without that, a file with
    no blank lines could only be taken whole or not at all.
    """
    if max_bytes is None:
        yield from read_paragraphs(paths)
        return

    sizes: list[int] = []
    for part, size, _ in _parts(paths, max_bytes // 10):
        if part == len(sizes):
            sizes.append(0)
        sizes[part] += size

    chosen = np.zeros(len(sizes), bool)
    room = max_bytes
    for index in np.random.default_rng(seed).permutation(len(sizes)):
        if sizes[index] <= room:
            chosen[index] = True
            room -= sizes[index]
    if not chosen.any():
        raise UserError(f"data.max_bytes is {max_bytes:,}, but the smallest part of the text has {min(sizes):,} bytes")
    yield from (Paragraph(part, text) for part, _, text in _parts(paths, max_bytes // 10) if chosen[part])


def _parts(paths: Sequence[Path], limit: int) -> Iterator[tuple[int, int, str]]:
    """Each paragraph as (part, bytes, text), where a part is a document, or as much of one as fits in `limit`."""
    part, filled, previous = -1, 0, -1
    for document, text in read_paragraphs(paths):
        size = len(text.encode())
        if document != previous or filled + size > limit:
            part, filled, previous = part + 1, 0, document
        filled += size
        yield part, size, text


def read_sentences(path: Path, rules: splitting.Rules | None = None, whole_lines: bool = False) -> Iterator[Sentence]:
    """CoNLL-U, or else text. Without `rules`, that has a sentence on each line and spaces between its words.

    With them, each line is split into words, and unless `whole_lines` into sentences.
    """
    if conllu.is_conllu(path):
        yield from conllu.iterate(path)
        return
    is_empty = True
    for number, line in files.read_lines(path):
        if line.strip():
            is_empty = False
            yield from split_line(line, str(path), number, rules, whole_lines)
    if is_empty:
        raise UserError(f"{path}: no sentences")


def split_line(line: str, path: str, number: int, rules: splitting.Rules | None, whole: bool) -> Iterator[Sentence]:
    if rules is None:
        words = line.split(maxsplit=limits.WORDS)
        limits.check_words(len(words), f"{path}:{number}")
        yield Sentence.from_words(words, path=path, line_number=number)
        return
    tokens = splitting.split_tokens(line, rules)
    for sentence in [tokens] if whole else splitting.split_sentences(tokens):
        limits.check_words(len(sentence), f"{path}:{number}")
        yield Sentence.from_tokens(sentence, path=path, line_number=number)
