"""How fast this machine trains a model, estimated by timing a part of it for a few seconds."""

import dataclasses
import functools
import time
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from glossax.configs.keys.training import TrainOptions
from glossax.devices import hardware, sharding
from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.tasks.task import Objective
from glossax.text import packing
from glossax.text.packing import Arrays
from glossax.train import passes
from glossax.train.batches import Batches, Packed
from glossax.train.step import Losses, Stepper

# On a CPU, the first few steps are slow while the heap grows. Timing lasts long enough for the median to skip them.
_SECONDS = 8.0


class Speed(NamedTuple):
    flops: float  # FLOP/s achieved in training
    compile_seconds: float  # for one layer, or the head


class Head(NamedTuple):
    """A head that trains over a frozen encoder."""

    objective: Objective
    width: int
    segments: Sequence[Arrays]


def measure(config: Backbone, options: TrainOptions, row_length: int, mesh: Mesh, head: Head | None = None) -> Speed:
    """Times one layer of the encoder, or the `head` alone."""
    width = head.width if head else config.width
    dtype = hardware.training_dtype(width) if options.precision == "auto" else options.precision
    shards = sharding.row_shards(mesh)
    if head:
        config, rows = dataclasses.replace(config, dtype=dtype), packing.round_up(options.batch_size, shards)
        batches = Batches(Packed(head.segments, row_length, 0), head.objective.finish_row, batch_size=rows, seed=0)
        params = {"head": head.objective.init_head(config, jax.random.key(0))}
        losses = functools.partial(head.objective.losses, config)
        flops = rows * row_length * head.objective.head_flops(config, row_length)
        return _timed(losses, params, batches.at(1, rows), flops, options, mesh, dtype)

    layer = dataclasses.replace(config, layers=1, vocab_size=128, dtype=dtype, remat=options.remat)
    rows = packing.round_up(min(options.batch_size, passes.rows_per_pass(config, row_length) * shards), shards)
    numbers = np.arange(row_length, dtype=np.int32) % 128
    ids = np.zeros((row_length, *config.piece_shape), np.uint8) if config.piece_shape else numbers
    row = packing.fill_row([{"ids": ids}], row_length)
    batch = packing.stack_rows([row | {"gold_ids": numbers, "seeds": np.ones((), np.uint32)}] * rows, rows)

    def of_layer(params: Params, rows: Batch) -> dict[str, Array]:
        return {"gold_ids": jnp.sum(jnp.sin(layer.states(params["encoder"], rows)[-1]))}

    flops = rows * row_length * layer.training_flops(row_length)
    return _timed(of_layer, {"encoder": layer.init(jax.random.key(0))}, batch, flops, options, mesh, dtype)


def _timed(
    losses: Losses, params: Params, batch: Arrays, flops: float, options: TrainOptions, mesh: Mesh, dtype: str
) -> Speed:
    options = dataclasses.replace(options, learning_rate=1e-4)  # the run's own rate may not be chosen yet
    stepper = Stepper(losses, params, options, steps=10**6, passes=1, mesh=mesh, dtype=dtype)
    started = time.perf_counter()
    advance = stepper.compile(batch)
    compile_seconds = time.perf_counter() - started

    state = stepper.initial_state(params)
    times: list[float] = []
    while len(times) < 3 or (sum(times) < _SECONDS and len(times) < 30):
        started = time.perf_counter()
        state, _ = jax.block_until_ready(advance(state, batch))
        times.append(time.perf_counter() - started)
    return Speed(flops / float(np.median(times)), compile_seconds)
