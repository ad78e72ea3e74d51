"""Finds exact and near copies among paragraphs, by MinHash (Broder 1997) over runs of letters.

Runs of five words would not do for sentences, of which one changed word spoils a third.
"""

import numpy as np

from glossax.cleaning import characters
from glossax.cleaning.characters import Kind, Ragged

HASHES = 64
BANDS = HASHES // 4  # four hashes of 16 bits are one 64-bit key
SIMILARITY = 0.6  # the Jaccard similarity from which two paragraphs are near copies

_RUN = 7
_FACTORS = characters.mixed(np.arange(1, HASHES + 1)).astype(np.uint32) | np.uint32(1)
_PAIRS_AT_ONCE = 2**16


def shingles(text: Ragged) -> Ragged:
    """Returns a hash of each run of letters and digits, whatever their case and whatever stands between them."""
    return text.of(characters.lowered(text.values)).where(characters.kinds(text.values) >= Kind.DIGIT).grams(_RUN)


def signatures(text: Ragged) -> np.ndarray:
    """Returns [paragraphs, HASHES]. Two rows agree in about the share that is the Jaccard similarity of their shingles.

    Each paragraph must have a letter or a digit.
    """
    runs = shingles(text)
    values, starts = runs.values.astype(np.uint32), np.searchsorted(runs.owners, np.arange(text.paragraphs))
    return np.stack([np.minimum.reduceat(values * factor, starts) for factor in _FACTORS], 1).astype(np.uint16)


def first_alike(keys: np.ndarray) -> np.ndarray:
    """Returns, for each key, the place of the first that equals it."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def near_originals(rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Returns, for each of the signatures `rows`, an earlier one of which it is a near copy, or else its own place.

    Only the places in `candidates` are compared, each with the first that shares a band. `rows` may be on disk.
    """
    originals = np.arange(len(rows))
    for number in range(BANDS):
        firsts = candidates[first_alike(rows.view(np.uint64)[candidates, number])]
        unsettled = np.flatnonzero((firsts != candidates) & (originals[candidates] == candidates))
        for start in range(0, len(unsettled), _PAIRS_AT_ONCE):
            part = unsettled[start : start + _PAIRS_AT_ONCE]
            part = part[np.mean(rows[firsts[part]] == rows[candidates[part]], 1) >= SIMILARITY]
            originals[candidates[part]] = firsts[part]
    return originals
