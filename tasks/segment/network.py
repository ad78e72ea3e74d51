"""The segmenter's network: a small BiLSTM over characters, after UDPipe's (Straka and Straková 2017)."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models.arrays import Batch
from glossax.models.layers.dense import Dense
from glossax.models.layers.dropout import Dropout
from glossax.models.layers.lstm import BiLstm
from glossax.tasks.segment.characters import BIGRAM_BUCKETS, CUES, UNKNOWN

_LETTER_WIDTH, _BIGRAM_WIDTH, _CUE_WIDTH, _WIDTH = 48, 16, 32, 128
_LAYERS = 2

# The shares of letters and of bigrams that training shows as unknown ones.
_FORGOTTEN_LETTERS, _FORGOTTEN_BIGRAMS = 0.2, 0.75


class Network(nn.Module):
    letter_count: int
    edit_count: int
    dropout: float = 0.0

    @nn.compact
    def __call__(self, batch: Batch) -> dict[str, Array]:
        """Returns for each character the logits of its `cuts`, of `ends` (no or yes, for a sentence) and of `edits`."""
        seeds, segments = batch.get("seeds"), batch["segments"]

        def is_kept(rate: float, name: str, count: int) -> Array:
            return Dropout(rate, name=name)(jnp.ones((*segments.shape, count)), seeds) > 0

        ids = jnp.where(is_kept(_FORGOTTEN_LETTERS, "forget_letters", 1)[..., 0], batch["ids"], UNKNOWN)
        letters = nn.Embed(
            1 + self.letter_count, _LETTER_WIDTH, embedding_init=nn.initializers.normal(0.3), name="letters"
        )
        # A bigram that training never had keeps its zeros.
        bigrams = nn.Embed(BIGRAM_BUCKETS, _BIGRAM_WIDTH, embedding_init=nn.initializers.zeros, name="bigrams")
        pairs = bigrams(batch["bigrams"]) * is_kept(_FORGOTTEN_BIGRAMS, "forget_bigrams", 2)[..., None]
        sizes = list(CUES.values())
        is_cue = jnp.sum(nn.one_hot(batch["cues"] + np.cumsum([0, *sizes[:-1]]), sum(sizes)), axis=-2)
        cues = Dense(_CUE_WIDTH, "float32", nn.initializers.normal(0.3), name="cues")(is_cue)

        x = jnp.concatenate([letters(ids), pairs.reshape(*segments.shape, -1)], axis=-1)
        x = jnp.concatenate([Dropout(self.dropout, name="drop_inputs")(x, seeds), cues], axis=-1)
        for layer in range(1, _LAYERS + 1):
            x = BiLstm(_WIDTH, "float32", name=f"lstm_{layer}")(x, segments)
            x = Dropout(self.dropout, name=f"drop_{layer}")(x, seeds)
        x = jnp.concatenate([x, is_cue], axis=-1)
        counts = {"cuts": 3, "ends": 2, "edits": self.edit_count}
        return {name: Dense(count, "float32", nn.initializers.zeros, name=name)(x) for name, count in counts.items()}
