"""How well a normal form fits between its neighbours, by the bigrams of the normalised training posts (as in MoNoise).

Words and bigrams are counted in hashed buckets. Many share a bucket, so a model does not store its posts' word order.
"""

import itertools
import math
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping

from glossax.text.private import is_private

EDGE = "\n"  # the neighbour of a post's first and last words

_BUCKETS = 2**20
_TOTAL = "total"
_SMOOTHING = 0.3


def count(texts: Iterable[str]) -> Counter[str]:
    """Returns the counts of the words and bigrams of `texts`, by bucket."""
    counts = Counter[str]()
    for text in texts:
        words = [EDGE, *itertools.filterfalse(is_private, text.split()), EDGE]
        counts.update(map(_bucket, words))
        counts.update(itertools.starmap(_bucket, itertools.pairwise(words)))
        counts[_TOTAL] += len(words)
    return counts


def fit_between(counts: Mapping[str, int], before: str, form: str, after: str) -> tuple[float, float]:
    """Returns the smoothed pointwise mutual information of `form` with the text on each side of it."""
    words = form.split() or [""]
    left, right = before.rpartition(" ")[2], after.partition(" ")[0]
    return _association(counts, left, words[0]), _association(counts, words[-1], right)


def _association(counts: Mapping[str, int], first: str, second: str) -> float:
    expected = counts.get(_bucket(first), 0) * counts.get(_bucket(second), 0) / counts.get(_TOTAL, 1)
    return math.log((counts.get(_bucket(first, second), 0) + _SMOOTHING) / (expected + _SMOOTHING))


def _bucket(*words: str) -> str:
    return str(zlib.crc32(" ".join(words).encode()) % _BUCKETS)
