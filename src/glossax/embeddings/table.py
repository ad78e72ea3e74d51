"""A table of word vectors, and word2vec's text format."""

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from glossax import limits
from glossax.messages import UserError, note_once, plural
from glossax.storage import files
from glossax.text.composing import composed, lowered

# An unseen word borrows from up to so many words that share at least so many letters with either of its ends.
_RELATIVES, _SHARED_LETTERS = 8, 3
_CELLS_AT_ONCE = 2**24


@dataclasses.dataclass(frozen=True, eq=False)
class Vectors:
    words: Sequence[str]  # the most frequent first
    values: np.ndarray  # [words, width]

    @property
    def width(self) -> int:
        return self.values.shape[1]

    @functools.cached_property
    def units(self) -> np.ndarray:
        return unit(self.values)

    def find(self, word: str) -> int | None:
        """Returns the row of the word as it is written, or else of its most frequent spelling in any case."""
        return self._rows.get(composed(word), self._rows_in_any_case.get(lowered(word)))

    def guess(self, word: str) -> np.ndarray:
        """Returns the mean direction of the known words that begin or end most like this one, or else zeros."""
        key, rows = lowered(word), []
        for (spellings, places), own in zip(self._sorted, (key, key[::-1]), strict=True):
            at = bisect.bisect(spellings, own)
            beside = spellings[max(at - 1, 0) : at + 1]
            shared = max((_shared_start(own, other) for other in beside), key=len)
            if len(shared) >= _SHARED_LETTERS:
                start, end = (bisect.bisect_left(spellings, shared + last) for last in ("", "\U0010ffff"))
                rows += np.sort(places[start:end])[:_RELATIVES].tolist()
        return unit(self.units[rows].sum(0))

    def neighbours(self, word: str, count: int, among: int | None = None) -> list[tuple[str, float]]:
        """Returns the nearest other words by cosine, of the first `among` of the table."""
        if (row := self.find(word)) is None:
            return []
        cosines = self.units[:among] @ self.units[row]
        (best,) = highest(cosines[None], count + 1)
        return [(self.words[other], float(cosines[other])) for other in best if other != row][:count]

    def lines(self) -> Iterator[str]:
        yield f"{len(self.words)} {self.width}\n"
        numbers = " %.5g" * self.width
        yield from (
            f"{word}{numbers % tuple(row.tolist())}\n" for word, row in zip(self.words, self.values, strict=True)
        )

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return _first_rows(self.words)

    @functools.cached_property
    def _rows_in_any_case(self) -> dict[str, int]:
        return _first_rows(map(lowered, self.words))

    @functools.cached_property
    def _sorted(self) -> list[tuple[Sequence[str], np.ndarray]]:
        """The words in order with their rows, and the same for the words spelled backwards."""
        sides = (sorted((word[::step], row) for word, row in self._rows_in_any_case.items()) for step in (1, -1))
        return [([word for word, _ in side], np.array([row for _, row in side])) for side in sides]


def unit(values: np.ndarray) -> np.ndarray:
    return values / np.maximum(np.linalg.norm(values, axis=-1, keepdims=True), 1e-12)


def highest(scores: np.ndarray, count: int) -> np.ndarray:
    """Returns the columns [rows, up to count] of each row's highest scores, the highest first."""
    count = min(count, scores.shape[1])
    best = np.argpartition(scores, -count, axis=1)[:, -count:]
    return np.take_along_axis(best, np.argsort(-np.take_along_axis(scores, best, 1), axis=1), 1)


def blocks(rows: int, columns: int) -> Iterator[slice]:
    """Divides the rows of a matrix that would be too large to compute whole."""
    step = max(_CELLS_AT_ONCE // columns, 1)
    return (slice(start, start + step) for start in range(0, rows, step))


def read(path: Path) -> Vectors:
    """Reads the start of a file that has a word and its numbers on each line, with or without a line of sizes."""
    if files.plain_name(path).lower().endswith(".bin"):
        raise UserError(f"{path} is a binary model; give its vectors as text, which is usually a .vec file")
    lines = ((number, cells) for number, line in files.read_lines(path) if (cells := _cells(line)))
    start, promised = list(itertools.islice(lines, 2)), 0
    if start and len(sizes := start[0][1]) == 2 and "".join(sizes).isdecimal():
        start, promised, width = start[1:], int(sizes[0]), int(sizes[1])
    else:
        width = len(start[0][1]) - 1 if start else 0
    if not start or width < 2:
        raise UserError(f"{path} has no vectors; each line should be a word and its numbers, with spaces between")

    most, found = max(limits.VECTOR_CELLS // width, 1), list[tuple[str, np.ndarray]]()
    for number, cells in itertools.chain(start, lines):
        if len(found) == most:
            note_once(f"{path}: using its first {plural(most, 'word')}")
            break
        found.append(_entry(cells, width, f"{path}:{number}"))
    if len(found) < min(promised, most):
        raise UserError(f"{path} is cut short: its first line promises {promised:,} words, and it has {len(found):,}")
    return Vectors([word for word, _ in found], np.stack([row for _, row in found]))


def _cells(line: str) -> list[str]:
    """Only a space or a tab separates, since published vectors have words such as the no-break space."""
    return list(filter(None, line.replace("\t", " ").split(" ")))


def _entry(cells: Sequence[str], width: int, place: str) -> tuple[str, np.ndarray]:
    try:
        with np.errstate(over="ignore"):
            row = np.array(cells[1:], np.float32)
    except ValueError:
        row = np.zeros(0, np.float32)
    if len(row) != width or not np.isfinite(row).all():
        raise UserError(f"{place}: expected a word and {plural(width, 'number')}, found {' '.join(cells)!r:.60}")
    return composed(cells[0]), row


def _shared_start(one: str, other: str) -> str:
    return "".join(a for a, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _first_rows(words: Iterable[str]) -> dict[str, int]:
    return {word: row for row, word in reversed(list(enumerate(words)))}
