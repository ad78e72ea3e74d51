"""RANDOM-INIT (thesis 7.2.1): re-initialising some layers, to measure how much their pretraining matters."""

import dataclasses
import functools
from collections.abc import Iterable

import jax
import jax.numpy as jnp
from jax import Array

from glossax.models.arrays import Params
from glossax.models.config import EncoderConfig
from glossax.models.encoder import Context, Layer


def redraw(config: EncoderConfig, params: Params, layers: Iterable[int], key: Array) -> Params:
    """Returns the encoder's parameters with new attention, feed-forward and norm weights in `layers` (from 1)."""
    new = {f"layer_{layer}": _new_layer(config, layer, jax.random.fold_in(key, layer)) for layer in layers}
    return params | {name: params[name] | layer for name, layer in new.items()}


@functools.partial(jax.jit, static_argnums=(0, 1))
def _new_layer(config: EncoderConfig, number: int, key: Array) -> Params:
    blank = jnp.zeros((1, 1), jnp.int32)
    plain = dataclasses.replace(config, relative=None, languages=())  # neither has weights that are drawn again
    return Layer(plain, number).init(key, jnp.zeros((1, config.width)), Context(blank, blank))["params"]
