"""Runs a model on sentences of any length. Batches have few distinct shapes, so there are few compilations."""

import dataclasses
import functools
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.devices import placement
from glossax.models.encoder import Batch, EncoderConfig, Params, hidden_states
from glossax.models.model import Model
from glossax.text import packing
from glossax.text.packing import Arrays

_SHORTEST_ROW = 128


@dataclasses.dataclass(frozen=True)
class Runner:
    """A model whose parameters are on the devices, and the sharding that its batches' rows take there."""

    model: Model
    row_sharding: jax.sharding.Sharding

    def word_vectors(
        self, sentences: Sequence[Sequence[str]], layers: Sequence[int] = (-1,), pooling: str = "first"
    ) -> list[np.ndarray]:
        """Returns [1 + words, width] for each sentence: the vector of its opening piece, then those of its words.

        The hidden states `layers` are averaged. With `pooling`, a word is its `first` piece or the `mean` of its
        pieces.
        """
        return [vectors[:, 0] for vectors in self.word_vectors_by_group(sentences, [layers], pooling)]

    def word_vectors_by_group(
        self, sentences: Sequence[Sequence[str]], groups: Sequence[Sequence[int]], pooling: str
    ) -> list[np.ndarray]:
        """As `word_vectors`, for several groups of layers at once: [1 + words, groups, width] for each sentence."""
        encoded = self.model.tokenizer.encode_words(sentences)
        vectors = self._piece_vectors_by_group([pieces.ids for pieces in encoded], groups)
        return [_pool(states, pieces.word_starts, pooling) for states, pieces in zip(vectors, encoded, strict=True)]

    def piece_vectors(self, texts: Sequence[np.ndarray], layers: Sequence[int] = (-1,)) -> list[np.ndarray]:
        """Returns [1 + pieces, width] for the ids of each text: the opening piece's vector, then those of its pieces.

        A long text is cut into windows, and each vector comes from the window that owns its piece.
        """
        return [vectors[:, 0] for vectors in self._piece_vectors_by_group(texts, [layers])]

    def _piece_vectors_by_group(self, texts: Sequence[np.ndarray], groups: Sequence[Sequence[int]]) -> list[np.ndarray]:
        tokenizer, limit = self.model.tokenizer, self.model.max_length
        cuts = [(i, window) for i, ids in enumerate(texts) for window in packing.windows(len(ids), limit - 2)]
        segments = [
            {"ids": packing.bounded(texts[i][window.start : window.end], tokenizer.cls_id, tokenizer.sep_id)}
            for i, window in cuts
        ]

        vectors = [np.zeros((1 + len(ids), len(groups), self.model.config.width), np.float32) for ids in texts]
        encode = functools.partial(
            _mean_states, self.model.config, tuple(map(tuple, groups)), self.model.params["encoder"]
        )
        for index, row, span in self.run_packed(encode, segments, limit):
            i, window = cuts[index]
            states = row[span]
            owned = slice(window.own_start - window.start, window.own_end - window.start)
            vectors[i][1 + window.own_start : 1 + window.own_end] = states[1:][owned]
            if window.start == 0:
                vectors[i][0] = states[0]
        return vectors

    def with_head(self, name: str) -> "Runner":
        return dataclasses.replace(self, model=self.model.only(name))

    def run_packed(
        self, function: Callable[[Batch], Any], segments: Sequence[Arrays], limit: int | None = None
    ) -> Iterator[tuple[int, Any, slice]]:
        """Pack the segments and apply `function` to the batches.

        Yields, in no set order, a segment's index, the outputs for its row, and its span in that row.
        """
        lengths = np.array([packing.length_of(segment) for segment in segments])
        by_row_length = defaultdict(list)
        for index, length in enumerate(lengths):
            by_row_length[_row_length(length, limit)].append(index)

        for row_length, members in by_row_length.items():
            plan = [[members[i] for i in row] for row in packing.plan_rows(lengths[members], row_length)]
            batch_size = self.batch_size(len(plan), row_length)
            for first in range(0, len(plan), batch_size):
                rows = plan[first : first + batch_size]
                filled = [packing.fill_row([segments[index] for index in row], row_length) for row in rows]
                outputs = self.run(function, packing.stack_rows(filled, batch_size))
                for number, row in enumerate(rows):
                    row_outputs = jax.tree.map(operator.itemgetter(number), outputs)
                    for index, end in zip(row, np.cumsum(lengths[row]), strict=True):
                        yield index, row_outputs, slice(end - lengths[index], end)

    def run_each(self, function: Callable[[Any], Any], items: np.ndarray) -> Any:
        """Apply `function` to `items` [count, ...] a block at a time, and join its outputs."""
        size = packing.round_up(256, self.row_sharding.num_devices)
        blocks = [packing.pad({"": items[start : start + size]}, size)[""] for start in range(0, len(items), size)]
        outputs = [self.run(function, block) for block in blocks]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(items)], *outputs)

    def run(self, function: Callable[[Any], Any], batch: Arrays | np.ndarray) -> Any:
        outputs = placement.to_host(function(placement.to_devices(batch, self.row_sharding)))
        if not all(np.isfinite(output).all() for output in jax.tree.leaves(outputs)):
            raise FloatingPointError("the model's output is not finite")
        return outputs

    def batch_size(self, rows: int, row_length: int) -> int:
        """Returns how many rows to run at once: enough to keep the devices busy, but not many more than `rows`."""
        devices = self.row_sharding.num_devices
        pieces = 1024 if jax.default_backend() == "cpu" else 16384
        wanted = min(max(pieces // row_length, 1) * devices, 1 << (rows - 1).bit_length())
        return packing.round_up(wanted, devices)


def _pool(states: np.ndarray, word_starts: np.ndarray, pooling: str) -> np.ndarray:
    """Pools piece vectors [1 + pieces, groups, width] into word vectors [1 + words, groups, width]."""
    starts = np.concatenate([[0], 1 + word_starts])
    if pooling == "first":
        return states[starts]
    return np.add.reduceat(states, starts) / np.diff(starts, append=len(states)).astype(np.float32)[:, None, None]


def _row_length(length: int, limit: int | None) -> int:
    size = _SHORTEST_ROW
    while size < length:
        size *= 4
    return min(size, limit or size)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _mean_states(config: EncoderConfig, groups: tuple[tuple[int, ...], ...], params: Params, batch: Batch) -> Array:
    states = hidden_states(config, params, batch)
    return jnp.stack([jnp.mean(jnp.stack([states[layer] for layer in group]), axis=0) for group in groups], axis=2)
