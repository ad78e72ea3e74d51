"""The layers that turn a text's states into the logits of its classes."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from glossax.models.arrays import Batch, Params
from glossax.models.backbone import FIRST, LAST, Backbone
from glossax.models.layers import dense
from glossax.models.layers.activations import ACTIVATIONS
from glossax.models.layers.dropout import Dropout
from glossax.models.layers.products import precision
from glossax.models.portable import CLASSES, CLASSIFIER, POOLER
from glossax.tasks import task


class Classifier(nn.Module):
    config: Backbone
    class_count: int
    dropout: float

    @nn.compact
    def __call__(self, states: Array, seeds: Array | None = None) -> dict[str, Array]:
        config = self.config
        if config.heads_transform:
            pooled = dense.transform(config, states)
        else:
            pooled = ACTIVATIONS[config.pooler_activation](dense.dense(config, config.width, POOLER)(states))
        pooled = Dropout(self.dropout, name="drop")(pooled, seeds)
        return {CLASSES: dense.dense(config, self.class_count, CLASSIFIER)(pooled).astype(jnp.float32)}


def logits(head: Classifier, params: Params, batch: Batch) -> dict[str, Array]:
    """Returns logits [rows, length, classes]. Those of a segment are at its first piece."""
    return task.apply(head, params["head"], text_states(head.config, params, batch))


def text_states(config: Backbone, params: Params, batch: Batch) -> Array:
    """Returns vectors [rows, length, width], in which the vector at a segment's first piece represents the segment.

    As the backbone pools, that is the last hidden state of that piece, or of the segment's last, or their mean.
    """
    states = config.states(params["encoder"], batch)[-1]
    if config.pooling == FIRST:
        return states
    together = batch["segments"][:, :, None] == batch["segments"][:, None, :]
    if config.pooling == LAST:
        lasts = jnp.max(together * jnp.arange(together.shape[2]), axis=2)
        return jnp.take_along_axis(states, lasts[..., None], axis=1, mode="promise_in_bounds")
    return jnp.matmul(together / together.sum(-1, keepdims=True), states, precision=precision(config.dtype))
