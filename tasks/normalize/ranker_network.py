"""The layers that score each candidate for a word's normal form."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone, word_table
from glossax.models.layers import dense
from glossax.models.layers.attention import MASKED_LOGIT
from glossax.models.layers.dense import Dense
from glossax.models.layers.dropout import Dropout
from glossax.tasks import task

_WIDTH, _MEANING_WIDTH = 128, 32


class Top(nn.Module):
    config: Backbone
    dropout: float

    @nn.compact
    def __call__(self, batch: Batch) -> dict[str, Array]:
        """Returns the scores [rows, length, candidates] under the key `choices`."""
        features, shares = batch["features"], batch["piece_shares"]
        states = Dropout(self.dropout, name="drop")(batch["states"], batch.get("seeds"))
        meanings = jnp.sum(batch["word_table"][batch["candidate_ids"]] * shares[..., None], axis=-2)
        meanings = nn.LayerNorm(use_bias=False, use_scale=False)(meanings)

        context = dense.dense(self.config, 2 * _MEANING_WIDTH, "context")(states)[..., None, :]
        meaning = dense.dense(self.config, _MEANING_WIDTH, "meaning")(meanings)
        fit = context[..., :_MEANING_WIDTH] * meaning + context[..., _MEANING_WIDTH:]
        hidden = nn.gelu(Dense(_WIDTH, "float32", name="hidden")(jnp.concatenate([features, fit], axis=-1)))
        hidden += nn.gelu(Dense(_WIDTH, "float32", name="second")(hidden))
        scores = features[..., 0] + Dense(1, "float32", nn.initializers.zeros, name="score")(hidden)[..., 0]
        return {"choices": jnp.where(shares[..., 0] > 0, scores, MASKED_LOGIT)}


def scores(top: Top, params: Params, batch: Batch) -> dict[str, Array]:
    return task.apply(top, params["head"], {**batch, "word_table": word_table(params["encoder"])})
