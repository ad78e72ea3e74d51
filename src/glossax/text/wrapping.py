"""Joins lines that were wrapped inside a paragraph, and leaves apart those that are each a sentence or a paragraph."""

import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import regex

from glossax.text.formats.tables import cells

# What a line of a text can be. With `auto`, each block of lines is examined.
AUTO, WRAPPED, PARAGRAPHS, SENTENCES = LINES = ("auto", "wrapped", "paragraphs", "sentences")

_LINES_AT_ONCE = 200
_NARROWEST, _WIDEST = 30, 200  # the widths that text is wrapped to
_SLACK = 0.9  # lines from a typeset page are full at different numbers of letters
_LONG_PARAGRAPH = 100_000  # characters; a longer one is cut at the next line that ends a sentence, or at twice this

_FINAL = regex.compile(r"(?r)\p{Sentence_Terminal}[\p{P}\s]{0,4}$")
_TERMINAL = regex.compile(r"\p{Sentence_Terminal}")
_HYPHENATED = regex.compile(r"(?r)\p{L}[-\N{SOFT HYPHEN}]$")


class Line(NamedTuple):
    text: str  # stripped, and not empty
    number: int


def paragraphs(block: Iterable[Line], lines: str) -> Iterator[Line]:
    """Yields the paragraphs of a block of lines with no blank one among them, each with its first line's number."""
    parts: list[str] = []
    first = size = 0
    for line, continues in _with_continuation(block, lines):
        first, size = (first, size + len(line.text)) if parts else (line.number, len(line.text))
        if parts and not _joins_without_space(parts[-1], line.text):
            parts.append(" ")
        parts.append(line.text)
        if not continues or size > _LONG_PARAGRAPH * (1 if _FINAL.search(line.text) else 2):
            yield Line("".join(parts), first)
            parts = []


def paragraphs_of(text: str, lines: str) -> Iterator[str]:
    for has_text, block in itertools.groupby(map(str.strip, text.splitlines()), key=bool):
        if has_text:
            yield from (paragraph.text for paragraph in paragraphs((Line(line, 0) for line in block), lines))


def _with_continuation(block: Iterable[Line], lines: str) -> Iterator[tuple[Line, bool]]:
    """Yields each line, and whether the next one continues its paragraph."""
    rest = iter(block)
    chunk = list(itertools.islice(rest, _LINES_AT_ONCE))
    before: list[str] = []  # so that the last few lines are not judged alone
    while len(chunk) > 1:
        texts = [line.text for line in chunk]
        continues = _wrapped(before + texts)[len(before) :] if lines == AUTO else [lines == WRAPPED] * (len(chunk) - 1)
        yield from zip(chunk, continues, strict=False)
        before, chunk = texts[:-1], [chunk[-1], *itertools.islice(rest, _LINES_AT_ONCE)]
    yield from ((line, False) for line in chunk)


def _wrapped(texts: Sequence[str]) -> list[bool]:
    """Returns, for each line but the last, whether it was broken because the next word did not fit.

    Text is taken to be wrapped if it has punctuation, many of its lines stop within a sentence, and most of those are
    full. Sentences on lines of their own differ too much in length for that.
    """
    widths = [_width(text[: 2 * _WIDEST]) for text in texts]
    width = sorted(widths)[round(0.9 * (len(widths) - 1))]
    is_full = [
        own + 1 + _width(_first_word(following)) > _SLACK * width
        for own, following in zip(widths, texts[1:], strict=False)
    ]
    unfinished = [full for text, full in zip(texts, is_full, strict=False) if not _FINAL.search(text)]
    is_wrapped = (
        _NARROWEST <= width <= _WIDEST
        and any(map(_TERMINAL.search, texts))
        and 3 * sum(unfinished) >= max(len(is_full), 2 * len(unfinished))
    )
    return [is_wrapped and full for full in is_full]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    letters = (letter for letter in text if unicodedata.category(letter) != "Mn")
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in letters)


def _first_word(text: str) -> str:
    return text[0] if cells.is_unspaced(text[0]) else text[:_WIDEST].split()[0]


def _joins_without_space(line: str, following: str) -> bool:
    is_unspaced = cells.is_unspaced(line[-2:]) and cells.is_unspaced(following[:2])
    return is_unspaced or bool(_HYPHENATED.search(line))
