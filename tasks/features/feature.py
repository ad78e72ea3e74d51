"""The interface of a word feature: one source of evidence about each word, such as its letters."""

from collections.abc import Mapping
from typing import Protocol

from etils import epy

from glossax.models.arrays import Array, Batch
from glossax.models.model import Labels
from glossax.tasks.features.states import Words
from glossax.text.packing import Arrays

with epy.lazy_imports():
    import flax.linen as nn


class WordFeatures(Protocol):
    """Its arrays have an entry for the sentence's opening position, for each word, and for the closing position."""

    width: int  # of its vectors

    def learn_labels(self, words: Words) -> Labels:
        """Returns the lists that index its embeddings, given all the training words. They are stored with the head."""

    def arrays(self, words: Words, indices: Mapping[str, Mapping[str, int]]) -> Arrays:
        """Returns its inputs for a sentence. `indices` has each label's index in the lists of `learn_labels`."""

    def embed(self, module: "nn.Module", batch: Batch, label_counts: Mapping[str, int], dtype: str) -> Array:
        """Returns vectors [rows, length, width] for a batch with those arrays. It is the body of a compact `module`."""
