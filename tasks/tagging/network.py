"""The layers that turn word states into the logits of one tag for each word."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.layers import dense
from glossax.models.layers.dropout import Dropout
from glossax.models.portable import TAGGER, TAGS


class Transitions(nn.Module):
    @nn.compact
    def __call__(self, count: int) -> Array:
        return self.param("transitions", nn.initializers.zeros, (count, count))


class Top(nn.Module):
    config: Backbone
    tag_count: int
    has_crf: bool
    dropout: float
    transforms: bool

    @nn.compact
    def __call__(self, batch: Batch) -> dict[str, Array]:
        states = dense.transform(self.config, batch["states"]) if self.transforms else batch["states"]
        states = Dropout(self.dropout, name="drop")(states, batch.get("seeds"))
        logits = {TAGS: dense.dense(self.config, self.tag_count, TAGGER)(states).astype(jnp.float32)}
        return logits | {"transitions": Transitions(name="crf")(self.tag_count)} if self.has_crf else logits


def transitions(_: None, params: Params, batch: Batch) -> dict[str, Array]:
    return {"transitions": params["head"]["crf"]["transitions"]}
