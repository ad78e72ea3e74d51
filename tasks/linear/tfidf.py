"""TF-IDF of words and of their letter 2- to 5-grams, under logistic or linear regression."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import regex
from scipy import sparse, special

from glossax.tasks.linear.fitting import counted, hashed, minimum
from glossax.tasks.stored_arrays import from_text, to_text
from glossax.text.composing import lowered
from glossax.text.private import is_private

Texts = Sequence[Sequence[str]]  # one text or a pair, for each example

# From logits and targets [examples, outputs] to the summed loss and its gradient.
Loss = Callable[[np.ndarray, np.ndarray], tuple[float, np.ndarray]]

_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+|\S")
_GRAMS = range(2, 6)
_PENALTY, _STEPS = 0.01, 200
_MOST_WEIGHTS = 2_000_000


def softmax_loss(logits: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    logs = special.log_softmax(logits, 1)
    return -np.sum(logs * targets, dtype=float), np.exp(logs) - targets


def logistic_loss(logits: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    return np.sum(np.logaddexp(0, logits) - logits * targets, dtype=float), special.expit(logits) - targets


def squared_loss(logits: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """It is scaled down, since at the penalty that suits classes a regression would learn its noise by heart."""
    return _PENALTY * np.sum((logits - targets) ** 2, dtype=float), 2 * _PENALTY * (logits - targets)


LOSSES: dict[str, Loss] = {"label": softmax_loss, "labels": logistic_loss, "score": squared_loss}  # by target


def fit(texts: Texts, targets: np.ndarray, loss: Loss) -> dict[str, str]:
    counts, keys = _counts(texts, None)
    documents, outputs = np.bincount(counts.indices, minlength=len(keys)), targets.shape[1]
    kept = np.sort(np.argsort(-documents, kind="stable")[: _MOST_WEIGHTS // outputs])
    rarities = (1 + np.log((1 + len(texts)) / (1 + documents[kept]))).astype(np.float32)
    features = _weighted(counts[:, kept], rarities)

    def of_weights(flat: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = loss(features @ flat.reshape(-1, outputs), targets)
        return value, (features.T @ slopes).ravel()

    penalties = np.repeat(np.append(np.full(len(kept), _PENALTY), 0), outputs)
    weights = minimum(of_weights, penalties, _STEPS).reshape(-1, outputs).astype(np.float32)
    return {"keys": to_text(keys[kept]), "rarities": to_text(rarities), "weights": to_text(weights)}


def logits(table: Mapping[str, str], texts: Texts) -> np.ndarray:
    counts, _ = _counts(texts, from_text(table["keys"]))
    return _weighted(counts, from_text(table["rarities"])) @ from_text(table["weights"])


def _weighted(counts: sparse.csr_matrix, rarities: np.ndarray) -> sparse.csr_matrix:
    """Returns rows of length 1, and after them a column of ones for the bias."""
    weighted = counts.copy()
    weighted.data = (1 + np.log(counts.data)) * rarities[counts.indices]
    scales = 1 / np.sqrt(np.maximum(weighted.power(2).sum(1).A1, 1e-12))
    return sparse.hstack([sparse.diags(scales) @ weighted, np.ones((len(scales), 1))], "csr", np.float32)


def _counts(texts: Texts, keys: np.ndarray | None) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Each distinct word is cut into n-grams once."""
    numbers: dict[tuple[str, str], int] = defaultdict(lambda: len(numbers))
    of_examples, _ = counted([[numbers[word] for word in _words(own)] for own in texts])
    of_words, keys = counted([hashed(_features(*word)) for word in numbers], keys)
    return of_examples @ of_words, keys


def _words(texts: Sequence[str]) -> list[tuple[str, str]]:
    """Returns (role, word). In a pair, the role says which text has the word, and whether the other has it too."""
    sides = [
        [word for run in lowered(text).split() if not is_private(run) for word in _WORD.findall(run)] for text in texts
    ]
    shared = set(sides[0]).intersection(*sides[1:]) if len(sides) > 1 else set()
    return [("both" if word in shared else str(number), word) for number, side in enumerate(sides) for word in side]


def _features(role: str, word: str) -> list[str]:
    marked = f" {word} "
    grams = (marked[start : start + size] for size in _GRAMS for start in range(len(marked) - size + 1))
    return [f"{role}={word}", *(f"{role}:{gram}" for gram in grams)]
