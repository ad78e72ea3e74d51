"""ELMo (Peters et al. 2018): a convolution over each word's bytes, and a stack of LSTMs for each direction."""

from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from glossax.models.arrays import Batch
from glossax.models.layers import convolution
from glossax.models.layers.dense import Dense, layer_norm
from glossax.models.layers.dropout import Dropout
from glossax.models.layers.lstm import Lstm

if TYPE_CHECKING:
    from glossax.models.families.recurrent import Elmo

LETTER_WIDTH = 16
FILTER_SIZES = (2, 3, 4, 5)  # each has half as many filters as one direction is wide


class Spelling(nn.Module):
    config: "Elmo"

    @nn.compact
    def __call__(self, ids: Array) -> Array:
        """Returns vectors [words, width / 2] for `ids` [words, bytes]."""
        config, width = self.config, self.config.width // 2
        letters = nn.Embed(256, LETTER_WIDTH, embedding_init=nn.initializers.normal(1), name="letters")(ids.astype(int))
        found = []
        for size in FILTER_SIZES:
            windows = convolution.neighbours(letters, jnp.zeros(ids.shape, jnp.int32), 0, size - 1)
            found.append(convolution.Window(config, width // 2, name=f"filters_{size}")(windows).max(axis=1))
        x = nn.relu(jnp.concatenate(found, axis=-1))
        update, gate = jnp.split(Dense(2 * x.shape[-1], config.dtype, name="highway")(x), 2, axis=-1)
        x += nn.sigmoid(gate - 1) * (nn.relu(update) - x)
        return layer_norm(config, "norm")(Dense(width, config.dtype, name="projection")(x))


class Layer(nn.Module):
    config: "Elmo"

    @nn.compact
    def __call__(self, x: Array, segments: Array, seeds: Array | None) -> Array:
        """The first half of `x` [rows, length, width] goes forwards and the second backwards. They never mix."""
        config, halves = self.config, jnp.split(Dropout(self.config.dropout)(x, seeds).swapaxes(0, 1), 2, axis=-1)
        updates = []
        for half, name, way in zip(halves, ("forward", "backward"), (1, -1), strict=True):
            lstm = Lstm(config.width // 2, config.dtype, nn.initializers.orthogonal(), name=name)
            updates.append(lstm(half, jnp.roll(segments.T, way, axis=0) == segments.T, way))
        return x + jnp.concatenate(updates, axis=-1).swapaxes(0, 1)


class Network(nn.Module):
    config: "Elmo"

    @nn.compact
    def __call__(self, batch: Batch) -> list[Array]:
        segments, ids = batch["segments"], batch["ids"]
        words = Spelling(self.config, name="embeddings")(ids.reshape(-1, ids.shape[-1])).reshape(*segments.shape, -1)
        states = [jnp.concatenate([words, words], axis=-1)]
        for number in range(1, self.config.layers + 1):
            states.append(Layer(self.config, name=f"layer_{number}")(states[-1], segments, batch.get("seeds")))
        return states
