"""Vectors from counts of co-occurrences: positive pointwise mutual information (PPMI), reduced by SVD."""

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

BREAK = -1  # in a stream of word ids, between paragraphs

_WORDS_AT_ONCE = 2_000_000
_CONTEXT_POWER = 0.75  # it keeps rare contexts from getting the highest scores (Levy, Goldberg and Dagan 2015)


def cooccurrences(stream: np.ndarray, vocabulary: int, window: int) -> sparse.csr_matrix:
    """Returns symmetric counts [vocabulary, vocabulary]. Two words at a distance d count 1/d, as in GloVe."""
    counts = sparse.csr_matrix((vocabulary, vocabulary), dtype=np.float32)
    for start in range(0, len(stream), _WORDS_AT_ONCE):
        part = stream[start : start + _WORDS_AT_ONCE + window]
        paragraphs = np.cumsum(part == BREAK)
        for distance in range(1, window + 1):
            left = np.arange(min(_WORDS_AT_ONCE, len(part) - distance))
            left = left[(part[left] != BREAK) & (paragraphs[left] == paragraphs[left + distance])]
            weights = np.full(len(left), 1 / distance, np.float32)
            counts += sparse.csr_matrix((weights, (part[left], part[left + distance])), counts.shape)
    return counts + counts.T


def ppmi(counts: sparse.csr_matrix) -> sparse.csr_matrix:
    totals, pairs = counts.sum(1).A1, counts.tocoo()
    contexts = totals**_CONTEXT_POWER / np.sum(totals**_CONTEXT_POWER)
    scores = np.log(pairs.data / (totals[pairs.row] * contexts[pairs.col]))
    kept = scores > 0
    return sparse.csr_matrix((scores[kept], (pairs.row[kept], pairs.col[kept])), counts.shape)


def reduced(matrix: sparse.csr_matrix, width: int, seed: int) -> np.ndarray:
    """Returns the left singular vectors [rows, width], each times the root of its singular value."""
    start = np.random.default_rng(seed).uniform(-1, 1, matrix.shape[0]).astype(matrix.dtype)
    left, values, _ = linalg.svds(matrix, width, v0=start)
    return (left * np.sqrt(values))[:, np.argsort(-values)]
