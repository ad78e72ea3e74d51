"""The word feature `vectors`: static word vectors, which stay as they are. The head stores them in its tables."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from etils import epy

from glossax.embeddings.table import Vectors
from glossax.models.arrays import Array, Batch
from glossax.models.model import Labels
from glossax.tasks import stored_arrays
from glossax.tasks.features.states import Words
from glossax.text.packing import Arrays
from glossax.text.private import is_private

with epy.lazy_imports():
    import flax.linen as nn

    from glossax.models.layers import dense

NAME = TABLE = "vectors"
ARRAY = "static"

_WIDTH = 192


def stored(vectors: Vectors) -> dict[str, str]:
    """Returns the table for a head: each vector's direction in 8 bits, and no private word."""
    kept = [row for row, word in enumerate(vectors.words) if not is_private(word)]
    values = vectors.values[kept]
    scaled = np.rint(127 * values / np.maximum(np.abs(values).max(1, keepdims=True), 1e-12))
    words = " ".join(vectors.words[row] for row in kept)
    return {"words": words, "values": stored_arrays.to_text(scaled.astype(np.int8))}


def of(tables: Mapping[str, Any]) -> Vectors | None:
    return _restored(tables[TABLE]["words"], tables[TABLE]["values"]) if TABLE in tables else None


def arrays(vectors: Vectors | None, words: Words) -> Arrays:
    """Returns [2 + words, width + 1]: each word's vector with unit variance, and then whether it is only a guess."""
    if vectors is None:
        return {}
    found = np.zeros((len(words) + 2, vectors.width + 1), np.float16)
    for own, word in zip(found[1:], words, strict=False):
        row = vectors.find(word)
        own[:-1] = vectors.width**0.5 * (vectors.guess(word) if row is None else vectors.units[row])
        own[-1] = row is None
    return {ARRAY: found}


class Static:
    width = _WIDTH

    def learn_labels(self, words: Words) -> Labels:
        return {}

    def arrays(self, words: Words, indices: Mapping[str, Mapping[str, int]]) -> Arrays:
        return {}  # its array comes from the head's table

    def embed(self, module: "nn.Module", batch: Batch, label_counts: Mapping[str, int], dtype: str) -> Array:
        project = dense.Dense(_WIDTH, dtype, nn.initializers.glorot_uniform(), name="projection")
        return project(batch[ARRAY].astype(np.float32))


@functools.lru_cache(4)
def _restored(words: str, values: str) -> Vectors:
    return Vectors(words.split(" "), stored_arrays.from_text(values).astype(np.float32))
