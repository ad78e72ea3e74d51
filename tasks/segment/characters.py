"""What a segmenter knows of each character of a text. Spaces take no position: each is a feature of the one before."""

import functools
import itertools
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np
import regex

from glossax.text import sentence_ends, splitting
from glossax.text.composing import composed
from glossax.text.packing import Arrays
from glossax.text.sentence_ends import Mark
from glossax.text.splitting import Token

UNKNOWN = 0  # the id of a character that training had at most once

# The classes of `cuts`: what ends with a character.
INSIDE, TOKEN, MULTIWORD = range(3)
BIGRAM_BUCKETS = 2**16
LONGEST_WORD = 12  # that the lexicon holds

_CATEGORIES = ("Lu", "Ll", "L", "M", "N", "Ps", "Pe", "Pi", "Pf", "Pd", "P", "S", "")
_SCRIPTS = [regex.compile(rf"\p{{{name}}}") for name in ("Han", "Hiragana", "Katakana", "Latin", "Sentence_Terminal")]
_LENGTHS = 7  # longer words count as one of 6 letters

# The columns of the array `cues`, and how many values each has. Trained weights depend on their order.
CUES = {
    "category": len(_CATEGORIES),
    "script": len(_SCRIPTS) + 1,
    "space_after": 2,
    "unicode_cut": 2,
    "mark": len(Mark),
    "word_ending": _LENGTHS,  # the longest word of the lexicon that ends with this character
    "word_following": _LENGTHS,  # that starts with the next one
    "word_crossing": _LENGTHS,  # that has both
}


class Characters:
    """The characters of a paragraph, in NFC and without its spaces."""

    def __init__(self, paragraph: str) -> None:
        self.written_runs = paragraph.split()
        self.runs = list(map(composed, self.written_runs))
        self.text = "".join(self.runs)
        self.space_after = np.zeros(len(self.text), bool)
        self.space_after[np.cumsum(list(map(len, self.runs)), dtype=int) - 1] = True

        tokens = [
            Token(run[start:end], (), end == len(run))
            for run in self.runs
            for start, end in itertools.pairwise([0, *splitting.unicode_cuts(run), len(run)])
        ]
        ends = np.cumsum([len(token.form) for token in tokens], dtype=int) - 1
        self.unicode_cut, self.marks = np.zeros(len(self.text), bool), np.zeros(len(self.text), np.int32)
        self.unicode_cut[ends], self.marks[ends] = True, sentence_ends.marks(tokens)


class Lexicon:
    """The tokens of the training data, in lower case."""

    def __init__(self, words: Iterable[str]) -> None:
        self.words = set(words)
        self._beginnings = {word[:end] for word in self.words for end in range(1, len(word) + 1)}

    def matches(self, runs: Sequence[str]) -> Iterator[tuple[int, int]]:
        """Yields the start and end, in the joined runs, of each word that occurs within a run."""
        offset = 0
        for run in map(lower, runs):
            for start in range(len(run)):
                end = start + 1
                while end <= len(run) and (part := run[start:end]) in self._beginnings:
                    if part in self.words:
                        yield offset + start, offset + end
                    end += 1
            offset += len(run)


def lower(text: str) -> str:
    """Returns the text in lower case, with as many characters as it had."""
    lowered = text.lower()
    return lowered if len(lowered) == len(text) else "".join(letter.lower()[0] for letter in text)


def arrays(own: Characters, ids: dict[str, int], lexicon: Lexicon, hidden: Collection[tuple[int, int]] = ()) -> Arrays:
    """Returns the network's inputs for each character. The words of the lexicon at the spans `hidden` are ignored."""
    lowered = lower(own.text)
    ending, following, crossing = ([0] * (len(lowered) + 1) for _ in range(3))
    for start, end in lexicon.matches(own.runs):
        if (start, end) not in hidden:
            length = min(end - start, _LENGTHS - 1)
            ending[end - 1], following[start - 1] = max(ending[end - 1], length), length
            for index in range(start, end - 1):
                crossing[index] = max(crossing[index], length)
    classes = np.array(list(map(_classes, own.text)), np.int32).reshape(-1, 2)
    cues = [*classes.T, own.space_after, own.unicode_cut, own.marks, ending[:-1], following[:-1], crossing[:-1]]

    points = np.fromiter(map(ord, lowered), np.uint64, len(lowered))
    after = np.where(own.space_after, ord(" "), np.roll(points, -1))
    before = np.where(np.roll(own.space_after, 1), ord(" "), np.roll(points, 1))
    return {
        "ids": np.array([ids.get(letter, UNKNOWN) for letter in lowered], np.int32),
        "bigrams": np.stack([_bucket(before, points), _bucket(points, after)], axis=1),
        "cues": np.stack(cues, axis=1).astype(np.int32),
    }


def _bucket(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    mixed = ((first.astype(np.uint64) << np.uint64(21)) + second.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    return ((mixed >> np.uint64(40)) % np.uint64(BIGRAM_BUCKETS)).astype(np.int32)


@functools.lru_cache(2**16)
def _classes(letter: str) -> tuple[int, int]:
    category = unicodedata.category(letter)
    script = next((index for index, pattern in enumerate(_SCRIPTS) if pattern.match(letter)), len(_SCRIPTS))
    return next(index for index, name in enumerate(_CATEGORIES) if category.startswith(name)), script
