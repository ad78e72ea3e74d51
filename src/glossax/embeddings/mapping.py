"""Maps the word vectors of two languages into one space. `pairs` [entries, 2] are rows of the source and the target."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from glossax.embeddings.table import blocks, highest, unit

Sides = tuple[np.ndarray, np.ndarray]

_NEIGHBOURS = 10
_FREQUENT_WORDS = 20_000  # a word's neighbours in the other language are sought among these
_INDUCING_WORDS, _ROUNDS = 5000, 10
_RIDGE = 1e-3


def normalised(values: np.ndarray) -> np.ndarray:
    units = unit(values)
    return unit(units - units.mean(0))


def least_squares(source: np.ndarray, target: np.ndarray, pairs: np.ndarray) -> Sides:
    """Any linear map (Mikolov, Le and Sutskever 2013)."""
    return unit(source @ linalg.lstsq(source[pairs[:, 0]], target[pairs[:, 1]])[0]), target


def procrustes(source: np.ndarray, target: np.ndarray, pairs: np.ndarray) -> Sides:
    """A rotation (Smith and others 2017)."""
    return source @ linalg.orthogonal_procrustes(source[pairs[:, 0]], target[pairs[:, 1]])[0], target


def self_learning(source: np.ndarray, target: np.ndarray, pairs: np.ndarray) -> Sides:
    """Adds frequent words that are each other's nearest, and rotates again (Artetxe, Labaka and Agirre 2018)."""
    grown = pairs
    for _ in range(_ROUNDS):
        mapped, _ = procrustes(source, target, grown)
        first, second = mapped[:_INDUCING_WORDS], target[:_INDUCING_WORDS]
        scores = 2 * first @ second.T - _density(first, second)[:, None] - _density(second, first)
        forward = scores.argmax(1)
        mutual = np.flatnonzero(scores.argmax(0)[forward] == np.arange(len(first)))
        mutual = mutual[~np.isin(mutual, pairs[:, 0])]
        before, grown = grown, np.concatenate([pairs, np.stack([mutual, forward[mutual]], 1)])
        if np.array_equal(before, grown):
            break
    return _reweighted(source, target, grown)


METHODS: dict[str, Callable[[np.ndarray, np.ndarray, np.ndarray], Sides]] = {
    "procrustes": procrustes,
    "self_learning": self_learning,
    "least_squares": least_squares,
}


def nearest(source: np.ndarray, target: np.ndarray, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the best targets [rows, count] by CSLS (Conneau and others 2018), and their scores.

    CSLS is twice the cosine, less each word's mean cosine with its neighbours. That keeps hubs from always winning.
    """
    crowded, found, scores = _density(target, source[:_FREQUENT_WORDS]), [], []
    for block in blocks(len(rows), len(target)):
        own = source[rows[block]]
        csls = 2 * own @ target.T - crowded - _density(own, target[:_FREQUENT_WORDS])[:, None]
        found.append(highest(csls, count))
        scores.append(np.take_along_axis(csls, found[-1], 1))
    return np.concatenate(found), np.concatenate(scores)


def precision(source: np.ndarray, target: np.ndarray, pairs: np.ndarray) -> dict[str, float]:
    """Returns the percentage of source words with a right translation first, and among the first five."""
    rows, right = np.unique(pairs[:, 0]), set(map(tuple, pairs.tolist()))
    found = nearest(source, target, rows, 5)[0].tolist()
    hits = np.array([[(row, one) in right for one in own] for row, own in zip(rows.tolist(), found, strict=True)])
    return {f"precision_at_{count}": 100 * float(hits[:, :count].any(1).mean()) for count in (1, 5)}


def _density(words: np.ndarray, others: np.ndarray) -> np.ndarray:
    count = min(_NEIGHBOURS, len(others))
    parts = (np.partition(words[block] @ others.T, -count)[:, -count:] for block in blocks(len(words), len(others)))
    return np.concatenate([part.mean(1) for part in parts])


def _reweighted(source: np.ndarray, target: np.ndarray, pairs: np.ndarray) -> Sides:
    """Whitens both sides, rotates them to agree, weighs each axis by the root of its correlation, and unwhitens."""
    sides = source[pairs[:, 0]], target[pairs[:, 1]]
    whiteners = []
    for side in sides:
        variances, axes = linalg.eigh(side.T @ side)
        whiteners.append(axes * (variances + _RIDGE * variances.mean()) ** -0.5 @ axes.T)
    left, correlations, right = linalg.svd((sides[0] @ whiteners[0]).T @ sides[1] @ whiteners[1])
    first, second = (
        unit(whole @ (white @ turn * np.sqrt(correlations) @ turn.T @ linalg.inv(white) @ turn))
        for whole, white, turn in zip((source, target), whiteners, (left, right.T), strict=True)
    )
    return first, second
