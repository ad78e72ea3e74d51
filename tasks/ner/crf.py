"""A linear-chain conditional random field (Lafferty et al. 2001)."""

import numpy as np
from etils import epy

from glossax.models.arrays import Array

with epy.lazy_imports():
    import jax
    import jax.numpy as jnp


def log_partition(emissions: Array, transitions: Array, is_node: Array) -> Array:
    """Returns [rows]: the log of the summed weights of all tag paths through the nodes of each row.

    `emissions` is [rows, length, tags], `transitions` [previous, next], and `is_node` [rows, length]. A row's first
    place starts the path whether it is a node or not.
    """

    def step(totals: Array, now: tuple[Array, Array]) -> tuple[Array, None]:
        scores, at_node = now
        extended = jax.nn.logsumexp(totals[:, :, None] + transitions, axis=1) + scores
        return jnp.where(at_node[:, None], extended, totals), None

    totals, _ = jax.lax.scan(step, emissions[:, 0], (emissions[:, 1:].swapaxes(0, 1), is_node[:, 1:].T))
    return jax.nn.logsumexp(totals, axis=-1)


def best_path(emissions: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """Returns the Viterbi path [length] for `emissions` [length, tags]. Minus infinity forbids a tag or transition."""
    totals = emissions[0]
    previous = []
    for scores in emissions[1:]:
        extended = totals[:, None] + transitions
        previous.append(extended.argmax(axis=0))
        totals = extended.max(axis=0) + scores
    path = [int(totals.argmax())]
    for choices in reversed(previous):
        path.append(int(choices[path[-1]]))
    return np.array(path[::-1])


class Paths:
    """The distribution over tag paths, by forward-backward."""

    def __init__(self, emissions: np.ndarray, transitions: np.ndarray) -> None:
        self._emissions, self._transitions = emissions, transitions
        self._before, self._after = before, after = np.zeros((2, *emissions.shape))
        for index in range(1, len(emissions)):
            before[index] = np.logaddexp.reduce(
                (before[index - 1] + emissions[index - 1])[:, None] + transitions, axis=0
            )
            after[-index - 1] = np.logaddexp.reduce(transitions + emissions[-index] + after[-index], axis=1)
        self._total = np.logaddexp.reduce(emissions[0] + after[0])

    @property
    def marginals(self) -> np.ndarray:
        """The probability [length, tags] of each tag at each position."""
        return np.exp(self._before + self._emissions + self._after - self._total)

    def probability(self, start: int, tags: np.ndarray, may_follow: np.ndarray) -> float:
        """Returns the probability of these `tags` from position `start`, and then of one in the mask `may_follow`."""
        end = start + len(tags)
        within = self._emissions[np.arange(start, end), tags].sum() + self._transitions[tags[:-1], tags[1:]].sum()
        following = (self._transitions[tags[-1]] + self._emissions[end] + self._after[end])[may_follow]
        return float(np.exp(self._before[start, tags[0]] + within + np.logaddexp.reduce(following) - self._total))
