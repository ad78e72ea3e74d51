"""The words and letters that a head has embeddings for. They are stored among its labels."""

from collections import Counter
from collections.abc import Iterable, Mapping

from glossax.tasks import growing
from glossax.text.composing import lowered
from glossax.text.private import is_private

WORDS, LETTERS = "words", "letters"

# The reserved rows of both tables. Known words and letters start at `FIRST_KNOWN`.
PADDING, UNKNOWN, OPENING, CLOSING, FIRST_KNOWN = 0, growing.UNKNOWN_ROW, 2, 3, 4


def frequent_words(words: Iterable[str]) -> list[str]:
    """Returns the words that occur twice or more, in lower case, without the private ones."""
    counts = Counter(map(lowered, words))
    return sorted(word for word, count in counts.items() if count > 1 and not is_private(word))


def letters_of(words: Iterable[str]) -> list[str]:
    return sorted(set("".join(words)))


def rows_of(items: Iterable[str], indices: Mapping[str, int]) -> list[int]:
    """Returns the row of the embedding table for each word or letter."""
    return [FIRST_KNOWN + indices[item] if item in indices else UNKNOWN for item in items]
