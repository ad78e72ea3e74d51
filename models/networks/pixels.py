"""PIXEL (Rust et al. 2023): a Transformer over patches of drawn text, and the decoder that redraws hidden ones."""

from typing import TYPE_CHECKING

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from glossax.models import encoder
from glossax.models.arrays import Batch
from glossax.models.config import EncoderConfig
from glossax.models.encoder import Context
from glossax.models.layers.dense import dense
from glossax.models.layers.positions import sinusoids
from glossax.text.inputs.pixels import INK, SIDE

if TYPE_CHECKING:
    from glossax.models.families.pixel import Pixel


def brightness(ids: Array) -> Array:
    return ids.astype(jnp.float32) / INK


class Embeddings(nn.Module):
    config: EncoderConfig

    @nn.compact
    def __call__(self, x: Array, is_replaced: Array, positions: Array) -> Array:
        """Projects `x`, puts a learned vector where it `is_replaced`, and adds fixed positions."""
        config = self.config
        vector = self.param("vector", nn.initializers.normal(config.init_scale), (1, 1, config.width))
        table = self.param("positions", lambda _: 0.2 * sinusoids(config.position_count, config.width)[None])
        x = jnp.where(is_replaced[..., None], vector, dense(config, config.width, "projection")(x))
        return (x + jax.lax.stop_gradient(table)[0][positions]).reshape(-1, config.width)


class Network(nn.Module):
    config: "Pixel"

    @nn.compact
    def __call__(self, batch: Batch) -> list[Array]:
        positions = batch["positions"]
        x = Embeddings(self.config, name="embeddings")(brightness(batch["ids"]), positions == 0, positions)
        return encoder.through_layers(self, self.config, x, Context.of(batch))[0]


class Redrawing(nn.Module):
    config: EncoderConfig

    @nn.compact
    def __call__(self, states: Array, is_hidden: Array, batch: Batch) -> Array:
        """Returns each patch's normalised pixels [rows, length, pixels]."""
        x = Embeddings(self.config, name="embeddings")(states, is_hidden, batch["positions"])
        last = encoder.through_layers(self, self.config, x, Context.of(batch))[0][-1]
        return dense(self.config, SIDE * SIDE, "pixels")(last).astype(jnp.float32)
