"""How alike a model makes sentences and their translations, at every hidden state (thesis 7.2.2)."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from glossax.models.encoder import Batch, EncoderConfig, Params, hidden_states

_dot = functools.partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


@functools.partial(jax.jit, static_argnums=0)
def segment_sums(config: EncoderConfig, params: Params, batch: Batch) -> Array:
    """[rows, segments, states, width]: for each segment of a row, in order, the sum over the pieces in `counted`."""
    # A segment has a piece between its two boundary pieces.
    numbers = 1 + jnp.arange(batch["segments"].shape[1] // 3)
    members = (batch["segments"][:, None, :] == numbers[:, None]) * batch["counted"][:, None, :].astype(jnp.float32)
    return jnp.stack([_dot(members, states) for states in hidden_states(config, params, batch)], axis=2)


@functools.partial(jax.jit, static_argnums=2)
def cka(source: Array, target: Array, kernel: str = "linear") -> Array:
    """Centred kernel alignment [states] (Kornblith et al. 2019) of vectors [states, sentences, width]."""
    return jax.lax.map(lambda pair: {"linear": _linear, "rbf": _rbf}[kernel](*map(_centred, pair)), (source, target))


@jax.jit
def retrieved(source: Array, target: Array) -> Array:
    """[states]: the number of target sentences whose nearest source sentence, by cosine, is their own.

    Each language's mean is taken out first. A source sentence that occurs twice is right in either place.
    """

    def hits(pair: tuple[Array, Array]) -> Array:
        x, y = (one / jnp.maximum(jnp.linalg.norm(one, axis=1, keepdims=True), 1e-12) for one in map(_centred, pair))
        nearest = x[_dot(y, x.T).argmax(axis=1)]
        return jnp.sum(jnp.linalg.norm(nearest - x, axis=1) < 1e-4)

    return jax.lax.map(hits, (source, target))


def _centred(x: Array) -> Array:
    return x - x.mean(axis=0)


def _linear(x: Array, y: Array) -> Array:
    """Equation 7.1, which leaves out that the columns are centred."""
    norm = jnp.linalg.norm
    return (norm(_dot(x.T, y)) / norm(_dot(x.T, x))) * (norm(_dot(x.T, y)) / norm(_dot(y.T, y)))


def _rbf(x: Array, y: Array) -> Array:
    k, m = (_centred(_centred(_gaussian(one)).T) for one in (x, y))
    return jnp.sum(k * m) / (jnp.linalg.norm(k) * jnp.linalg.norm(m))


def _gaussian(x: Array) -> Array:
    """The Gram matrix whose bandwidth is the median distance between two sentences."""
    lengths = jnp.sum(x * x, axis=1)
    squared = jnp.maximum(lengths[:, None] + lengths - 2 * _dot(x, x.T), 0)
    pairs = jnp.triu(jnp.ones_like(squared, bool), k=1)

    # Bisection on the bits, which order positive floats, is exact and much faster than sorting on a CPU.
    def smallest_with(count: int) -> Array:
        def narrow(bit: Array, found: Array) -> Array:
            trial = found | (1 << (30 - bit))
            return jnp.where(jnp.sum(pairs & (squared.view(jnp.int32) < trial)) < count, trial, found)

        return jax.lax.fori_loop(0, 31, narrow, jnp.int32(0)).view(jnp.float32)

    total = len(x) * (len(x) - 1) // 2
    median = (smallest_with((total + 1) // 2) + smallest_with(total // 2 + 1)) / 2
    return jnp.exp(-squared / (2 * jnp.maximum(median, 1e-12)))
