"""The batch of each step, as a pure function of the seed and the step."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from glossax.tasks.task import StepInfo
from glossax.text import packing
from glossax.text.packing import Arrays

# Independent streams of random numbers under one seed.
_ORDER, _ROW, _STEP, _TURNS = range(4)

FinishRow = Callable[[Arrays, np.random.Generator, StepInfo], Arrays]


class Rows(Protocol):
    """A data set as packed rows. An epoch has every row once, in a new order each time."""

    row_length: int
    row_count: int
    piece_count: int

    def take(self, epoch: int, indices: Sequence[int], /) -> Iterable[Arrays]:
        """Returns the rows at these places in the epoch's order. The result can be pickled."""


class _Epoch(NamedTuple):
    number: int
    row_order: np.ndarray
    replacements: np.ndarray  # the segment that takes each segment's place in the plan


class Packed:
    """Packs segments that are held in memory into rows.

    The packing is planned once, from the segments' lengths alone. Each epoch shuffles the rows, and also swaps segments
    of equal length at random. So a segment's neighbours change, while every epoch has the same number of steps.
    """

    def __init__(self, segments: Sequence[Arrays], row_length: int, seed: int) -> None:
        self._segments, self._seed = segments, seed
        self._lengths = np.array([packing.length_of(segment) for segment in segments])
        self._plan = packing.plan_rows(self._lengths, row_length)
        self.row_length, self.row_count, self.piece_count = row_length, len(self._plan), int(self._lengths.sum())
        self._epoch: _Epoch | None = None

    def take(self, epoch: int, indices: Sequence[int]) -> list[Arrays]:
        if self._epoch is None or self._epoch.number != epoch:
            self._epoch = self._shuffle(epoch)
        members = (self._epoch.replacements[self._plan[self._epoch.row_order[index]]] for index in indices)
        return [packing.fill_row([self._segments[member] for member in row], self.row_length) for row in members]

    def _shuffle(self, number: int) -> _Epoch:
        rng, lengths = np.random.default_rng([self._seed, _ORDER, number]), self._lengths
        shuffled = rng.permutation(len(lengths))
        replacements = np.empty_like(shuffled)
        replacements[np.argsort(lengths, kind="stable")] = shuffled[np.argsort(lengths[shuffled], kind="stable")]
        return _Epoch(number, rng.permutation(self.row_count), replacements)


class Unfinished(NamedTuple):
    """One host's rows of a step, as they were read. Finishing them, as by masking, is most of a batch's cost."""

    rows: Iterable[Arrays]
    places: Sequence[int]  # each row's index in the whole batch
    seed: int
    step: int
    progress: float

    def finished(self, finish_row: FinishRow) -> Arrays:
        """Returns the rows stacked, each with a dropout seed."""
        step_info = StepInfo(self.progress, np.random.default_rng([self.seed, _STEP, self.step]).random())
        rows = []
        for place, row in zip(self.places, self.rows, strict=True):
            rng = np.random.default_rng([self.seed, _ROW, self.step, place])
            rows.append(finish_row(row, rng, step_info) | {"seeds": np.array(rng.integers(2**32), np.uint32)})
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


class Batches:
    def __init__(self, rows: Rows, finish_row: FinishRow, *, batch_size: int, seed: int) -> None:
        self.rows, self.batch_size, self.finish_row, self._seed = rows, batch_size, finish_row, seed
        self.steps_per_epoch = math.ceil(rows.row_count / batch_size)

    def rows_at(self, step: int) -> tuple[int, range]:
        """Returns the epoch of a step, and the indices of the step's rows in that epoch.

        Steps count from 1, and epochs from 0. The last step of an epoch may have fewer rows than `batch_size`.
        """
        epoch, within = divmod(step - 1, self.steps_per_epoch)
        return epoch, range(self.rows.row_count)[within * self.batch_size : (within + 1) * self.batch_size]

    def read(self, step: int, progress: float = 0.0, own: Collection[int] | None = None) -> Unfinished:
        """`own` has the indices of the rows that this host trains on, or is None for all.

        Only those rows are read, and row 0, which gives the arrays their shapes.
        """
        epoch, numbers = self.rows_at(step)
        places = range(len(numbers)) if own is None else sorted({0, *(i for i in own if i < len(numbers))})
        rows = self.rows.take(epoch, [numbers[place] for place in places])
        return Unfinished(rows, places, self._seed, step, progress)

    def at(self, step: int, row_count: int, progress: float = 0.0, own: Collection[int] | None = None) -> Arrays:
        """Returns the batch of a step, with `row_count` rows. Those that were not read are padding, and add no loss."""
        read = self.read(step, progress, own)
        return packing.pad(read.finished(self.finish_row), row_count, read.places)


class Mixture:
    """Batches from several data sets. Each step takes its batch from one of them, in random order.

    A data set's weight is the number of times that one epoch goes through it.
    """

    def __init__(self, parts: Sequence[Batches], weights: Sequence[float], seed: int) -> None:
        self.parts, self._seed = parts, seed
        self.turns = [max(round(w * part.steps_per_epoch), 1) for part, w in zip(parts, weights, strict=True)]
        self.steps_per_epoch = sum(self.turns)

    def turn(self, step: int) -> tuple[int, int]:
        """Returns the index of the part that gives a step its batch, and the number of that step within the part."""
        if len(self.parts) == 1:
            return 0, step
        epoch, within = divmod(step - 1, self.steps_per_epoch)
        rng = np.random.default_rng([self._seed, _TURNS, epoch])
        order = rng.permutation(np.repeat(np.arange(len(self.parts)), self.turns))
        part = int(order[within])
        return part, epoch * self.turns[part] + int(np.sum(order[: within + 1] == part))

    def at(self, step: int, row_count: int, progress: float = 0.0, own: Collection[int] | None = None) -> Arrays:
        part, own_step = self.turn(step)
        return self.parts[part].at(own_step, row_count, progress, own)
