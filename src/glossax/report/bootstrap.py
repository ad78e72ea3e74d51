"""Bootstrap intervals over the examples of a test set. A score is the ratio of two sums over examples."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glossax.report.blocks import Number

Tallies = Sequence[Sequence[float]] | np.ndarray  # [examples, 2]: each example's numerator and denominator

DRAWS = 1000


def resample(tallies: Tallies) -> np.ndarray:
    """Returns [1 + DRAWS] percentages: the score on the whole set, then the score on each bootstrap resample.

    Sets of the same size are resampled with the same indices, so their results are paired.
    """
    pairs, weights = np.asarray(tallies, np.float32), _weights(len(tallies))
    blocks = [weights[start : start + 100] @ pairs for start in range(0, DRAWS, 100)]
    sums = np.concatenate([np.sum(tallies, axis=0, keepdims=True), *blocks])
    return 100 * sums[:, 0] / np.maximum(sums[:, 1], 1e-9)


def estimate(draws: np.ndarray, signed: bool = False) -> Number:
    """Returns the score and its 95% interval, from the result of `resample`.

    For the paired interval of a difference between two systems, pass the difference of their `resample` results.
    """
    low, high = np.percentile(draws[1:], [2.5, 97.5])
    return Number(float(draws[0]), interval=(float(low), float(high)), signed=signed)


def direction(findings: Mapping[str, Any]) -> int:
    """Returns 1 if the task's main metric is better when higher, and -1 if it is better when lower."""
    return 1 if findings.get("higher_is_better", True) else -1


def gain_over_baseline(findings: Mapping[str, Any], metric: str) -> Number | None:
    if metric not in findings["tallies"] or metric not in findings.get("baseline", {}).get("tallies", {}):
        return None
    return estimate(resample(findings["tallies"][metric]) - resample(findings["baseline"]["tallies"][metric]), True)


def is_at_chance(findings: Mapping[str, Any]) -> bool:
    """Returns whether the main score's gain over the baseline is not significant, or is less than one point."""
    gain = gain_over_baseline(findings, findings["metric"])
    if not (gain and gain.interval):
        return False
    sign = direction(findings)
    return min(sign * end for end in gain.interval) <= 0 or sign * gain.value < 1


@functools.lru_cache(8)
def _weights(count: int) -> np.ndarray:
    rng = np.random.default_rng(count)
    return np.stack(
        [np.bincount(rng.integers(count, size=count), minlength=count).astype(np.uint8) for _ in range(DRAWS)]
    )
