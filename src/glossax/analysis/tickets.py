"""Masks over the matrices of an encoder's layers: lottery tickets (Frankle and Carbin 2019), and sparse fine-tuning."""

import re
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jax import Array
from jax.typing import ArrayLike

from glossax.models.arrays import Params

ByPath = Mapping[str, ArrayLike]  # by paths such as `encoder/layer_1/mlp_in/kernel`


def is_kernel(path: str) -> bool:
    return re.fullmatch(r"encoder/layer_\d+/(attention/\w+|mlp_\w+)/kernel", path) is not None


def kernels(params: Params) -> Params:
    return {path: values for path, values in flatten_dict(params, sep="/").items() if is_kernel(path)}


@jax.jit
def largest(weights: ByPath, count: int) -> dict[str, Array]:
    """Returns masks of the `count` largest weights in all arrays together. Ties are kept, and zeros are not."""

    # Positive floats sort like their bit patterns, so bisection on the bits finds the threshold with no sorting.
    def bits(values: ArrayLike) -> Array:
        return jnp.abs(values).astype(jnp.float32).view(jnp.int32)

    def narrow(bit: Array, found: Array) -> Array:
        trial = found | (1 << (30 - bit))
        return jnp.where(sum(jnp.sum(bits(own) >= trial) for own in weights.values()) >= count, trial, found)

    threshold = jnp.maximum(jax.lax.fori_loop(0, 31, narrow, jnp.int32(0)), 1)
    return {path: bits(own) >= threshold for path, own in weights.items()}


@jax.jit
def overlap(first: Sequence[ArrayLike], second: Sequence[ArrayLike]) -> tuple[Array, Array]:
    """Returns the Jaccard index of two sets of masks, and that of independent masks of the same sizes."""
    both = by_chance = either = jnp.zeros(())
    for one, other in zip(first, second, strict=True):
        counts = jnp.sum(one).astype(float), jnp.sum(other).astype(float)
        both += jnp.sum(jnp.logical_and(one, other))
        by_chance += counts[0] * counts[1] / jnp.size(one)
        either += sum(counts)
    return both / jnp.maximum(either - both, 1), by_chance / jnp.maximum(either - by_chance, 1)
