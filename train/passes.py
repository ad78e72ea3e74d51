"""Splits a training step into passes (micro-batches) that fit in a device's memory."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import jax

from glossax.configs.keys.training import TrainOptions
from glossax.devices import hardware
from glossax.models.backbone import Backbone
from glossax.text.packing import round_up

# Each weight has six float32 values: itself, Adam's two moments, its gradient, its accumulated gradient, and its value
# in the best model. It also has a copy in half precision.
_BYTES_PER_WEIGHT = 26


class Split(NamedTuple):
    passes: int
    row_count: int  # rows in a step, including empty ones added so that they divide among passes and devices


def splits(options: TrainOptions, rows_per_pass: int, shards: int) -> Iterator[Split]:
    """Yields the splits to try in turn, until one fits: the estimate, and then ever smaller passes.

    `shards` is the number of devices among which the rows of a pass are divided.
    """
    rows = math.ceil(options.batch_size / shards)
    passes = options.accumulation or math.ceil(rows / rows_per_pass)
    while True:
        yield Split(passes, round_up(options.batch_size, passes * shards))
        if options.accumulation or passes >= rows:
            return
        passes = min(2 * passes, rows)


def rows_per_pass(config: Backbone, row_length: int, state_shards: int = 1) -> int:
    """Estimates how many rows one of this machine's devices takes in a pass. The state is split `state_shards` ways."""
    if hardware.is_accelerator():
        return rows_on_accelerator(config, row_length, state_shards, hardware.memory_limit())
    return rows_on_cpu(config, row_length)


def rows_on_cpu(config: Backbone, row_length: int) -> int:
    """1,024 pieces of a base-size model, and more of a smaller one. Larger passes are no faster."""
    return max(1024 * 12 * 768 // (config.layers * config.width * row_length), 1)


def rows_on_accelerator(config: Backbone, row_length: int, state_shards: int, memory: float) -> int:
    """The largest power of two that fits in `memory` bytes beside the device's share of the training state."""
    weights = sum(leaf.size for leaf in jax.tree.leaves(config.shapes()))
    free = memory - _BYTES_PER_WEIGHT * weights / state_shards
    rows = free / (row_length * config.activation_bytes(row_length))
    return 2 ** int(math.log2(max(rows, 1)))
