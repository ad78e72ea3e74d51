"""Losses on parallel text: translation language modelling (TLM), and a contrastive loss that aligns sentences."""

import dataclasses
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.layers.attention import MASKED_LOGIT
from glossax.models.layers.products import precision
from glossax.tasks.task import StepInfo, summed_cross_entropy
from glossax.text import packing
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import IGNORE, UNDIVIDED, Arrays

_TEMPERATURE = 0.05
_SHORTEST_PAIR = 6  # two pieces, and four boundary pieces

Pair = tuple[Arrays, Arrays]  # each side has `ids`, and the `word_starts` that masking needs


def encode(pairs: Sequence[tuple[str, str]], tokenizer: Inputs, row_length: int) -> list[Pair]:
    """Tokenises sentence pairs. A pair that exceeds a row becomes several, whose windows advance together."""
    encoded = []
    for pieces in zip(*(tokenizer.encode_text(side) for side in zip(*pairs, strict=True)), strict=True):
        lengths = [len(side.ids) for side in pieces]
        if all(lengths):
            sides = [{"ids": s.ids, "word_starts": np.isin(np.arange(len(s.ids)), s.word_starts)} for s in pieces]
            for a, b in packing.pair_windows(lengths[0], lengths[1], row_length - 4):
                encoded.append((_window(sides[0], a), _window(sides[1], b)))
    return encoded


def translation_segments(pairs: Sequence[Pair], tokenizer: Inputs) -> list[Arrays]:
    """Joins each pair into one text, so that translations help predict masked words (Lample and Conneau 2019)."""
    segments = []
    for index, pair in enumerate(pairs):
        # Alternate the order, so that a sentence's position does not reveal its language.
        first, second = pair[::-1] if index % 2 else pair
        starts = np.concatenate([first["word_starts"], [-1] * tokenizer.pair_gap, second["word_starts"]])
        segments.append(tokenizer.pair(first["ids"], second["ids"]) | {"word_starts": packing.bounded(starts, -1, -1)})
    return segments


def alignment_segments(pairs: Sequence[Pair], tokenizer: Inputs) -> list[Arrays]:
    """Returns each pair as one segment, so that it is packed into one row. `Alignment.finish_row` splits it again."""
    segments = []
    for pair in pairs:
        ids = [tokenizer.bounded(side["ids"]) for side in pair]
        segments.append(
            {
                "ids": np.concatenate(ids),
                "sides": np.repeat(np.arange(2, dtype=np.int32), list(map(len, ids))),
                "places": np.concatenate([np.arange(len(side), dtype=np.int32) for side in ids]),
                "counted": np.concatenate([packing.bounded(np.ones_like(side["ids"]), 0, 0) for side in pair]),
            }
        )
    return segments


@dataclasses.dataclass(frozen=True)
class Alignment:
    """InfoNCE in both directions, on the mean of each sentence's pieces. The step's other pairs are the negatives."""

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo) -> Arrays:
        pairs = np.zeros(row["segments"].max(), np.int32)
        return {
            "ids": row["ids"],
            "segments": np.maximum(2 * row["segments"] - 1 + row["sides"], 0),
            "positions": row["places"],
            "counted": row["counted"],
            UNDIVIDED: np.zeros((), np.int32),
            **packing.pad({"gold_pairs": pairs}, len(row["ids"]) // _SHORTEST_PAIR),
        }

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        states = config.states(params["encoder"], batch)[-1]
        numbers = 1 + jnp.arange(2 * batch["gold_pairs"].shape[1])
        members = (batch["segments"][:, None, :] == numbers[:, None]) * batch["counted"][:, None, :]
        exactness = precision(config.dtype)
        sums = jnp.matmul(members.astype(jnp.float32), states, precision=exactness).reshape(-1, 2, config.width)
        units = sums / jnp.sqrt(jnp.sum(sums**2, axis=-1, keepdims=True) + 1e-12)

        is_pair = batch["gold_pairs"].ravel() != IGNORE
        scores = jnp.matmul(units[:, 0], units[:, 1].T, precision=exactness) / _TEMPERATURE
        own = jnp.where(is_pair, jnp.arange(len(is_pair)), IGNORE)
        both = (summed_cross_entropy(jnp.where(is_pair, logits, MASKED_LOGIT), own) for logits in (scores, scores.T))
        return {"gold_pairs": jnp.mean(jnp.stack(list(both)))}


def _window(side: Arrays, window: packing.Window) -> Arrays:
    cut = {name: values[window.start : window.end].copy() for name, values in side.items()}
    cut["word_starts"][0] = True
    return cut
