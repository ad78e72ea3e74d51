"""The layer that scores each piece as the start and as the end of the answer."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from glossax.models import encoder
from glossax.models.arrays import Batch, Params
from glossax.models.config import EncoderConfig
from glossax.models.portable import ENDS
from glossax.tasks import task


class Ends(nn.Module):
    config: EncoderConfig

    @nn.compact
    def __call__(self, states: Array) -> dict[str, Array]:
        states = encoder.transform(self.config, states) if self.config.modern else states
        return {ENDS: encoder.dense(self.config, 2, ENDS)(states).astype(jnp.float32)}


def end_logits(config: EncoderConfig, params: Params, batch: Batch) -> dict[str, Array]:
    """Returns the logits [rows, length, 2] under the key `ENDS`."""
    return task.apply(Ends(config), params["head"], encoder.hidden_states(config, params["encoder"], batch)[-1])
