"""Aligns words by an encoder's vectors for their pieces (Dou and Neubig 2021)."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from glossax.alignment.links import Links

_THRESHOLD = 0.001


def usual_layer(layers: int) -> int:
    """Two thirds of the way up, where multilingual encoders align best: hidden state 8 of 12."""
    return round(2 * layers / 3)


def align(source: np.ndarray, target: np.ndarray, source_starts: np.ndarray, target_starts: np.ndarray) -> Links:
    """Links two words if any of their pieces attend to each other in both directions.

    `source` and `target` are [pieces, width]. The `starts` have the first piece of each word.
    """
    products = source @ target.T
    rows, columns = np.nonzero((softmax(products, axis=0) > _THRESHOLD) & (softmax(products, axis=1) > _THRESHOLD))
    words = (
        np.searchsorted(starts, own, "right") - 1 for starts, own in ((source_starts, rows), (target_starts, columns))
    )
    return set(zip(*(own.tolist() for own in words), strict=True))


def mutual_share(source: Sequence[np.ndarray], target: Sequence[np.ndarray]) -> float:
    """Returns the percentage of sentences that are each other's nearest neighbour with their translation.

    Each sentence is [pieces, width], and is compared by the cosine of its mean, less the mean of its language.
    """

    def directions(side: Sequence[np.ndarray]) -> np.ndarray:
        means = np.stack([vectors.mean(axis=0) for vectors in side])
        means -= means.mean(axis=0)
        return means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-9)

    cosines, own = directions(source) @ directions(target).T, np.arange(len(source))
    return 100 * float(np.mean((cosines.argmax(axis=0) == own) & (cosines.argmax(axis=1) == own)))
