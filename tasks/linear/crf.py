"""A linear-chain CRF over a word's affixes, shape and length, and over its neighbours (Lafferty et al. 2001)."""

import functools
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from glossax import limits
from glossax.messages import LimitError
from glossax.tasks.linear.fitting import counted, hashed, minimum
from glossax.tasks.stored_arrays import from_text, to_text
from glossax.text.composing import lowered
from glossax.text.packing import IGNORE
from glossax.text.private import is_private

Sentences = Sequence[Sequence[str]]

_REACH = 2  # words on each side
_PENALTY, _STEPS = 0.3, 60
_LONGEST = 200  # a longer training sentence is cut up
_TAGS_AT_ONCE = 32


class Chains:
    """Sentences side by side. Sorted by `order`, all first words come first, then all second words, and so on."""

    def __init__(self, lengths: Sequence[int]) -> None:
        places = np.concatenate([np.arange(length) for length in lengths])
        self.order = np.lexsort((-np.repeat(lengths, lengths), places))
        self._steps = list(itertools.pairwise([0, *np.cumsum(np.bincount(places)).tolist()]))

    def marginals(self, emissions: np.ndarray, transitions: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """Returns the log partition, each word's tag probabilities, and the expected count of each transition.

        `emissions` [words, tags] is in `order`. This is forward-backward, rescaled at each word.
        """
        peaks, moves = emissions.max(1, keepdims=True), np.exp(transitions)
        weights = np.exp(emissions - peaks)
        before, after, totals = weights.copy(), np.ones_like(weights), np.empty_like(peaks)
        links = [(slice(a, a + end - b), slice(b, end)) for (a, _), (b, end) in itertools.pairwise(self._steps)]
        for previous, own in [(None, slice(*self._steps[0])), *links]:
            if previous:
                before[own] *= before[previous] @ moves
            totals[own] = before[own].sum(1, keepdims=True)
            before[own] /= totals[own]
        counts = np.zeros_like(moves)
        for previous, own in reversed(links):
            ahead = weights[own] * after[own] / totals[own]
            after[previous] = ahead @ moves.T
            counts += before[previous].T @ ahead
        return np.sum(np.log(totals) + peaks, dtype=float), before * after, counts * moves


def fit(sentences: Sentences, gold: Sequence[np.ndarray], tags: int) -> dict[str, str]:
    """A word whose `gold` is IGNORE may take any tag. A feature has weights only for the tags that it occurs with."""
    if (words := sum(map(len, sentences))) * tags > limits.CRF_CELLS:
        raise LimitError(f"{words:,} words with {tags:,} tags are too many for a linear model; set data.max_examples")
    chains = Chains([min(_LONGEST, len(own) - start) for own in sentences for start in range(0, len(own), _LONGEST)])
    features, keys = counted(_features(sentences))
    features, answers = features[chains.order], np.concatenate(gold)[chains.order]
    is_gold = answers[:, None] == np.arange(tags)
    barred = np.where(is_gold | (answers[:, None] == IGNORE), 0, -np.inf).astype(np.float32)
    matrix = (features.T @ sparse.csr_matrix(is_gold, dtype=np.float32)).tocsc()
    columns = np.repeat(np.arange(tags), np.diff(matrix.indptr))

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        matrix.data, transitions = flat[: matrix.nnz], flat[matrix.nnz :].reshape(tags, tags)
        emissions = _emissions(features, matrix)
        free, agreeing = (chains.marginals(own, transitions) for own in (emissions, emissions + barred))
        errors, slopes = free[1] - agreeing[1], []
        for first in range(0, tags, _TAGS_AT_ONCE):
            own = slice(matrix.indptr[first], matrix.indptr[min(first + _TAGS_AT_ONCE, tags)])
            block = features.T @ errors[:, first : first + _TAGS_AT_ONCE]
            slopes.append(block[matrix.indices[own], columns[own] - first])
        return free[0] - agreeing[0], np.concatenate([*slopes, (free[2] - agreeing[2]).ravel()])

    weights = minimum(loss, np.full(matrix.nnz + tags**2, _PENALTY), _STEPS).astype(np.float32)
    parts = {"keys": keys, "rows": matrix.indices, "starts": matrix.indptr, "weights": weights}
    return {name: to_text(own) for name, own in parts.items()}


def log_marginals(table: Mapping[str, str], sentences: Sentences) -> list[np.ndarray]:
    """Returns [words, tags] for each sentence."""
    keys, rows, starts, weights = (from_text(table[name]) for name in ("keys", "rows", "starts", "weights"))
    lengths, tags = list(map(len, sentences)), len(starts) - 1
    matrix, chains = sparse.csc_matrix((weights[: len(rows)], rows, starts), (len(keys), tags)), Chains(lengths)
    emissions = _emissions(counted(_features(sentences), keys)[0][chains.order], matrix)
    _, found, _ = chains.marginals(emissions, weights[len(rows) :].reshape(tags, tags))
    return np.split(np.log(found[np.argsort(chains.order)] + 1e-30), np.cumsum(lengths)[:-1])


def _emissions(features: sparse.csr_matrix, matrix: sparse.csc_matrix) -> np.ndarray:
    firsts = range(0, matrix.shape[1], _TAGS_AT_ONCE)
    return np.hstack([features @ matrix[:, first : first + _TAGS_AT_ONCE].toarray("C") for first in firsts])


def _features(sentences: Sentences) -> list[list[int]]:
    offsets = range(-_REACH, _REACH + 1)
    return [
        [
            key
            for offset in offsets
            for key in _of_word(words[at + offset] if 0 <= at + offset < len(words) else "", offset)
        ]
        for words in sentences
        for at in range(len(words))
    ]


@functools.lru_cache(2**17)
def _of_word(word: str, offset: int) -> list[int]:
    kinds = (
        "9" if letter.isdigit() else "A" if letter.isupper() else "a" if letter.isalpha() else "-" for letter in word
    )
    shape, form = "".join(kind for kind, _ in itertools.groupby(kinds))[:4], "@" if is_private(word) else lowered(word)
    features = [f"word={form}"]
    if abs(offset) == 1:
        features += [f"shape={shape}", f"end={form[-2:]}"]
    if offset == 0:
        features += ["bias", f"shape={shape}", f"length={min(len(word), 10)}"]
        features += [f"start={form[:size]}" for size in range(1, min(len(form), 5))]
        features += [f"end={form[-size:]}" for size in range(1, min(len(form), 5))]
    return hashed(f"{offset} {feature}" for feature in features)
