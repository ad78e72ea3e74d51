"""Reads the two sides of a parallel text as pairs of sentences, and reads and writes the links between their words."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from glossax import limits
from glossax.alignment.links import Links, Pair
from glossax.messages import LimitError, UserError, plural, warn
from glossax.storage import files
from glossax.text.composing import composed
from glossax.text.conllu import Sentence
from glossax.text.formats import parallel, raw_text

_LINK = re.compile(r"([0-9]{1,9})([-?p])([0-9]{1,9})", re.IGNORECASE)  # `?` and `p` mark a link that is only possible


@dataclasses.dataclass(frozen=True)
class Bitext:
    source: Sequence[Sentence]
    target: Sequence[Sentence]
    lines: Sequence[int]  # each pair's line in a file of links, from 1
    kept: Sequence[int]  # the index of each pair's sentence among those of the source

    @functools.cached_property
    def pairs(self) -> list[Pair]:
        return [(_words(one), _words(other)) for one, other in zip(self.source, self.target, strict=True)]

    def only(self, indices: Sequence[int]) -> "Bitext":
        source, target = ([side[index] for index in indices] for side in (self.source, self.target))
        return Bitext(source, target, [self.lines[i] for i in indices], [self.kept[i] for i in indices])

    def write_links(self, links: Iterable[Links]) -> Iterator[str]:
        for (last, line), own in zip(itertools.pairwise([0, *self.lines]), links, strict=True):
            yield "\n" * (line - last - 1) + " ".join(f"{i}-{j}" for i, j in sorted(own)) + "\n"

    def read_links(self, path: Path) -> tuple[list[Links], list[Links]]:
        """Returns the sure links of each pair, and those that are sure or possible."""
        texts = {number: text.replace(",", " ").split() for number, text in files.read_lines(path)}
        stray = {number for number, items in texts.items() if items} - set(self.lines)
        if stray or max(texts, default=0) < self.lines[-1]:
            fault = f"line {min(stray):,} belongs to no pair" if stray else f"it has {plural(len(texts), 'line')}"
            raise UserError(
                f"{path} must have a line of links for each of {plural(len(self.lines), 'pair')}, but {fault}"
            )

        sure, possible = [], []
        for number, (source, target) in zip(self.lines, self.pairs, strict=True):
            marked = {}
            for item in texts.get(number, ()):
                if not (match := _LINK.fullmatch(item)):
                    raise UserError(f"{path}:{number}: expected a link such as 0-2, found {item!r:.40}")
                if int(match[1]) >= len(source) or int(match[3]) >= len(target):
                    raise UserError(
                        f"{path}:{number}: the link {item} does not fit sentences of {len(source):,} and "
                        f"{len(target):,} words. Links count from 0, and name the source word first"
                    )
                marked[int(match[1]), int(match[3])] = match[2]
            sure.append({link for link, mark in marked.items() if mark == "-"})
            possible.append(set(marked))
        return sure, possible


def limited(sentences: Iterable[Sentence]) -> list[Sentence]:
    """Returns the sentences of one side, or raises LimitError as soon as there are too many or one is too long."""
    side = []
    for sentence in sentences:
        side.append(sentence)
        if len(sentence) > limits.ALIGNED_WORDS:
            raise LimitError(
                f"{sentence.place()}: a sentence of {len(sentence):,} words; the limit for aligning is "
                f"{limits.ALIGNED_WORDS:,}, so split it and its translation"
            )
        if len(side) > limits.ALIGNED_PAIRS:
            raise LimitError(f"{sentence.path}: the limit for aligning is {limits.ALIGNED_PAIRS:,} pairs; give a part")
    return side


def paired(source: Sequence[Sentence], target: Sequence[Sentence], paths: tuple[Path, Path]) -> Bitext:
    """Pairs the sentences in order, or raises UserError if they cannot be translations of each other.

    Two texts that end on the same line are paired by line, so a translation may be missing.
    """
    source_lines, target_lines = ([one.line_numbers[0] for one in side] for side in (source, target))
    is_by_line = all(map(_is_plain, paths)) and source_lines[-1] == target_lines[-1]
    kept, lines = list(range(len(source))), list(range(1, len(source) + 1))
    if is_by_line and (source_lines == target_lines or len(source) != len(target)):
        both = set(source_lines) & set(target_lines)
        if alone := set(source_lines) ^ set(target_lines):
            warn(f"left out {plural(len(alone), 'line')} that only one side has; the first is line {min(alone):,}")
        kept, lines = [index for index, line in enumerate(source_lines) if line in both], sorted(both)
        source, target = [source[index] for index in kept], [one for one in target if one.line_numbers[0] in both]
    parallel.check(*map(parallel.side_of, paths, (source, target)))
    return _not_too_large(Bitext(source, target, lines, kept))


def joined(parts: Sequence[Bitext]) -> Bitext:
    source, target = (
        limited(one for part in parts for one in part.source),
        [one for part in parts for one in part.target],
    )
    return _not_too_large(Bitext(source, target, range(1, len(source) + 1), range(len(source))))


def _not_too_large(text: Bitext) -> Bitext:
    if (cells := sum(len(a) * len(b) for a, b in zip(text.source, text.target, strict=True))) > limits.ALIGNED_CELLS:
        raise LimitError(
            f"{text.target[-1].path}: its words could be linked in {cells:,} ways; the limit is "
            f"{limits.ALIGNED_CELLS:,}, so split long sentences or give a part"
        )
    return text


def _is_plain(path: Path) -> bool:
    try:
        return isinstance(raw_text.open_text(path), raw_text.Plain)
    except UserError:  # a table of words has no column of text
        return False


def _words(sentence: Sentence) -> list[str]:
    return list(map(composed, sentence.words))
