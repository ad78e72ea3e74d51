"""Identifies one language, from a sample of it and a scrape that may have any others.

An n-gram model of the sample's letters says how well a text fits it. That is noisy for one sentence, but reliable for
many similar ones. So the paragraphs of the scrape whose neighbours fit badly are taken as distractors, against which a
logistic regression learns the language.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from fontTools import unicodedata
from scipy import optimize, sparse, special

from glossax.cleaning import characters, ngrams
from glossax.cleaning.characters import Ragged

_ORDER = 4
_GRAMS = range(1, 6)
_BUCKET_BITS = 20
_LEARNED_LETTERS = 300  # of each paragraph

_LEAST_SCRIPT_SHARE, _ANY_SCRIPT = 0.08, ("Zyyy", "Zinh")
_NEIGHBOURS, _WIDTH = 10, 1024

# A fit is 1 for the sample's own held-out text, and 0 where its model predicts no better than letter frequencies.
_FOREIGN = 0.25
_NEVER, _ALWAYS = -0.2, 0.7
_NOISE = 2.0  # the fit of n letters may be off by this much, over the root of n
_UNKNOWN_LETTER = -2.0  # its gain, as a multiple of the usual
_PENALTY = 2.0


class Spelling(NamedTuple):
    """A model of the sample's letters. The id after those of the alphabet stands for any other letter."""

    alphabet: np.ndarray
    model: ngrams.Ngrams
    usual: np.ndarray  # [2]: on held-out text, the gain of a letter and the share that are unknown

    def measure(self, letters: Ragged) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns each paragraph's mean gain from context, its share of unknown letters, and its perplexity."""
        ids = _ids(self.alphabet, letters)
        logs, is_unknown = self.model.log_probabilities(ids), ids.values == len(self.alphabet)
        gains = np.where(is_unknown, 0, logs - np.log(self.model.frequencies[ids.values]))
        lengths = np.maximum(ids.lengths(), 1)
        gain, unknown, log = (ids.of(values).sums() / lengths for values in (gains, is_unknown, logs))
        return gain, unknown, np.exp(-log)

    def fit(self, letters: Ragged) -> tuple[np.ndarray, np.ndarray]:
        """Returns the fit and the perplexity of each paragraph."""
        gain, unknown, perplexity = self.measure(letters)
        return gain / self.usual[0] + _UNKNOWN_LETTER * np.maximum(unknown - self.usual[1], 0), perplexity


def learn_spelling(sample: Sequence[str]) -> Spelling:
    def learned(letters: Ragged) -> Spelling:
        alphabet = _alphabet(letters.values)
        return Spelling(alphabet, ngrams.fit(_ids(alphabet, letters), len(alphabet) + 1, _ORDER), np.zeros(2))

    letters = characters.letters(characters.encode(sample))
    # Whole stretches are held out, since neighbouring sentences share their topic.
    is_held_out = np.arange(len(letters.values)) * 20 // len(letters.values) % 5 == 2
    held_out = letters.where(is_held_out)
    gain, unknown, _ = learned(letters.where(~is_held_out)).measure(held_out)
    usual = np.average([gain, unknown], 1, held_out.lengths())
    return learned(letters)._replace(usual=np.maximum(usual, [0.1, 0]))


def log_odds(weights: np.ndarray, letters: Ragged, fits: np.ndarray) -> np.ndarray:
    """Returns the log odds that each paragraph is in the language. `weights` come from `learn_weights`."""
    roots = np.sqrt(np.maximum(letters.lengths(), 1))
    odds = weights[-1] + letters.of(np.sum([weights[_buckets(letters, n)] for n in _GRAMS], 0)).sums() / roots
    # The regression knows only the languages that it has met.
    return np.minimum(odds, 4 * ((fits - _NEVER) * roots / _NOISE + 1))


