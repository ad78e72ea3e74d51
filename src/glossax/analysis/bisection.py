"""Finds the k-th largest or smallest value exactly and with no sorting, which on a CPU is much faster."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


def bits(values: ArrayLike) -> Array:
    """Returns integers that sort as the magnitudes of the values do, which are the bits of those as float32."""
    return jnp.abs(values).astype(jnp.float32).view(jnp.int32)


def highest(holds: Callable[[Array], Array]) -> Array:
    """Returns the highest `bits` for which `holds` is true. It must be true of all lower ones too."""

    def narrow(bit: Array, found: Array) -> Array:
        trial = found | (1 << (30 - bit))
        return jnp.where(holds(trial), trial, found)

    return jnp.asarray(jax.lax.fori_loop(0, 31, narrow, jnp.int32(0)))
