"""Dropout whose mask is a pure function of a row's seed and of the module's path in the model.

A row therefore gets the same mask however the batch is sharded or accumulated. The bits come from an integer hash that
fuses into the operations around it; threefry costs several times as much on a CPU.
"""

import zlib

import flax.linen as nn
import jax.numpy as jnp
from jax import Array


def _mix(bits: Array) -> Array:
    """MurmurHash3's 32-bit finaliser."""
    bits = (bits ^ (bits >> 16)) * jnp.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * jnp.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


class Dropout(nn.Module):
    rate: float

    def __call__(self, values: Array, seeds: Array | None) -> Array:
        """Applies dropout to `values` [rows, ...] or [rows * length, width].

        `seeds` is uint32 [rows], or None to turn dropout off.
        """
        if seeds is None or self.rate == 0:
            return values
        by_row = values.reshape(len(seeds), -1, values.shape[-1])
        place = jnp.uint32(zlib.crc32("/".join(self.path).encode()))

        # Each vector gets a key of its own, so that no mask is a shifted copy of another.
        vectors = _mix(jnp.arange(by_row.shape[1], dtype=jnp.uint32) + place)
        keys = _mix(_mix(seeds)[:, None] ^ vectors)
        bits = _mix(keys[..., None] + jnp.arange(by_row.shape[2], dtype=jnp.uint32) * jnp.uint32(0x9E3779B9))

        kept = bits >= jnp.uint32(int(self.rate * 2**32))
        return jnp.where(kept, by_row * (1 / (1 - self.rate)), 0).reshape(values.shape)
