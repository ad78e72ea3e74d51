"""The layer that scores each piece as the start and as the end of the answer."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.layers import dense
from glossax.models.portable import ENDS
from glossax.tasks import task


class Ends(nn.Module):
    config: Backbone

    @nn.compact
    def __call__(self, states: Array) -> dict[str, Array]:
        states = dense.transform(self.config, states) if self.config.heads_transform else states
        return {ENDS: dense.dense(self.config, 2, ENDS)(states).astype(jnp.float32)}


def end_logits(config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
    """Returns the logits [rows, length, 2] under the key `ENDS`."""
    return task.apply(Ends(config), params["head"], config.states(params["encoder"], batch)[-1])
