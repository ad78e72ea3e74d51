"""The word feature `words`: an embedding for each word that the training data has twice or more."""

from collections.abc import Mapping

import numpy as np
from etils import epy

from glossax.models.arrays import Array, Batch
from glossax.models.model import Labels
from glossax.tasks.features import inventories
from glossax.tasks.features.inventories import CLOSING, FIRST_KNOWN, OPENING, UNKNOWN, WORDS
from glossax.tasks.features.states import Words
from glossax.text import packing
from glossax.text.composing import lowered
from glossax.text.packing import Arrays

with epy.lazy_imports():
    import flax.linen as nn
    import jax.numpy as jnp

    from glossax.models.layers import dropout

NAME = "words"

_WIDTH = 192
_FORGOTTEN = 0.2  # the share of known words that training shows as unknown ones


class KnownWords:
    width = _WIDTH

    def learn_labels(self, words: Words) -> Labels:
        return {WORDS: inventories.frequent_words(words)}

    def arrays(self, words: Words, indices: Mapping[str, Mapping[str, int]]) -> Arrays:
        rows = np.array(inventories.rows_of(map(lowered, words), indices[WORDS]), np.int32)
        return {WORDS: packing.bounded(rows, OPENING, CLOSING)}

    def embed(self, module: "nn.Module", batch: Batch, label_counts: Mapping[str, int], dtype: str) -> Array:
        words, count = batch[WORDS], FIRST_KNOWN + label_counts[WORDS]
        is_kept = dropout.Dropout(_FORGOTTEN)(jnp.ones((*words.shape, 1)), batch.get("seeds"))[..., 0] > 0
        table = nn.Embed(count, _WIDTH, embedding_init=nn.initializers.normal(0.1), name="known")
        return table(jnp.where(is_kept | (words < FIRST_KNOWN), words, UNKNOWN))
