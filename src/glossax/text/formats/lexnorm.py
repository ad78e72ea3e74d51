"""Reads and writes lexical normalisation data: social media posts, with a normal form for each word.

The formats are LexNorm2015's JSON, and MultiLexNorm's lines of `word<TAB>normal form`.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from glossax import limits
from glossax.messages import UserError
from glossax.storage import files
from glossax.text.composing import composed
from glossax.text.formats import delimited, json_records

_HEADERS = (
    {"raw", "input", "word", "token", "original", "source", "noisy"},
    {"norm", "output", "normal", "normalized", "normalised", "normalization", "normalisation", "target", "gold"},
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Post:
    words: Sequence[str]
    # The normal form of each word. One with spaces splits the word, an empty one joins the word to the one before, and
    # None means that the word is not annotated.
    targets: Sequence[str | None]
    path: str
    line_numbers: Sequence[int] = ()
    record: dict[str, Any] | None = None  # the object that it came from, if the file is JSON
    confidences: Sequence[float] = ()

    @classmethod
    def from_words(cls, words: Sequence[str], path: str, line_numbers: Sequence[int]) -> "Post":
        return cls(words=words, targets=[None] * len(words), path=path, line_numbers=line_numbers)

    @property
    def sources(self) -> Sequence[str]:
        """The words, in the form that is compared with `targets`.

        They are lower-cased for LexNorm2015, whose targets are all in lower case, and are otherwise as written.
        """
        return self.words if self.record is None else [word.lower() for word in self.words]

    def composed_pairs(self) -> list[tuple[str, str | None]]:
        """Returns each source and its target in NFC, the form in which they are looked up and compared."""
        pairs = zip(self.sources, self.targets, strict=True)
        return [(composed(source), None if target is None else composed(target)) for source, target in pairs]

    def place(self, word: int = 0) -> str:
        return f"{self.path}:{self.line_numbers[word]}" if self.line_numbers else self.path


def has_a_word_a_line(path: Path) -> bool:
    """Returns whether the file is in LexNorm2015's or MultiLexNorm's format, as opposed to running text."""
    if json_records.is_json(path) or files.plain_name(path).lower().endswith(".norm"):
        return True
    lines = "\n".join(line for _, line in delimited.first_lines(path)).strip("\n").split("\n")
    filled = [line for line in lines if line.strip()]
    single_words = len(filled) < len(lines) and all(" " not in line.strip() for line in filled)
    return single_words or 2 * sum("\t" in line for line in filled) > len(filled)


def iterate(path: Path) -> Iterator[Post]:
    count = 0
    for post in _json_posts(path) if json_records.is_json(path) else _column_posts(path):
        count += 1
        yield post
    if not count:
        raise UserError(f"{path}: no posts")


def write(posts: Iterable[Post]) -> Iterator[str]:
    in_json = False
    for post in posts:
        if post.record is None:
            extras = [f"\t{confidence:.4f}" for confidence in post.confidences] or [""] * len(post.words)
            rows = zip(post.words, post.targets, extras, strict=True)
            yield "".join(f"{w}\n" if to is None else f"{w}\t{to}{extra}\n" for w, to, extra in rows) + "\n"
            continue
        record = post.record | {"output": list(post.targets)}
        if post.confidences:
            record["confidence"] = [round(confidence, 4) for confidence in post.confidences]
        yield (",\n" if in_json else "[\n") + json_records.dumps(record)
        in_json = True
    if in_json:
        yield "\n]\n"


def _json_posts(path: Path) -> Iterator[Post]:
    for place, record in json_records.read(path):
        words, targets = record.get("input"), record.get("output")
        if not isinstance(words, list) or not words:
            raise UserError(f"{place}: input must be a list of words")
        limits.check_words(len(words), place)
        if targets is None:
            targets = [None] * len(words)
        if not isinstance(targets, list) or len(targets) != len(words):
            raise UserError(f"{place}: output must be a list with an entry for each of the {len(words)} words of input")
        yield Post(
            words=[json_records.text(word, "a word", place) for word in words],
            targets=[
                None if one is None else _tidy(json_records.text(one, "a word", place).lower()) for one in targets
            ],
            path=place,
            record=record,
        )


def _column_posts(path: Path) -> Iterator[Post]:
    block: list[tuple[int, str, str | None]] = []

    def post() -> Post:
        numbers, words, targets = zip(*block, strict=True)
        block.clear()
        return Post(words=words, targets=targets, path=str(path), line_numbers=numbers)

    header_line = _header_line(path)
    for number, row in delimited.TABS.read(path):
        if number <= header_line:
            continue
        if delimited.is_empty(row):
            if block:
                yield post()
            continue
        extra = delimited.trimmed(row)[2:]
        if len(extra) > 1 or (extra and not extra[0].replace(".", "", 1).isdecimal()):  # a number is a confidence
            raise UserError(f"{path}:{number}: expected a word and its normal form, found {2 + len(extra)} columns")
        if not row[0].strip(" "):
            raise UserError(f"{path}:{number}: a normal form without a word")
        block.append((number, row[0].strip(" "), _tidy(row[1]) if len(row) > 1 else None))
        limits.check_words(len(block), f"{path}:{block[0][0]}")
    if block:
        yield post()


def _header_line(path: Path) -> int:
    """Returns the line number of the header, or 0 if there is none.

    Only the first line that has two or more cells can be the header.
    """
    for number, line in delimited.first_lines(path)[:10]:
        row = delimited.trimmed(line.split("\t"))
        if len(row) > 1:
            is_header = all(delimited.fold(cell) in names for cell, names in zip(row, _HEADERS, strict=False))
            return number if is_header else 0
    return 0


def _tidy(target: str) -> str:
    return " ".join(filter(None, target.split(" ")))
