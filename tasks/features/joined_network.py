"""The Flax modules of `joined.py`."""

from collections.abc import Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from glossax.models.arrays import Batch
from glossax.models.backbone import Backbone
from glossax.models.layers.dropout import Dropout
from glossax.models.layers.lstm import BiLstm
from glossax.models.layers.products import precision
from glossax.tasks import task
from glossax.tasks.features import layers
from glossax.tasks.features.feature import WordFeatures
from glossax.text.packing import IGNORE

_LSTM_LAYERS = 2
_FEATURE_DROPOUT = 0.15  # the share of words that lack each feature in training, so that no feature is relied on


class Feature(nn.Module):
    feature: WordFeatures
    label_counts: tuple[tuple[str, int], ...]
    dtype: str

    @nn.compact
    def __call__(self, batch: Batch) -> Array:
        return self.feature.embed(self, batch, dict(self.label_counts), self.dtype)


class Network(nn.Module):
    features: tuple[tuple[str, WordFeatures], ...]  # each with its name
    label_counts: tuple[tuple[str, int], ...]
    width: int
    dropout: float
    dtype: str

    @nn.compact
    def __call__(self, batch: Batch) -> dict[str, Array]:
        """Returns `states` for a batch that has one word at each position: the BiLSTM's `width`, then the features."""
        segments, seeds = batch["segments"], batch.get("seeds")
        modules = [Feature(feature, self.label_counts, self.dtype, name=name) for name, feature in self.features]
        parts = [module(batch).astype(jnp.float32) for module in modules]
        if len(parts) > 1:
            is_kept = Dropout(_FEATURE_DROPOUT, name="lacking")(jnp.ones((*segments.shape, len(parts))), seeds) > 0
            scales = is_kept * len(parts) / jnp.maximum(is_kept.sum(axis=-1, keepdims=True), 1)
            parts = [part * scales[..., index, None] for index, part in enumerate(parts)]

        x = features = jnp.concatenate(parts, axis=-1)
        for layer in range(1, _LSTM_LAYERS + 1):
            x = Dropout(self.dropout, name=f"drop_{layer}")(x, seeds)
            x = BiLstm(self.width, self.dtype, name=f"lstm_{layer}")(x, segments)
        return {"states": jnp.concatenate([x, features], axis=-1)}


def pooled(config: Backbone, states: Sequence[Array], batch: Batch) -> Array:
    """Returns [rows, length, groups, width]: each group of hidden states, averaged over each word's pooled pieces."""
    groups = [sum(states[layer] for layer in group) / len(group) for group in layers.groups(config.layers)]
    is_pooled = (batch["word_of_piece"] != IGNORE) & (batch["segments"] > 0)
    words = jnp.where(is_pooled, task.in_row(batch, batch["word_of_piece"]), IGNORE)
    is_part = words[:, None, :] == jnp.arange(words.shape[1])[:, None]
    shares = is_part / jnp.maximum(is_part.sum(axis=-1, keepdims=True), 1)
    return jnp.einsum("rwp,rpgd->rwgd", shares, jnp.stack(groups, axis=2), precision=precision(config.dtype))
