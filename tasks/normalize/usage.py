"""What word vectors say of a noisy word's candidates. A word and its normal form are used alike, as MoNoise found."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from glossax.embeddings.table import Vectors

FEATURES = 4

_NEIGHBOURS, _COMMON_WORDS = 20, 20_000


@functools.lru_cache(2**16)
def alike(vectors: Vectors, word: str) -> list[str]:
    """Returns the word's nearest common words, of those that share a letter with it."""
    near = vectors.neighbours(word, _NEIGHBOURS, _COMMON_WORDS)
    return [other for other, _ in near if not set(word).isdisjoint(other)]


def features(vectors: Vectors, forms: Sequence[str]) -> np.ndarray:
    """Returns [forms, FEATURES] for the candidates of the first form."""
    rows, found = list(map(vectors.find, forms)), np.zeros((len(forms), FEATURES), np.float32)
    commonness = [0 if row is None else 1 - math.log(row + 10) / math.log(4 * len(vectors.words) + 40) for row in rows]
    found[:, 0], found[:, 1] = 2 * np.array(commonness), 2 * commonness[0]
    for number, row in enumerate(rows[1:], start=1):
        if row is not None and rows[0] is not None:
            found[number, 2:] = (
                2 * vectors.units[row] @ vectors.units[rows[0]],
                forms[number] in alike(vectors, forms[0]),
            )
    return found
