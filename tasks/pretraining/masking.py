"""The base of objectives that hide some words of a row."""

import dataclasses
import math
import zlib
from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models.arrays import Batch
from glossax.tasks.pretraining.objective import Pretraining
from glossax.text import packing
from glossax.text.corpus.tokenized import Corpus
from glossax.text.packing import Arrays

USUAL_RATE = 0.15

# The lengths of spans are geometric, up to a longest one (Joshi et al. 2020).
_SPAN_SHARES = 0.8 ** np.arange(10)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Masking(Pretraining):
    rate: float = USUAL_RATE
    whole_word: bool = True
    spans: bool = False
    static_seed: int | None = None  # with one, a row's masks depend on it and on the row alone

    def slots(self, row_length: int) -> int:
        """Returns the most pieces that can be predicted in one row. Logits are costly, so it is just above the mean."""
        mean = self.rate * row_length
        return min(packing.round_up(math.ceil(mean + math.sqrt(mean)), 8), row_length)

    def scored_rows(self, text: Corpus) -> Iterator[Arrays]:
        return Pretraining.scored_rows(self.but(rate=USUAL_RATE, whole_word=True, spans=False, static_seed=None), text)

    def random(self, row: Arrays, rng: np.random.Generator) -> np.random.Generator:
        """Returns the source of a row's masks."""
        if self.static_seed is None:
            return rng
        return np.random.default_rng([self.static_seed, zlib.crc32(row["ids"].tobytes())])

    def pick(self, row: Arrays, slots: int, rng: np.random.Generator) -> np.ndarray:
        """Returns the positions of the pieces to predict: those of `rate` of the row's words, up to `slots`."""
        (text,) = ((row["segments"] > 0) & (row["word_starts"] >= 0)).nonzero()
        starts = row["word_starts"][text]
        sizes = np.bincount(starts.cumsum())[1:]
        # The pieces of a word that is longer than this are picked separately.
        longest = slots if self.whole_word else 1
        if sizes.max(initial=0) > longest:
            sizes = np.bincount((starts | (sizes > longest).repeat(sizes)).cumsum())[1:]

        wanted = max(int(self.rate * len(sizes) + rng.random()), 1)  # rounded at random, to keep the mean
        chosen = (in_spans(len(sizes), _SPAN_SHARES, rng) if self.spans else rng.permutation(len(sizes)))[:wanted]
        is_picked = np.zeros(len(sizes), bool)
        is_picked[chosen] = sizes[chosen].cumsum() <= slots
        return text[is_picked.repeat(sizes)].astype(np.int32)


def span_lengths(count: int, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws `count` lengths from 1, in proportion to their `shares`."""
    return 1 + rng.choice(len(shares), count, p=shares / shares.sum())


def in_spans(count: int, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns the numbers below `count`, cut into spans that are then shuffled."""
    spans = np.split(np.arange(count), span_lengths(count, shares, rng).cumsum()[:-1])
    return np.concatenate([spans[index] for index in rng.permutation(len(spans))])


def picked_states(states: Array, batch: Batch) -> Array:
    return jnp.take_along_axis(states, batch["picked"][..., None], axis=1)
