"""The interface of a word feature: one source of evidence about each word, such as its letters."""

from collections.abc import Mapping
from typing import Protocol

import flax.linen as nn

from glossax.models.model import Labels
from glossax.tasks.features.states import Words
from glossax.text.packing import Arrays


class WordFeatures(Protocol):
    """Its arrays have an entry for the sentence's opening position, for each word, and for the closing position."""

    width: int  # of its vectors

    def learn_labels(self, words: Words) -> Labels:
        """Returns the lists that index its embeddings, given all the training words. They are stored with the head."""

    def arrays(self, words: Words, indices: Mapping[str, Mapping[str, int]]) -> Arrays:
        """Returns its inputs for a sentence. `indices` has each label's index in the lists of `learn_labels`."""

    def module(self, label_counts: Mapping[str, int], dtype: str) -> nn.Module:
        """Returns the module that maps a batch with those arrays to vectors [rows, length, width]."""
