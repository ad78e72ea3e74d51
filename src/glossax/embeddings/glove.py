"""GloVe: weighted least squares on the logarithms of co-occurrence counts (Pennington, Socher and Manning 2014)."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import sparse

from glossax.messages import progress_bar

_FULL_COUNT, _POWER = 100, 0.75
_RATE = 0.15  # AdaGrad's; the paper's 0.05 is for steps of one pair, and for far more text
_PAIRS_IN_A_STEP, _STEPS_AT_ONCE = 1024, 64


def loss(rows: Array, counts: Array) -> Array:
    """Returns the summed loss of pairs. `rows` [pairs, 2, width + 1] has the word's and the context's vector and bias.

    A pair with the count 0 adds nothing.
    """
    predicted = jnp.sum(rows[:, 0, :-1] * rows[:, 1, :-1], -1) + jnp.sum(rows[..., -1], -1)
    weights = jnp.minimum(counts / _FULL_COUNT, 1) ** _POWER
    return jnp.sum(weights * (predicted - jnp.log(jnp.maximum(counts, 1e-9))) ** 2) / 2


def train(counts: sparse.csr_matrix, width: int, epochs: int, seed: int) -> np.ndarray:
    """Returns the sum [words, width] of each word's two vectors."""
    rng, pairs, words = np.random.default_rng(seed), counts.tocoo(), counts.shape[0]
    table = jnp.asarray(rng.uniform(-0.5, 0.5, (2 * words, width + 1)) / width, jnp.float32)
    state = table, jnp.ones_like(table)

    # A step of a small text is small too, so that an epoch has many.
    size = int(np.clip(pairs.nnz // 256, 8, _PAIRS_IN_A_STEP))
    padding = -pairs.nnz % (size * _STEPS_AT_ONCE)
    places = np.pad(np.stack([pairs.row, words + pairs.col], 1), ((0, padding), (0, 0)))
    values = np.pad(pairs.data, (0, padding))
    with progress_bar(total=epochs, unit=" epochs", delay=3) as bar:
        for _ in range(epochs):
            for chosen in rng.permutation(len(values)).reshape(-1, _STEPS_AT_ONCE, size):
                state = jax.block_until_ready(_steps(state, places[chosen], values[chosen]))
            bar.update()
    return np.asarray(state[0]).reshape(2, words, -1).sum(0)[:, :-1]


@functools.partial(jax.jit, donate_argnums=0)
def _steps(state: tuple[Array, Array], places: Array, counts: Array) -> tuple[Array, Array]:
    """AdaGrad on only the rows that a step uses."""

    def step(state: tuple[Array, Array], batch: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        (table, squares), (places, counts) = state, batch
        slopes = jax.grad(loss)(table[places], counts)
        squares = squares.at[places].add(slopes**2)
        return (table.at[places].add(-_RATE * slopes * jax.lax.rsqrt(squares[places])), squares), None

    return jax.lax.scan(step, state, (places, counts))[0]
