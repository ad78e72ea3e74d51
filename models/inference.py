"""Runs a model on sentences of any length. Batches have few distinct shapes, so there are few compilations."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np

from glossax.models import held
from glossax.models.arrays import Batch
from glossax.models.engine import Engine, Form, Graph, Groups, KeepingEngine
from glossax.models.model import Model
from glossax.text import packing
from glossax.text.inputs.inputs import Pieces
from glossax.text.packing import Arrays

# A graph runs on any engine. A JAX function runs only on JAX, and cannot be exported.
Runnable = Graph | Callable[[Batch], Any]

LARGEST_HALF = float(np.finfo(np.float16).max)

_SHORTEST_ROW = 128
_SHORTEST_FREE_ROW = 64  # where shapes cost nothing; attention and LSTMs are faster on short rows


@dataclasses.dataclass(frozen=True)
class Runner:
    """A model, and the engine that computes it."""

    model: Model
    engine: Engine
    holds: bool = False  # whether word vectors, and the outputs that `run_packed` is told to keep, are `Held`

    def holding(self) -> "Runner":
        """Returns a runner whose vectors are only to be given to `run_packed`. On an accelerator they stay there."""
        return dataclasses.replace(self, holds=self.engine.keeps_vectors)

    def word_vectors(
        self, sentences: Sequence[Sequence[str]], layers: Sequence[int] = (-1,), pooling: str = "first"
    ) -> list[np.ndarray]:
        """Returns [1 + words, width] for each sentence: the vector of its opening piece, then those of its words.

        The hidden states `layers` are averaged. With `pooling`, a word is its `first` piece or the `mean` of its
        pieces.
        """
        return self._word_vectors(sentences, [layers], pooling, Form(is_single=True))

    def word_vectors_by_group(
        self, sentences: Sequence[Sequence[str]], groups: Sequence[Sequence[int]], pooling: str, is_half: bool = False
    ) -> list[np.ndarray]:
        """As `word_vectors`, for several groups of layers at once: [1 + words, groups, width] for each sentence."""
        return self._word_vectors(sentences, groups, pooling, Form(is_half=is_half))

    def _word_vectors(self, sentences: Sequence[Sequence[str]], groups: Groups, pooling: str, form: Form) -> list[Any]:
        model, found = self.model, dict[int, Any]()
        encoded = model.tokenizer.encode_words(sentences)
        if self.holds:
            whole = [index for index, pieces in enumerate(encoded) if len(pieces.ids) + 2 <= model.max_length]
            segments = [
                {"ids": model.tokenizer.bounded(encoded[i].ids), "pooled_at": _pooled_at(encoded[i], pooling)}
                for i in whole
            ]

            def pool(batch: Arrays) -> Arrays:
                return {"vectors": cast(KeepingEngine, self.engine).pooled(model.config, groups, batch, form)}

            for number, row, span in self._packed(pool, segments, model.max_length, ["vectors"]):
                found[whole[number]] = row["vectors"][span][: 1 + len(sentences[whole[number]])]

        rest = [index for index in range(len(encoded)) if index not in found]
        for index, states in zip(
            rest, self._piece_vectors_by_group([encoded[i].ids for i in rest], groups), strict=True
        ):
            vectors = _pool(states, encoded[index].word_starts, pooling)
            vectors = np.clip(vectors, -LARGEST_HALF, LARGEST_HALF).astype(np.float16) if form.is_half else vectors
            found[index] = vectors[:, 0] if form.is_single else vectors
        return [found[index] for index in range(len(encoded))]

    def piece_vectors(self, texts: Sequence[np.ndarray], layers: Sequence[int] = (-1,)) -> list[np.ndarray]:
        """Returns [1 + pieces, width] for the ids of each text: the opening piece's vector, then those of its pieces.

        A long text is cut into windows, and each vector comes from the window that owns its piece.
        """
        return [vectors[:, 0] for vectors in self._piece_vectors_by_group(texts, [layers])]

    def _piece_vectors_by_group(self, texts: Sequence[np.ndarray], groups: Sequence[Sequence[int]]) -> list[np.ndarray]:
        tokenizer, limit = self.model.tokenizer, self.model.max_length
        cuts = [(i, window) for i, ids in enumerate(texts) for window in packing.windows(len(ids), limit - 2)]
        segments = [{"ids": tokenizer.bounded(texts[i][window.start : window.end])} for i, window in cuts]

        vectors = [np.zeros((1 + len(ids), len(groups), self.model.config.width), np.float32) for ids in texts]
        encode = functools.partial(self.engine.states, self.model.config, groups)
        for index, row, span in self._packed(encode, segments, limit):
            i, window = cuts[index]
            states = row[span]
            owned = slice(window.own_start - window.start, window.own_end - window.start)
            vectors[i][1 + window.own_start : 1 + window.own_end] = states[1:][owned]
            if window.start == 0:
                vectors[i][0] = states[0]
        return vectors

    def with_head(self, name: str) -> "Runner":
        return Runner(self.model.only(name), self.engine.with_head(name))

    def with_member(self, number: int) -> "Runner":
        """Returns the runner whose graphs are those of one member of the head's ensemble."""
        return dataclasses.replace(self, engine=self.engine.with_member(number))

    def run_packed(
        self, what: Runnable, segments: Sequence[Arrays], limit: int | None = None, kept: Sequence[str] = ()
    ) -> Iterator[tuple[int, Any, slice]]:
        """Packs the segments and runs `what` on the batches.

        Yields, in no set order, a segment's index, the outputs for its row, and its span in that row. The outputs
        `kept` are only for another network to read.
        """
        return self._packed(self._bound(what), segments, limit, kept if self.holds else ())

    def run_each(self, graph: Graph, items: Arrays) -> Arrays:
        """Runs the graph on `items` [count, ...] a block at a time, and joins its outputs."""
        size, count = packing.round_up(256, self.engine.devices), packing.length_of(items)
        blocks = ({name: own[start : start + size] for name, own in items.items()} for start in range(0, count, size))
        outputs = [self.run(graph, packing.pad(block, size) if self.engine.compiles else block) for block in blocks]
        return {name: np.concatenate([own[name] for own in outputs])[:count] for name in graph.outputs}

    def run(self, what: Runnable, batch: Arrays) -> Any:
        return _finite(self.engine.fetch(self._bound(what)(batch)))

    def batch_size(self, rows: int, row_length: int) -> int:
        """Returns how many rows to run at once: enough to keep the devices busy, but not many more than `rows`."""
        devices = self.engine.devices
        wanted = min(max(self.engine.pieces_at_once // row_length, 1) * devices, 1 << (rows - 1).bit_length())
        return packing.round_up(wanted, devices)

    def _bound(self, what: Runnable) -> Callable[[Arrays], Any]:
        if isinstance(what, Graph):
            return functools.partial(self.engine.run, what)
        return functools.partial(self.engine.call, what)

    def _packed(
        self, run: Callable[[Arrays], Any], segments: Sequence[Arrays], limit: int | None, kept: Sequence[str] = ()
    ) -> Iterator[tuple[int, Any, slice]]:
        lengths = np.array([packing.length_of(segment) for segment in segments])

        def started() -> Iterator[tuple[list[list[int]], Any, Arrays]]:
            for rows, shape in self._batches(lengths, limit):
                members = [[segments[index] for index in row] for row in rows]
                outputs = run(held.batch_of(cast(KeepingEngine, self.engine), members, *shape))
                tables = {name: outputs.pop(name) for name in kept}
                yield rows, self.engine.start_fetching(outputs), tables

        # Each batch is started before the last one is read, so the device computes while the caller decodes.
        for (rows, pending, tables), _ in itertools.pairwise(itertools.chain(started(), [([], None, Arrays())])):
            outputs = _finite(self.engine.fetch(pending))
            for number, row in enumerate(rows):
                row_outputs = _row(outputs, number)
                if tables:
                    row_outputs |= {name: held.Held.row(table, number) for name, table in tables.items()}
                for index, end in zip(row, np.cumsum(lengths[row]), strict=True):
                    yield index, row_outputs, slice(end - lengths[index], end)

    def _batches(self, lengths: np.ndarray, limit: int | None) -> Iterator[tuple[list[list[int]], tuple[int, int]]]:
        """Yields the segments in each row of each batch, and the batch's shape."""
        by_row_length = defaultdict(list)
        for index, length in enumerate(lengths):
            shortest = _SHORTEST_ROW if self.engine.compiles else _SHORTEST_FREE_ROW
            by_row_length[_row_length(length, shortest, limit)].append(index)
        for row_length, members in by_row_length.items():
            plan = [[members[i] for i in row] for row in packing.plan_rows(lengths[members], row_length)]
            batch_size = self.batch_size(len(plan), row_length)
            for first in range(0, len(plan), batch_size):
                rows = plan[first : first + batch_size]
                if self.engine.compiles:
                    yield rows, (batch_size, row_length)
                else:
                    yield rows, (len(rows), max(lengths[row].sum() for row in rows))


def _finite(outputs: Any) -> Any:
    arrays = outputs.values() if isinstance(outputs, dict) else outputs if isinstance(outputs, tuple) else [outputs]
    if not all(np.isfinite(array).all() for array in arrays):
        raise FloatingPointError("the model's output is not finite")
    return outputs


def _row(outputs: Any, number: int) -> Any:
    if isinstance(outputs, dict):
        return {name: array[number] for name, array in outputs.items()}
    return tuple(array[number] for array in outputs) if isinstance(outputs, tuple) else outputs[number]


def _pooled_at(pieces: Pieces, pooling: str) -> np.ndarray:
    """Returns, for each piece of a segment, the place of its word's vector after the opening piece's, or -1."""
    places = np.arange(len(pieces.ids))
    words = np.searchsorted(pieces.word_starts, places, side="right")
    return packing.bounded(np.where((pooling != "first") | np.isin(places, pieces.word_starts), words, -1), 0, -1)


def _pool(states: np.ndarray, word_starts: np.ndarray, pooling: str) -> np.ndarray:
    """Pools piece vectors [1 + pieces, groups, width] into word vectors [1 + words, groups, width]."""
    starts = np.concatenate([[0], 1 + word_starts])
    if pooling == "first":
        return states[starts]
    return np.add.reduceat(states, starts) / np.diff(starts, append=len(states)).astype(np.float32)[:, None, None]


def _row_length(length: int, size: int, limit: int | None) -> int:
    while size < length:
        size *= 4
    return min(size, limit or size)
