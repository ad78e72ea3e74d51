"""RANDOM-INIT (thesis 7.2.1): re-initialising some parameters, to measure how much their pretraining matters."""

import dataclasses
import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from glossax.messages import UserError
from glossax.models.arrays import Params
from glossax.models.config import EncoderConfig
from glossax.models.encoder import Context, Layer


class Part(NamedTuple):
    layer: int  # from 1, or 0 for the embeddings
    name: str = ""  # a word of the paths of its parameters, such as `attention` or `query`; empty for all


def redraw(config: EncoderConfig, params: Params, parts: Iterable[Part], key: Array) -> Params:
    """Returns the encoder's parameters with new weights in `parts`."""
    flat = flatten_dict(params, sep="/")
    for layer, name in parts:
        own_key = jax.random.fold_in(key, layer)
        if layer:
            new = flatten_dict({f"layer_{layer}": _new_layer(config, layer, own_key)}, sep="/")
        else:
            new = flatten_dict({"embeddings": config.init(own_key)["embeddings"]}, sep="/")
        words = {path: re.split("[/_]", path.partition("/")[2]) for path in new}
        if not (chosen := {path: new[path] for path in new if not name or name in words[path]}):
            known = ", ".join(sorted({word for own in words.values() for word in own}))
            raise UserError(f"random_init: no parameter there is called {name}; the names are {known}")
        flat |= chosen
    return dict(unflatten_dict(flat, sep="/"))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _new_layer(config: EncoderConfig, number: int, key: Array) -> Params:
    blank = jnp.zeros((1, 1), jnp.int32)
    plain = dataclasses.replace(config, relative=None, languages=())  # neither has weights that are drawn again
    return Layer(plain, number).init(key, jnp.zeros((1, config.width)), Context(blank, blank))["params"]
