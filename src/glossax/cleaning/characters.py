"""Many paragraphs as one array, so that a corpus is judged with no Python loop over its characters."""

import enum
import functools
import sys
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from glossax.text.composing import composed


class Kind(enum.IntEnum):
    SPACE = 0  # also what is invisible
    SYMBOL = 1
    DIGIT = 2
    LETTER = 3  # with the marks on letters
    UNSPACED = 4  # a letter of a script that has no spaces between words


_PATTERNS = {
    Kind.SYMBOL: r"[\pP\pS]+",
    Kind.DIGIT: r"\pN+",
    Kind.LETTER: r"[\pL\pM\u200c\u200d]+",
    Kind.UNSPACED: r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Line_Break=SA}]+",
}
_CASED_END = 0x1F000  # no later character has a lower case


class Ragged(NamedTuple):
    """A sequence of values for each of so many `paragraphs`."""

    values: np.ndarray
    owners: np.ndarray  # each value's paragraph, in ascending order
    paragraphs: int

    def where(self, is_kept: np.ndarray) -> "Ragged":
        return Ragged(self.values[is_kept], self.owners[is_kept], self.paragraphs)

    def of(self, values: np.ndarray) -> "Ragged":
        return self._replace(values=values)

    def sums(self) -> np.ndarray:
        return np.bincount(self.owners, self.values, self.paragraphs)

    def lengths(self) -> np.ndarray:
        return np.bincount(self.owners, minlength=self.paragraphs)

    def places(self) -> np.ndarray:
        """Each value's position within its paragraph."""
        lengths = self.lengths()
        return np.arange(len(self.values)) - (np.cumsum(lengths) - lengths)[self.owners]

    def padded(self, width: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns all values with `width` zeros around each paragraph's, and where the values are among them."""
        places = np.arange(len(self.values)) + width * (self.owners + 1)
        stream = np.zeros(len(self.values) + width * (self.paragraphs + 1), self.values.dtype)
        stream[places] = self.values
        return stream, places

    def grams(self, length: int) -> "Ragged":
        """Returns a hash of each value with the `length - 1` before it in its paragraph."""
        stream, places = self.padded(length)
        stream = stream.astype(np.uint64)
        hashes = stream[length - 1 :].copy()
        for back in range(1, length):
            hashes *= np.uint64(0x100000001B3)
            hashes += stream[length - 1 - back : len(stream) - back]
        return self.of(mixed(hashes[places - (length - 1)] + np.uint64(length << 56)))


def encode(paragraphs: Sequence[str]) -> Ragged:
    """Returns the code points of the paragraphs in NFC, each followed by a space."""
    texts = [composed(text) + " " for text in paragraphs]
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "replace"), np.uint32)
    return Ragged(codes, np.repeat(np.arange(len(texts)), np.fromiter(map(len, texts), int)), len(texts))


def letters(text: Ragged) -> Ragged:
    """Returns the letters in lower case, with a 0 after each word."""
    is_letter = kinds(text.values) >= Kind.LETTER
    return text.of(np.where(is_letter, lowered(text.values), 0)).where(is_letter | np.roll(is_letter, 1))


def kinds(codes: np.ndarray) -> np.ndarray:
    return _tables()[0][codes]


def lowered(codes: np.ndarray) -> np.ndarray:
    return _tables()[1][codes]


def mixed(values: np.ndarray) -> np.ndarray:
    """Returns a 64-bit hash of each integer, by the finaliser of SplitMix64."""
    values = values.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values ^= values >> np.uint64(shift)
        values *= np.uint64(factor)
    return values ^ (values >> np.uint64(31))


def find(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Returns where each wanted value is in the sorted `keys`, or -1."""
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, places, -1)


@functools.cache
def _tables() -> tuple[np.ndarray, np.ndarray]:
    codes = np.arange(sys.maxunicode + 1, dtype=np.uint32)
    everything = codes.tobytes().decode("utf-32-le", "surrogatepass")
    found = np.zeros(len(codes), np.uint8)
    for kind, pattern in _PATTERNS.items():
        for match in regex.finditer(pattern, everything):
            found[match.start() : match.end()] = kind
    codes[:_CASED_END] = [ord(character.lower()[0]) for character in everything[:_CASED_END]]
    return found, codes
