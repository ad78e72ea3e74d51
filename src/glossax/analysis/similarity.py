"""The similarity between a model's vectors of sentences and of their translations, at each layer (thesis 7.2.2)."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from glossax.analysis.bisection import bits, highest
from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone

_dot = functools.partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


@functools.partial(jax.jit, static_argnums=0)
def segment_sums(config: Backbone, params: Params, batch: Batch) -> Array:
    """Returns the sum of each segment's hidden states, as [rows, segments, hidden states, width].

    Only the pieces where `batch["counted"]` is 1 are summed.
    """
    # A segment has at least three pieces, two of them boundary pieces, which bounds the number of segments in a row.
    numbers = 1 + jnp.arange(batch["segments"].shape[1] // 3)
    members = (batch["segments"][:, None, :] == numbers[:, None]) * batch["counted"][:, None, :].astype(jnp.float32)
    return jnp.stack([_dot(members, states) for states in config.states(params, batch)], axis=2)


@functools.partial(jax.jit, static_argnums=2)
def cka(source: Array, target: Array, kernel: str = "linear") -> Array:
    """Returns the centred kernel alignment (CKA; Kornblith et al. 2019) at each hidden state.

    `source` and `target` are the vectors of parallel sentences, [hidden states, sentences, width].
    """
    alignment = {"linear": _linear, "rbf": _rbf}[kernel]
    return jax.lax.map(lambda pair: alignment(_centred(pair[0]), _centred(pair[1])), (source, target))


@jax.jit
def retrieved(source: Array, target: Array) -> Array:
    """Counts, at each hidden state, the sentences of which `is_retrieved` holds."""
    return is_retrieved(source, target).sum(axis=1)


@jax.jit
def is_retrieved(source: Array, target: Array) -> Array:
    """Returns [hidden states, sentences]: whether a target's nearest source sentence by cosine is its translation.

    Each language's mean vector is subtracted first. If a source sentence occurs twice, either copy counts as correct.
    """

    def hits(pair: tuple[Array, Array]) -> Array:
        x, y = (one / jnp.maximum(jnp.linalg.norm(one, axis=1, keepdims=True), 1e-12) for one in map(_centred, pair))
        nearest = x[_dot(y, x.T).argmax(axis=1)]
        return jnp.linalg.norm(nearest - x, axis=1) < 1e-4

    return jax.lax.map(hits, (source, target))


def _centred(x: Array) -> Array:
    return x - x.mean(axis=0)


def _linear(x: Array, y: Array) -> Array:
    """Linear CKA, as in equation 7.1 of the thesis. The columns must be centred, which that equation omits."""
    norm = jnp.linalg.norm
    return (norm(_dot(x.T, y)) / norm(_dot(x.T, x))) * (norm(_dot(x.T, y)) / norm(_dot(y.T, y)))


def _rbf(x: Array, y: Array) -> Array:
    k, m = (_centred(_centred(_gaussian(one)).T) for one in (x, y))
    return jnp.sum(k * m) / (jnp.linalg.norm(k) * jnp.linalg.norm(m))


def _gaussian(x: Array) -> Array:
    """Returns the Gram matrix of a Gaussian kernel whose bandwidth is the median distance between two sentences."""
    lengths = jnp.sum(x * x, axis=1)
    squared = jnp.maximum(lengths[:, None] + lengths - 2 * _dot(x, x.T), 0)
    pairs = jnp.triu(jnp.ones_like(squared, bool), k=1)

    def kth_smallest(count: int) -> Array:
        return highest(lambda trial: jnp.sum(pairs & (bits(squared) < trial)) < count).view(jnp.float32)

    total = len(x) * (len(x) - 1) // 2
    median = (kth_smallest((total + 1) // 2) + kth_smallest(total // 2 + 1)) / 2
    return jnp.exp(-squared / (2 * jnp.maximum(median, 1e-12)))
