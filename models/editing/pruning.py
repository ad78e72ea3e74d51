"""Structured pruning: removes attention heads and MLP units from the matrices (Michel et al. 2019).

Every layer keeps as many as the others, so that one configuration describes them all.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from glossax.models.arrays import Params
from glossax.models.config import EncoderConfig, transformer
from glossax.models.model import Model


class Units(NamedTuple):
    """A value for each head [layers, heads] and for each MLP unit [layers, units]."""

    heads: Any
    mlp: Any


def open_gates(config: EncoderConfig) -> Units:
    return Units(*(np.ones((config.layers, count), np.float32) for count in (config.heads, config.mlp_width)))


def gated(config: EncoderConfig, encoder: Params, gates: Units) -> Params:
    """Returns the parameters with each unit's output multiplied by its gate."""
    flat = flatten_dict(encoder, sep="/")
    for index in range(config.layers):
        by_row = {"attention/output": jnp.repeat(gates.heads[index], config.head_size), "mlp_out": gates.mlp[index]}
        for module, own in by_row.items():
            path = f"layer_{index + 1}/{module}/kernel"
            flat[path] = flat[path] * own[:, None]
    return unflatten_dict(flat, sep="/")


def pruned(model: Model, importance: Units, share: float) -> Model:
    """Returns the model without this `share` of each layer's units, the least important ones."""
    ranked = (np.argsort(-own, axis=-1, kind="stable") for own in importance)
    return _keeping(model, Units(*(own[:, : max(round((1 - share) * own.shape[1]), 1)] for own in ranked)))


def with_all_heads(model: Model) -> Model:
    """Returns an equivalent model that transformers can load, with heads of zeros in place of the pruned ones."""
    config = transformer(model.config, "prune")
    missing = config.width - config.heads * config.head_size

    def padded(layer: int, values: np.ndarray) -> np.ndarray:
        return np.pad(np.asarray(values), [(0, 0)] * (values.ndim - 1) + [(0, missing)])

    return _changed(model, config.with_heads(config.width // config.head_size), padded, lambda layer, values: values)


def with_first_heads(model: Model, count: int) -> Model:
    """Undoes `with_all_heads`."""
    config = transformer(model.config, "prune")
    return _keeping(model, Units(*(np.tile(np.arange(own), (config.layers, 1)) for own in (count, config.mlp_width))))


def _keeping(model: Model, kept: Units) -> Model:
    config = transformer(model.config, "prune")
    size = config.head_size
    columns = (kept.heads[..., None] * size + np.arange(size)).reshape(len(kept.heads), -1)
    config = dataclasses.replace(config.with_heads(kept.heads.shape[1]), mlp_width=kept.mlp.shape[1])
    return _changed(model, config, lambda layer, x: x[..., columns[layer]], lambda layer, x: x[..., kept.mlp[layer]])


_Change = Callable[[int, np.ndarray], np.ndarray]  # of a layer's index, and an array whose last axis is by unit


def _changed(model: Model, config: EncoderConfig, of_heads: _Change, of_mlp: _Change) -> Model:
    # For each module that feeds units: its change, and how many matrices it holds side by side.
    inputs = {f"attention/{name}": (of_heads, 1) for name in ("query", "key", "value")}
    inputs |= {
        "attention/query_key_value": (of_heads, 3),
        "mlp_in": (of_mlp, 1 + (config.block.gated_mlp and config.block.fused)),
    }
    inputs["mlp_gate"] = (of_mlp, 1)
    outputs = {"attention/output/kernel": of_heads, "mlp_out/kernel": of_mlp}

    flat = flatten_dict(model.params["encoder"], sep="/")
    for path, value in flat.items():
        layer, _, name = path.removeprefix("layer_").partition("/")
        if name in outputs:
            flat[path] = outputs[name](int(layer) - 1, np.asarray(value).T).T
        elif (module := name.rpartition("/")[0]) in inputs:
            change, count = inputs[module]
            parts = np.split(np.asarray(value), count, axis=-1)
            flat[path] = np.concatenate([change(int(layer) - 1, part) for part in parts], axis=-1)
    return dataclasses.replace(model, config=config, params=model.params | {"encoder": unflatten_dict(flat, sep="/")})
