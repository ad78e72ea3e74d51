"""Makes a model's confidence equal to its accuracy, by beta calibration (Kull et al. 2017), and finds suspect gold."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

# A head's table: for each kind of claim, the three weights of its map. Heads of release 0.1.0 have no such table.
TABLE = "calibration"
Calibration = Mapping[str, Sequence[float]]

_IDENTITY = np.array([1.0, 1.0, 0.0])
_EDGE = 1e-6

_SUSPECTS = 50
_SURE = 0.8
_CONTEXT = 5  # words on each side


class Claim(NamedTuple):
    """One thing that a model says, beside what the gold data says."""

    kind: str  # claims of one kind are calibrated together
    confidence: float
    is_right: bool
    title: str = ""  # of the list of suspects that it may enter, if any
    place: str = ""
    words: Sequence[str] = ()
    word: int | None = None  # the index of the word that it is about
    answer: str = ""
    guess: str = ""


def fit(claims: Iterable[Claim]) -> dict[str, list[float]]:
    by_kind = defaultdict(list)
    for claim in claims:
        by_kind[claim.kind].append((claim.confidence, claim.is_right))
    return {kind: _fitted(*np.array(pairs).T) for kind, pairs in sorted(by_kind.items())}


def apply(calibration: Calibration, kind: str, probabilities: Any) -> Any:
    """Returns calibrated probabilities, in an array of the same shape. Their order stays as it was."""
    if kind not in calibration:
        return probabilities
    return np.exp(-np.logaddexp(0, -_features(np.asarray(probabilities, np.float64)) @ calibration[kind]))


def expected_error(confidences: Sequence[float], is_right: Sequence[bool], bins: int = 10) -> float:
    """Returns the expected calibration error: the mean gap between confidence and accuracy, in bins of equal width."""
    numbers = np.minimum((np.asarray(confidences) * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(numbers, np.subtract(confidences, is_right))).sum() / len(numbers))


def summary(claims: Sequence[Claim], calibration: Calibration) -> dict[str, Any]:
    """Returns, for a report, how far the calibrated claims are from their accuracy, and the surest wrong ones."""
    by_kind, by_title = defaultdict(list), defaultdict(list)
    for claim in claims:
        by_kind[claim.kind].append(claim)
    errors = {}
    for kind, own in by_kind.items():
        raw, is_right = [claim.confidence for claim in own], [claim.is_right for claim in own]
        confidences = np.asarray(apply(calibration, kind, raw)).tolist()
        errors[kind] = [len(own), expected_error(raw, is_right), expected_error(confidences, is_right)]
        for claim, confidence in zip(own, confidences, strict=True):
            if claim.title and not claim.is_right and confidence >= _SURE:
                by_title[claim.title].append(claim._replace(confidence=confidence))
    surest = {title: heapq.nlargest(_SUSPECTS, own, key=lambda one: one.confidence) for title, own in by_title.items()}
    return {"calibration": errors, "suspects": {title: list(map(_suspect, own)) for title, own in surest.items()}}


def _suspect(claim: Claim) -> dict[str, Any]:
    words = list(claim.words)
    if (index := claim.word) is not None:
        words = [*words[max(index - _CONTEXT, 0) : index], f"[{words[index]}]", *words[index + 1 :][:_CONTEXT]]
    found = {"place": claim.place, "text": " ".join(words)[:300], "gold": claim.answer, "system": claim.guess}
    return found | {"confidence": round(claim.confidence, 4)}


def _features(probabilities: np.ndarray) -> np.ndarray:
    clipped = np.clip(probabilities, _EDGE, 1 - _EDGE)
    return np.stack([np.log(clipped), -np.log1p(-clipped), np.ones_like(clipped)], axis=-1)


def _fitted(probabilities: np.ndarray, is_right: np.ndarray) -> list[float]:
    """A unit normal prior keeps the map near the identity where there are few claims."""
    from scipy import optimize  # late, since it takes half a second

    features, signs = _features(probabilities), 2 * is_right - 1

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins, offset = signs * (features @ weights), weights - _IDENTITY
        slopes = -signs * np.exp(-np.logaddexp(0, margins))
        return np.logaddexp(0, -margins).sum() + offset @ offset / 2, slopes @ features + offset

    found = optimize.minimize(loss, _IDENTITY, jac=True, bounds=[(0.01, None), (0.01, None), (None, None)])
    return [round(float(weight), 4) for weight in found.x]
