"""Causal language models with no attention: an LSTM, a feed-forward network and a gated convolution."""

from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from glossax.models.arrays import Batch
from glossax.models.layers import convolution
from glossax.models.layers.dense import layer_norm, table
from glossax.models.layers.dropout import Dropout
from glossax.models.layers.lstm import Lstm

if TYPE_CHECKING:
    from glossax.models.families.recurrent import Leftwards

WINDOW = 4  # pieces


class Layer(nn.Module):
    config: "Leftwards"
    number: int

    @nn.compact
    def __call__(self, x: Array, segments: Array, seeds: Array | None) -> Array:
        config = self.config
        normed = Dropout(config.dropout)(layer_norm(config, "norm")(x), seeds)
        if config.kind == "lstm":  # Merity et al. 2018
            lstm = Lstm(config.width, config.dtype, nn.initializers.orthogonal(), name="lstm")
            return x + lstm(normed.swapaxes(0, 1), jnp.roll(segments.T, 1, axis=0) == segments.T).swapaxes(0, 1)
        if config.kind == "convolutional":  # Dauphin et al. 2017
            windows = convolution.neighbours(normed, segments, WINDOW - 1, 0)
            return x + nn.glu(convolution.Window(config, 2 * config.width, name="window")(windows))
        # Bengio et al. 2003: only the first layer looks at other pieces.
        windows = convolution.neighbours(normed, segments, WINDOW - 1 if self.number == 1 else 0, 0)
        return x + jnp.tanh(convolution.Window(config, config.width, name="window")(windows))


class Embeddings(nn.Module):
    config: "Leftwards"

    @nn.compact
    def __call__(self, ids: Array) -> Array:
        return layer_norm(self.config, "norm")(
            table(self.config, self.config.vocab_size, self.config.width, "words")(ids)
        )


class Network(nn.Module):
    config: "Leftwards"

    @nn.compact
    def __call__(self, batch: Batch) -> list[Array]:
        config, seeds = self.config, batch.get("seeds")
        states = [Embeddings(config, name="embeddings")(batch["ids"])]
        for number in range(1, config.layers + 1):
            states.append(Layer(config, number, name=f"layer_{number}")(states[-1], batch["segments"], seeds))
        return [*states[:-1], Dropout(config.dropout)(layer_norm(config, "final_norm")(states[-1]), seeds)]
