"""Times several implementations in alternation, so that anything that slows the machine slows them all alike."""

import statistics
import time
from collections.abc import Callable, Mapping

import numpy as np

Turn = Callable[[], float]  # does some work, and returns how much


def rates(turns: Mapping[str, Turn], rounds: int) -> dict[str, np.ndarray]:
    """Returns each implementation's work per second in each round, after a warm-up round that is not counted."""
    measured: dict[str, list[float]] = {name: [] for name in turns}
    for _ in range(rounds + 1):
        for name, turn in turns.items():
            start = time.perf_counter()
            measured[name].append(turn() / (time.perf_counter() - start))
    return {name: np.array(values[1:]) for name, values in measured.items()}


def spread(values: np.ndarray) -> dict[str, float]:
    return {"median": round(statistics.median(values), 2), "min": round(min(values), 2), "max": round(max(values), 2)}
