"""Attention within the segments of packed rows, by XLA or by an accelerator's fused kernel.

Queries, keys and values are [rows, length, heads, size], and `segments` is [rows, length].
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.sharding import PartitionSpec

from glossax.devices.hardware import AMPERE, Device, cuda_capability
from glossax.devices.placement import ROW_AXES, TENSOR_AXIS
from glossax.models.config import CUDNN, RECOMPUTED, SPLASH
from glossax.models.layers.products import precision

# Used in place of minus infinity, with which a softmax over only masked positions would give NaN.
MASKED_LOGIT = -1e9


class Sight(NamedTuple):
    """What a piece sees of its own segment."""

    reach: int | None = None  # how far to either side; None for all
    causal: bool = False  # only itself and what comes before it


def fused_kernel(device: Device, dtype: str, row_length: int, head_size: int) -> str | None:
    """Returns the name of the fused attention kernel that suits the device and these shapes, or None if none does.

    The fused kernels do not support attention dropout.
    """
    if device.platform == "tpu" and row_length % 128 == 0 and head_size % 64 == 0:
        return SPLASH
    is_ampere = (cuda_capability(device) or 0) >= AMPERE
    if is_ampere and dtype != "float32" and row_length % 2 == 0 and head_size % 8 == 0 and head_size <= 128:
        return CUDNN
    return None


def xla(
    query: Array, key: Array, value: Array, mask: Array, drop: Callable[[Array], Array], bias: Array | None = None
) -> Array:
    """`mask` and `bias` broadcast to the scores [rows, heads, queries, keys]."""
    exactness = precision(query.dtype.name)
    scores = jnp.einsum("rqhd,rkhd->rhqk", query, key, precision=exactness, preferred_element_type=jnp.float32)
    weights = _weights(scores, query.shape[-1], mask, bias)
    return jnp.einsum("rhqk,rkhd->rqhd", drop(weights).astype(value.dtype), value, precision=exactness)


def from_cache(query: Array, key: Array, value: Array, mask: Array, bias: Array | None = None) -> Array:
    """As `xla` for one query, and for keys and values [rows, key heads, keys, size], which groups of heads share."""
    rows, _, heads, size = query.shape
    exactness, grouped = precision(query.dtype.name), query.reshape(rows, key.shape[1], -1, size)
    scores = jnp.einsum("rhgd,rhkd->rhgk", grouped, key, precision=exactness, preferred_element_type=jnp.float32)
    weights = _weights(scores.reshape(rows, heads, 1, -1), size, mask, bias).reshape(scores.shape)
    return jnp.einsum("rhgk,rhkd->rhgd", weights.astype(value.dtype), value, precision=exactness).reshape(query.shape)


def _weights(scores: Array, size: int, mask: Array, bias: Array | None) -> Array:
    scores *= size**-0.5
    return jax.nn.softmax(jnp.where(mask, scores if bias is None else scores + bias, MASKED_LOGIT))


def cudnn(query: Array, key: Array, value: Array, segments: Array, sight: Sight) -> Array:
    def on_device(query: Array, key: Array, value: Array, segments: Array) -> Array:
        return jax.nn.dot_product_attention(query, key, value, mask=visible(segments, sight), implementation="cudnn")

    return _on_each_device(on_device, query, key, value, segments)


def splash(query: Array, key: Array, value: Array, segments: Array, sight: Sight, interpret: bool = False) -> Array:
    from jax.experimental.pallas.ops.tpu import splash_attention as kernels

    length, block = query.shape[1], math.gcd(query.shape[1], 512)
    window = (sight.reach, 0 if sight.causal else sight.reach)
    mask = kernels.LocalMask((length, length), window, 0) if any(sight) else kernels.FullMask((length, length))
    sizes = kernels.BlockSizes(block, block, block, block, block, block, use_fused_bwd_kernel=True)

    def on_device(query: Array, key: Array, value: Array, segments: Array) -> Array:
        masks = kernels.MultiHeadMask([mask] * query.shape[2])
        kernel = kernels.make_splash_mha_single_device(masks, block_sizes=sizes, interpret=interpret)
        by_head = (x.swapaxes(1, 2) for x in (query * query.shape[-1] ** -0.5, key, value))
        return jax.vmap(kernel)(*by_head, kernels.SegmentIds(segments, segments)).swapaxes(1, 2)

    return _on_each_device(on_device, query, key, value, segments)


def recomputed(query: Array, key: Array, value: Array, segments: Array, sight: Sight) -> Array:
    """Like a fused kernel, it stores no scores for the backward pass. It stands in for one in a plan of memory."""
    attend = functools.partial(xla, mask=visible(segments, sight), drop=lambda weights: weights)
    return jax.checkpoint(attend)(query, key, value)


FUSED: dict[str, Callable[..., Array]] = {SPLASH: splash, CUDNN: cudnn, RECOMPUTED: recomputed}


def _on_each_device(on_device: Callable[..., Array], query: Array, key: Array, value: Array, segments: Array) -> Array:
    """Runs the kernel `on_device` on each device's own rows and heads, if there is a mesh.

    The heads are not sharded unless the tensor axis divides their number. XLA cannot partition splash attention. It can
    partition cuDNN's, but only evenly, and never in a program from the compilation cache.
    """
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.empty:
        return on_device(query, key, value, segments)
    spec = PartitionSpec(ROW_AXES, None, None if query.shape[2] % mesh.shape[TENSOR_AXIS] else TENSOR_AXIS)
    specs = (spec, spec, spec, PartitionSpec(ROW_AXES))
    return jax.shard_map(on_device, in_specs=specs, out_specs=spec, check_vma=False)(query, key, value, segments)


def visible(segments: Array, sight: Sight) -> Array:
    """Returns the attention mask [rows, 1, length, length]."""
    mask = segments[:, None, :, None] == segments[:, None, None, :]
    places = jnp.arange(segments.shape[1])
    if sight.reach:
        mask &= jnp.abs(places[:, None] - places) <= sight.reach
    return mask & (places <= places[:, None]) if sight.causal else mask
