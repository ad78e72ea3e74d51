"""A loss that draws the vectors of linked words together (Cao, Kitaev and Klein 2020).

Alone, it would make all vectors alike. So each word of the source is also held to the vector that it had at the start.
"""

import dataclasses
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.inference import Runner
from glossax.tasks.task import StepInfo, in_row
from glossax.text.packing import IGNORE, Arrays

Words = Sequence[str]


def segments(
    pairs: Sequence[tuple[Words, Words]], links: Sequence[set[tuple[int, int]]], initial: Runner, row_length: int
) -> list[Arrays]:
    """Returns a segment for each pair that has a link and fits a row. A word is at its first piece."""
    tokenizer = initial.model.tokenizer
    sources, targets = (tokenizer.encode_words(side) for side in zip(*pairs, strict=True))
    kept = [n for n, own in enumerate(links) if own and len(sources[n].ids) + len(targets[n].ids) + 4 <= row_length]
    found = []
    for number, vectors in zip(kept, initial.word_vectors([pairs[n][0] for n in kept]), strict=True):
        source, target = sources[number], targets[number]
        ids = [tokenizer.bounded(side.ids) for side in (source, target)]
        length, (left, right) = sum(map(len, ids)), np.array(sorted(links[number])).T
        segment = {
            "ids": np.concatenate(ids),
            "sides": np.repeat(np.arange(2, dtype=np.int32), list(map(len, ids))),
            "places": np.concatenate([np.arange(len(side), dtype=np.int32) for side in ids]),
            "gold_links": np.full(length, IGNORE, np.int32),
            "gold_anchors": np.full(length, IGNORE, np.int32),
            "anchors": np.zeros((length, vectors.shape[-1]), np.float16),
        }
        segment["gold_links"][len(ids[0]) + 1 + target.word_starts[right]] = 1 + source.word_starts[left]
        segment["gold_anchors"][1 + source.word_starts] = 0
        segment["anchors"][1 + source.word_starts] = vectors[1:]
        found.append(segment)
    return found


@dataclasses.dataclass(frozen=True)
class WordAlignment:
    """Mean squared differences in the last layer."""

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo) -> Arrays:
        """Splits each pair, so that its two sentences cannot attend to each other."""
        sentences = np.maximum(2 * row["segments"] - 1 + row["sides"], 0)
        return row | {"segments": sentences, "positions": row["places"], "pair_positions": row["positions"]}

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        states = config.states(params["encoder"], batch)[-1].astype(jnp.float32)
        linked = in_row({"positions": batch["pair_positions"]}, jnp.maximum(batch["gold_links"], 0))
        wanted = {"gold_links": jnp.take_along_axis(states, linked[..., None], 1), "gold_anchors": batch["anchors"]}
        return {
            name: jnp.sum(jnp.where(batch[name] != IGNORE, jnp.mean((states - other) ** 2, -1), 0))
            for name, other in wanted.items()
        }
