"""Scores vectors on word similarity and on analogies. An item with an unknown word is left out, and counted."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from glossax.embeddings.table import Vectors, blocks

_FEWEST_PAIRS = 3


def similarity(vectors: Vectors, pairs: Sequence[Sequence[str]], ratings: Sequence[float]) -> dict[str, float]:
    """Returns 100 times the rank correlation of cosines with `ratings`, and the percentage of pairs that are known."""
    rows, known = _rows(vectors, pairs)
    scores = {"similarity_coverage": 100 * len(known) / len(pairs)}
    given = np.take(ratings, known)
    if len(known) < _FEWEST_PAIRS or not np.ptp(given):
        return scores
    cosines = np.sum(vectors.units[rows[:, 0]] * vectors.units[rows[:, 1]], -1)
    return {"similarity": 100 * float(np.nan_to_num(stats.spearmanr(cosines, given).statistic))} | scores


def analogies(vectors: Vectors, questions: Sequence[Sequence[str]]) -> dict[str, float]:
    """Of questions (a, b, c, d), returns the percentage where d is nearest to b - a + c, apart from those three."""
    rows, known = _rows(vectors, questions)
    scores, units, right = {"analogy_coverage": 100 * len(known) / len(questions)}, vectors.units, 0
    if not known:
        return scores
    for block in blocks(len(rows), len(units)):
        a, b, c, d = rows[block].T
        cosines = (units[b] - units[a] + units[c]) @ units.T
        np.put_along_axis(cosines, rows[block, :3], -np.inf, 1)
        right += int(np.sum(cosines.argmax(1) == d))
    return {"analogies": 100 * right / len(known)} | scores


def _rows(vectors: Vectors, items: Sequence[Sequence[str]]) -> tuple[np.ndarray, list[int]]:
    found = [list(map(vectors.find, words)) for words in items]
    known = [index for index, rows in enumerate(found) if None not in rows]
    return np.array([found[index] for index in known], int), known
