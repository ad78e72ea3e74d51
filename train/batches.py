"""The batch of each step, as a pure function of the seed and the step."""

import math
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from glossax.tasks.task import StepInfo
from glossax.text import packing
from glossax.text.packing import Arrays

# Independent streams of random numbers under one seed.
_ORDER, _ROW, _STEP, _TURNS = range(4)


class Rows(Protocol):
    """A data set as packed rows. `row(epoch, index)` gives every row once in an epoch, in a new order each epoch."""

    row_length: int
    row_count: int
    piece_count: int

    def row(self, epoch: int, index: int, /) -> Arrays: ...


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

    def row(self, epoch: int, index: int) -> Arrays:
        if self._epoch is None or self._epoch.number != epoch:
            self._epoch = self._shuffle(epoch)
        members = self._epoch.replacements[self._plan[self._epoch.row_order[index]]]
        return packing.fill_row([self._segments[member] for member in members], self.row_length)

    def _shuffle(self, number: int) -> _Epoch:
        rng, lengths = np.random.default_rng([self._seed, _ORDER, number]), self._lengths
        shuffled = rng.permutation(len(lengths))
        replacements = np.empty_like(shuffled)
        replacements[np.argsort(lengths, kind="stable")] = shuffled[np.argsort(lengths[shuffled], kind="stable")]
        return _Epoch(number, rng.permutation(self.row_count), replacements)


class Batches:
    def __init__(
        self,
        rows: Rows,
        finish_row: Callable[[Arrays, np.random.Generator, StepInfo], Arrays],
        *,
        batch_size: int,
        seed: int,
    ) -> None:
        self.rows, self.batch_size, self._finish_row, self._seed = rows, batch_size, finish_row, seed
        self.steps_per_epoch = math.ceil(rows.row_count / batch_size)

    def rows_at(self, step: int) -> tuple[int, range]:
        """Returns the epoch of a step, and the indices of the step's rows in that epoch.

        Steps count from 1, and epochs from 0. The last step of an epoch may have fewer rows than `batch_size`.
        """
        epoch, within = divmod(step - 1, self.steps_per_epoch)
        return epoch, range(self.rows.row_count)[within * self.batch_size : (within + 1) * self.batch_size]

    def at(self, step: int, row_count: int, progress: float = 0.0, own: Collection[int] | None = None) -> Arrays:
        """Returns the batch of a step, padded to `row_count` with rows that add no loss. Each row has a dropout seed.

        `own` has the indices of the rows that this host trains on, or is None for all. Only those rows are read, and
        row 0, which gives the arrays their shapes. The other rows are left as padding.
        """
        epoch, numbers = self.rows_at(step)
        step_info = StepInfo(progress, np.random.default_rng([self._seed, _STEP, step]).random())
        indices = range(len(numbers)) if own is None else sorted({0, *(i for i in own if i < len(numbers))})
        rows = []
        for index in indices:
            rng = np.random.default_rng([self._seed, _ROW, step, index])
            row = self._finish_row(self.rows.row(epoch, numbers[index]), rng, step_info)
            rows.append(row | {"seeds": np.array(rng.integers(2**32), np.uint32)})
        return packing.stack_rows(rows, row_count, indices)


class Mixture:
    """Batches from several data sets. Each step takes its batch from one of them, in random order.

    A data set's weight is the number of times that one epoch goes through it.
    """

    def __init__(self, parts: Sequence[Batches], weights: Sequence[float], seed: int) -> None:
        self.parts, self._seed = parts, seed
        self.turns = [max(round(w * part.steps_per_epoch), 1) for part, w in zip(parts, weights, strict=True)]
        self.steps_per_epoch = sum(self.turns)

    def at(self, step: int, row_count: int, progress: float = 0.0, own: Collection[int] | None = None) -> Arrays:
        if len(self.parts) == 1:
            return self.parts[0].at(step, row_count, progress, own)
        epoch, within = divmod(step - 1, self.steps_per_epoch)
        rng = np.random.default_rng([self._seed, _TURNS, epoch])
        order = rng.permutation(np.repeat(np.arange(len(self.parts)), self.turns))
        part = order[within]
        own_step = epoch * self.turns[part] + int(np.sum(order[: within + 1] == part))
        return self.parts[part].at(own_step, row_count, progress, own)