def learn_weights(spelling: Spelling, sample: Sequence[str], scrape: Sequence[str]) -> np.ndarray:
    """Returns a weight for each bucket of letter n-grams, and last the bias."""
    letters = characters.letters(characters.encode([*scrape, *sample]))
    letters = letters.where(letters.places() < _LEARNED_LETTERS)
    lengths, (fits, _) = letters.lengths(), spelling.fit(letters)
    buckets, counts = _counts(letters)

    near = _neighbours(counts[: len(scrape)])
    around = (fits * lengths)[near].sum(1) / np.maximum(lengths[near].sum(1), 1)
    is_foreign = np.pad(around[near].mean(1) < _FOREIGN, (0, len(sample)))
    is_sure = np.where(is_foreign, fits < _ALWAYS, fits > _FOREIGN) & (lengths > 0)

    weights = np.zeros(2**_BUCKET_BITS + 1, np.float32)
    if not (is_foreign & is_sure).any():
        weights[-1] = 10
        return weights
    features = (sparse.diags(np.maximum(lengths, 1) ** -0.5) @ counts).tocsr()
    weights[[*buckets, -1]] = _regression(features[is_sure], ~is_foreign[is_sure])
    return weights


def _alphabet(codes: np.ndarray) -> np.ndarray:
    """Leaves out scripts that the sample only quotes. Any text in one of them would gain much from context."""
    distinct, counts = np.unique(np.append(codes, [0]), return_counts=True)
    scripts = np.array([unicodedata.script(chr(code)) for code in distinct])
    _, numbers = np.unique(scripts, return_inverse=True)
    is_usual = np.bincount(numbers, counts)[numbers] >= _LEAST_SCRIPT_SHARE * len(codes)
    return distinct[is_usual | np.isin(scripts, _ANY_SCRIPT)]


def _ids(alphabet: np.ndarray, letters: Ragged) -> Ragged:
    table = np.full(alphabet[-1] + 2, len(alphabet))
    table[alphabet] = np.arange(len(alphabet))
    return letters.of(table[np.minimum(letters.values, len(table) - 1)])


def _buckets(letters: Ragged, length: int) -> np.ndarray:
    return (letters.grams(length).values >> np.uint64(64 - _BUCKET_BITS)).view(np.int64)


def _counts(letters: Ragged) -> tuple[np.ndarray, sparse.csr_matrix]:
    """Returns the buckets that several paragraphs have, and their counts [paragraphs, those buckets]."""
    ones, shape = np.ones(len(letters.values), np.float32), (letters.paragraphs, 2**_BUCKET_BITS)
    counts: sparse.csr_matrix = sum(
        sparse.csr_matrix((ones, (letters.owners, _buckets(letters, n))), shape) for n in _GRAMS
    )
    used = np.flatnonzero(np.bincount(counts.indices) > 2)
    return used, counts[:, used]


def _neighbours(counts: sparse.csr_matrix) -> np.ndarray:
    """Returns each row's nearest rows, itself among them, by the cosine of TF-IDF in a random projection."""
    (total, width), rng = counts.shape, np.random.default_rng(0)
    rarity = np.log((total + 1) / (np.bincount(counts.indices, minlength=width) + 0.5))
    signed = (np.sqrt(rarity) * rng.choice([-1, 1], width)).astype(np.float32)
    projection = sparse.csr_matrix((signed, (np.arange(width), rng.integers(_WIDTH, size=width))), (width, _WIDTH))
    rows = (counts.sqrt() @ projection).toarray()
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    count, blocks = min(_NEIGHBOURS, total), np.array_split(rows, total // 1000 + 1)
    return np.concatenate([np.argpartition(-block @ rows.T, count - 1)[:, :count].copy() for block in blocks])


def _regression(features: sparse.csr_matrix, labels: np.ndarray) -> np.ndarray:
    """Fits a logistic regression in which both classes weigh the same. Returns the weights, and last the bias."""
    signs = np.where(labels, 1, -1)
    shares = len(labels) / (2 * np.where(labels, labels.sum(), (~labels).sum()))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (features @ weights[:-1] + weights[-1])
        slopes = -signs * shares * special.expit(-margins)
        value = shares @ np.logaddexp(0, -margins) + _PENALTY * weights @ weights / 2
        return value, np.append(slopes @ features, slopes.sum()) + _PENALTY * weights

    start = np.zeros(features.shape[1] + 1)
    return optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 40}).x
