"""Masks over the matrices of an encoder's layers: lottery tickets (Frankle and Carbin 2019), and sparse fine-tuning."""

import re
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict
from jax import Array
from jax.typing import ArrayLike

from glossax.analysis.bisection import bits, highest
from glossax.models.arrays import Params

ByPath = Mapping[str, ArrayLike]  # by paths such as `encoder/layer_1/mlp_in/kernel`


def is_kernel(path: str) -> bool:
    return re.fullmatch(r"encoder/layer_\d+/(attention/\w+|mlp_\w+)/kernel", path) is not None


def kernels(params: Params) -> Params:
    return {path: values for path, values in flatten_dict(params, sep="/").items() if is_kernel(path)}


@jax.jit
def largest(weights: ByPath, count: int) -> dict[str, Array]:
    """Returns masks of the `count` largest weights in all arrays together. Ties are kept, and zeros are not."""

    def has_enough(least: Array) -> Array:
        return jnp.asarray(sum(jnp.sum(bits(own) >= least) for own in weights.values()) >= count)

    threshold = jnp.maximum(highest(has_enough), 1)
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
