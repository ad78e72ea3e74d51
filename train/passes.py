"""How many rows of a step fit on a device at once."""

import math

import jax

from glossax.models.encoder import EncoderConfig, encoder_shapes
from glossax.models.layers import attention

# A weight, Adam's two moments, its gradient and the sum of its gradients in float32, and a copy in bfloat16.
_BYTES_PER_WEIGHT = 22


def rows_per_pass(config: EncoderConfig, row_length: int, state_shards: int = 1) -> int:
    """Rows that one device takes at a time unless `train.accumulation` says otherwise.

    At base size this is 1,024 pieces on a CPU. An accelerator takes the largest power of two that fits beside its share
    of the training state. That is an estimate from the sizes of arrays, and has not been measured.
    """
    if jax.default_backend() == "cpu":
        return max(1024 * 12 * 768 // (config.layers * config.width * row_length), 1)
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 11e9)
    weights = sum(leaf.size for leaf in jax.tree.leaves(encoder_shapes(config)))
    free = limit - _BYTES_PER_WEIGHT * weights / state_shards
    rows = free / (row_length * _activation_bytes(config, row_length))
    return 2 ** int(math.log2(max(rows, 1)))


def _activation_bytes(config: EncoderConfig, row_length: int) -> float:
    """The bytes that the backward pass keeps for one piece. The factors count the arrays that JAX saves."""
    layer = (84 if config.dtype == "bfloat16" else 128) * config.width * (1.4 if config.modern else 1)
    if config.kernel == attention.XLA:
        layer += 18 * config.heads * row_length
    if config.remat:
        return layer + 12 * config.width * config.layers  # one layer at a time, and the input of each
    return layer * config.layers
