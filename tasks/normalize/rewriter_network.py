"""The layers that predict each position's piece, and how many masks to insert after it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone, word_table
from glossax.models.layers import dense
from glossax.models.layers.attention import MASKED_LOGIT
from glossax.models.model import MLM
from glossax.tasks import task
from glossax.tasks.pretraining.mlm import MlmHead


class Top(nn.Module):
    config: Backbone
    count_classes: int

    @nn.compact
    def __call__(self, batch: Batch) -> dict[str, Array]:
        """Returns two arrays of logits for each position.

        `counts` is over the number of masks to insert after it. `pieces` is over the vocabulary, and then `[SPACE]`.
        """
        states, table = batch["states"], batch["word_table"]
        space = self.param("space", nn.initializers.zeros, (1, self.config.width))
        pieces = MlmHead(self.config, name=MLM)(states.reshape(-1, self.config.width), table, space)
        counts = dense.dense(self.config, self.count_classes, "counter")(states).astype(jnp.float32)
        return {"pieces": pieces.reshape(*states.shape[:-1], -1), "counts": counts}


def choices(setting: tuple[Top, tuple[int, ...]], params: Params, batch: Batch) -> dict[str, Array]:
    """For `states` [count, width], returns the logits of `counts`, and the `best` piece with its `probability`.

    `setting` has the ids that may not be chosen.
    """
    top, forbidden = setting
    logits = task.apply(top, params["head"], {**batch, "word_table": word_table(params["encoder"])})
    pieces = jnp.where(np.isin(np.arange(top.config.vocab_size + 1), forbidden), MASKED_LOGIT, logits["pieces"])
    probability = jnp.exp(pieces.max(-1) - jax.nn.logsumexp(pieces, axis=-1))
    return {"counts": logits["counts"], "best": pieces.argmax(-1), "probability": probability}
