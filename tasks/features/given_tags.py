"""The word feature `tags`, for a delexicalised parser (Zeman and Resnik 2008).

Such a parser is given no forms. In place of each word it reads a text like `NOUN|Case=Nom|Number=Sing`.
"""

from collections.abc import Mapping

import numpy as np
from etils import epy

from glossax.messages import UserError
from glossax.models.arrays import Array, Batch
from glossax.models.model import Labels
from glossax.tasks.features.inventories import CLOSING, FIRST_KNOWN, OPENING, PADDING
from glossax.tasks.features.states import Words
from glossax.text.composing import composed
from glossax.text.conllu import BLANK, Sentence
from glossax.text.packing import Arrays

with epy.lazy_imports():
    import flax.linen as nn
    import jax.numpy as jnp

    from glossax.models.layers import dropout

NAME = "tags"

_LABELS = "given_tags"
_PLACES, _WIDTH = 12, 128
_FORGOTTEN = 0.3  # the share of features that training hides, since another language will mark others


def delexicalised(sentence: Sentence) -> list[str]:
    if set(sentence.column("upos")) == {BLANK}:
        raise UserError(f"{sentence.place()}: this parser reads tags and not words, and the sentence has no UPOS")
    return [composed("|".join(own)) for own in zip(sentence.column("upos"), sentence.column("feats"), strict=True)]


class GivenTags:
    width = _WIDTH

    def learn_labels(self, words: Words) -> Labels:
        return {_LABELS: sorted({part for word in set(words) for part in word.split("|")} - {BLANK})}

    def arrays(self, words: Words, indices: Mapping[str, Mapping[str, int]]) -> Arrays:
        rows, known = np.full((len(words) + 2, _PLACES), PADDING, np.int32), indices[_LABELS]
        rows[[0, -1], 0] = OPENING, CLOSING
        for own, word in zip(rows[1:], words, strict=False):
            parts = word.split("|")[:_PLACES]
            own[: len(parts)] = [FIRST_KNOWN + known[part] if part in known else PADDING for part in parts]
        return {_LABELS: rows}

    def embed(self, module: "nn.Module", batch: Batch, label_counts: Mapping[str, int], dtype: str) -> Array:
        rows, count = batch[_LABELS], FIRST_KNOWN + label_counts[_LABELS]
        is_kept = dropout.Dropout(_FORGOTTEN)(jnp.ones(rows.shape), batch.get("seeds")) > 0
        is_read = (rows != PADDING) & (is_kept | (jnp.arange(_PLACES) == 0))
        table = nn.Embed(count, _WIDTH, embedding_init=nn.initializers.normal(0.3), name="table")
        return jnp.sum(table(rows) * is_read[..., None], axis=-2)
