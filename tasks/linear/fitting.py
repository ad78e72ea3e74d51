"""What the linear models share: features as hashes, and L-BFGS."""

import itertools
import zlib
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from scipy import optimize, sparse

TABLE = "linear"


def hashed(features: Iterable[str]) -> list[int]:
    return [zlib.crc32(feature.encode()) for feature in features]


def counted(rows: Sequence[Sequence[int]], keys: np.ndarray | None = None) -> tuple[sparse.csr_matrix, np.ndarray]:
    """Returns the counts [rows, keys] of hashes, and the sorted keys. Without `keys`, they are all that occur."""
    hashes = np.fromiter(itertools.chain.from_iterable(rows), np.uint32)
    keys = np.unique(hashes) if keys is None else keys
    owners, columns = np.repeat(np.arange(len(rows)), list(map(len, rows))), np.searchsorted(keys, hashes)
    known = np.append(keys, [-1])[columns] == hashes
    entries = np.ones(known.sum(), np.float32), (owners[known], columns[known])
    return sparse.csr_matrix(entries, (len(rows), len(keys))), keys


def minimum(loss: Callable[[np.ndarray], tuple[float, np.ndarray]], penalties: np.ndarray, steps: int) -> np.ndarray:
    """Returns the weights that minimise `loss`, which also gives its gradient, plus `penalties * weights ** 2 / 2`."""

    def penalised(weights: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = loss(weights.astype(np.float32))
        return value + penalties @ weights**2 / 2, slopes + penalties * weights

    options = {"maxiter": steps, "maxcor": 6, "ftol": 1e-6}
    return optimize.minimize(penalised, np.zeros(len(penalties)), jac=True, method="L-BFGS-B", options=options).x
