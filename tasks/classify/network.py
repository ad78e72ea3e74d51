"""The layers that turn a text's states into the logits of its classes."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from glossax.models import encoder
from glossax.models.arrays import Batch, Params
from glossax.models.config import EncoderConfig
from glossax.models.layers.activations import ACTIVATIONS
from glossax.models.layers.dropout import Dropout
from glossax.models.layers.products import precision
from glossax.models.portable import CLASSES, CLASSIFIER, POOLER
from glossax.tasks import task


class Classifier(nn.Module):
    config: EncoderConfig
    class_count: int
    dropout: float

    @nn.compact
    def __call__(self, states: Array, seeds: Array | None = None) -> dict[str, Array]:
        config = self.config
        if config.modern:
            pooled = encoder.transform(config, states)
        else:
            pooled = ACTIVATIONS[config.pooler_activation](encoder.dense(config, config.width, POOLER)(states))
        pooled = Dropout(self.dropout, name="drop")(pooled, seeds)
        return {CLASSES: encoder.dense(config, self.class_count, CLASSIFIER)(pooled).astype(jnp.float32)}


def logits(head: Classifier, params: Params, batch: Batch) -> dict[str, Array]:
    """Returns logits [rows, length, classes]. Those of a segment are at its first piece."""
    return task.apply(head, params["head"], text_states(head.config, params, batch))


def text_states(config: EncoderConfig, params: Params, batch: Batch) -> Array:
    """Returns vectors [rows, length, width], in which the vector at a segment's first piece represents the segment.

    They are the last hidden states, or their means over each segment if the model uses mean pooling.
    """
    states = encoder.hidden_states(config, params["encoder"], batch)[-1]
    if not (config.modern and config.modern.pools_mean):
        return states
    together = batch["segments"][:, :, None] == batch["segments"][:, None, :]
    return jnp.matmul(together / together.sum(-1, keepdims=True), states, precision=precision(config.dtype))
