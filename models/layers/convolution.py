"""Convolutions along packed rows. None reaches into another segment."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from glossax.models.backbone import Backbone
from glossax.models.layers.products import product


class Window(nn.Module):
    """A dense layer over `windows` [..., size, inputs], whose kernel is laid out as a convolution's."""

    config: Backbone
    features: int

    @nn.compact
    def __call__(self, windows: Array) -> Array:
        *places, size, inputs = windows.shape
        start = nn.initializers.normal((size * inputs) ** -0.5)
        kernel = self.param("kernel", start, (size, inputs, self.features)).reshape(-1, self.features)
        y = product(windows.reshape(*places, size * inputs), kernel, self.config.dtype)
        return y + self.param("bias", nn.initializers.zeros, (self.features,))


def neighbours(x: Array, segments: Array, before: int, after: int) -> Array:
    """Returns [rows, length, before + 1 + after, width] for `x` [rows, length, width], with zeros outside a segment."""
    length, margins = x.shape[1], ((0, 0), (before, after))
    padded, owners = jnp.pad(x, (*margins, (0, 0))), jnp.pad(segments, margins, constant_values=-1)
    spans = (slice(start, start + length) for start in range(before + 1 + after))
    return jnp.stack([padded[:, span] * (owners[:, span] == segments)[..., None] for span in spans], axis=2)
