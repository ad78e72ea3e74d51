"""The word feature `letters`: a convolution over a word's characters, and its maximum (Kim et al. 2016)."""

from collections.abc import Mapping

import numpy as np
from etils import epy

from glossax.models.arrays import Array, Batch
from glossax.models.model import Labels
from glossax.tasks.features import inventories
from glossax.tasks.features.inventories import CLOSING, FIRST_KNOWN, LETTERS, OPENING, PADDING
from glossax.tasks.features.states import Words
from glossax.text.packing import Arrays

with epy.lazy_imports():
    import flax.linen as nn
    import jax.numpy as jnp

    from glossax.models.layers import dense

NAME = "letters"

# A long word loses its middle. More languages inflect the end of a word than its beginning.
_FIRST, _LAST = 5, 9
_PLACES = 1 + _FIRST + _LAST + 1

_LETTER_WIDTH, _WIDTH = 32, 320
_NGRAM = 4


class Letters:
    width = _WIDTH

    def learn_labels(self, words: Words) -> Labels:
        return {LETTERS: inventories.letters_of(words)}

    def arrays(self, words: Words, indices: Mapping[str, Mapping[str, int]]) -> Arrays:
        letters = np.full((len(words) + 2, _PLACES), PADDING, np.int32)
        for index, word in enumerate(words, start=1):
            read = word if len(word) <= _FIRST + _LAST else word[:_FIRST] + word[-_LAST:]
            letters[index, : len(read) + 2] = [OPENING, *inventories.rows_of(read, indices[LETTERS]), CLOSING]
        return {LETTERS: letters}

    def embed(self, module: "nn.Module", batch: Batch, label_counts: Mapping[str, int], dtype: str) -> Array:
        """Returns [rows, length, width] for `letters` [rows, length, places]."""
        letters, count = batch[LETTERS], FIRST_KNOWN + label_counts[LETTERS]
        x = nn.Embed(count, _LETTER_WIDTH, embedding_init=nn.initializers.normal(1), name="table")(letters)
        x = jnp.pad(x * (letters != PADDING)[..., None], ((0, 0), (0, 0), (0, _NGRAM - 2), (0, 0)))

        # An n-gram starts at the opening mark and at each letter. A sentence's boundaries have none, and get zeros.
        ngrams = jnp.concatenate([x[:, :, start : start + _PLACES - 1] for start in range(_NGRAM)], axis=-1)
        is_ngram = letters[:, :, 1:, None] != PADDING
        found = dense.Dense(_WIDTH, dtype, nn.initializers.glorot_uniform(), name="ngrams")(ngrams)
        return jnp.tanh(jnp.max(found + jnp.where(is_ngram, 0, -10_000), axis=2)) * is_ngram[:, :, 0]
