"""Estimates how many rows a device can take in one pass (micro-batch) of a training step."""

import math

import jax

from glossax.models.config import XLA, EncoderConfig
from glossax.models.encoder import encoder_shapes

# Each weight has five float32 values: itself, Adam's two moments, its gradient, and its accumulated gradient. It also
# has a copy in bfloat16.
_BYTES_PER_WEIGHT = 22


def rows_per_pass(config: EncoderConfig, row_length: int, state_shards: int = 1) -> int:
    """Returns how many rows one device takes in a pass, for a run that does not set `train.accumulation`.

    A CPU takes 1,024 pieces of a base-size model, and more of a smaller one. An accelerator takes the largest power of
    two of rows that fits in memory beside its share of the training state, which is split `state_shards` ways. That is
    an estimate from the sizes of arrays, and has not been measured.
    """
    if jax.default_backend() == "cpu":
        return max(1024 * 12 * 768 // (config.layers * config.width * row_length), 1)
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 11e9)
    weights = sum(leaf.size for leaf in jax.tree.leaves(encoder_shapes(config)))
    free = limit - _BYTES_PER_WEIGHT * weights / state_shards
    rows = free / (row_length * _activation_bytes(config, row_length))
    return 2 ** int(math.log2(max(rows, 1)))


def _activation_bytes(config: EncoderConfig, row_length: int) -> float:
    """Returns the bytes of activations that are stored for the backward pass, for each piece of a row.

    The constant factors come from counting the arrays that JAX saves.
    """
    layer = (84 if config.dtype == "bfloat16" else 128) * config.width * (1.4 if config.modern else 1)
    if config.kernel == XLA:
        layer += 18 * config.heads * row_length
    if config.remat:
        return layer + 12 * config.width * config.layers  # one layer at a time, and the input of each
    return layer * config.layers
