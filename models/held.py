"""Vectors that stay on the devices between two networks, such as an encoder and a head. The host has their places."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from glossax.models.engine import KeepingEngine
from glossax.text import packing
from glossax.text.packing import Arrays

NOWHERE = -1  # the place of a vector of zeros


@dataclasses.dataclass(frozen=True, eq=False)
class Held:
    """Stands for an array [count, ...] in a segment. It can be measured and sliced, but not read."""

    table: Any  # an output [rows, length, ...] of a batch
    places: np.ndarray  # [count], counting through all its rows

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, which: slice | np.ndarray) -> "Held":
        return Held(self.table, self.places[which])

    @classmethod
    def row(cls, table: Any, number: int) -> "Held":
        return cls(table, number * table.shape[1] + np.arange(table.shape[1], dtype=np.int32))


def with_closing(vectors: Any) -> Any:
    """Returns `vectors` [1 + words, ...] followed by zeros for the closing position."""
    if isinstance(vectors, Held):
        return Held(vectors.table, np.append(vectors.places, np.int32(NOWHERE)))
    return np.concatenate([vectors, np.zeros_like(vectors[:1])])


def batch_of(engine: KeepingEngine, rows: Sequence[Sequence[Arrays]], row_count: int, row_length: int) -> Arrays:
    """Packs the segments of each row. An array that any of them holds on the devices is put together there."""

    def packed(arrays: Sequence[Sequence[Arrays]]) -> Arrays:
        return packing.stack_rows([packing.fill_row(row, row_length) for row in arrays], row_count)

    segments = [segment for row in rows for segment in row]
    held = {name for segment in segments for name, values in segment.items() if isinstance(values, Held)}
    if not held:
        return packed(rows)

    def without_held(segment: Arrays) -> Arrays:
        others = {name: values for name, values in segment.items() if name not in held}
        return others or {"positions": np.zeros(packing.length_of(segment), np.int32)}

    batch = packed([list(map(without_held, row)) for row in rows])
    for name in held:
        places: dict[int, np.ndarray] = {}
        tables: dict[int, Any] = {}
        joined: Any = None
        for number, row in enumerate(rows):
            for segment, end in zip(row, np.cumsum(list(map(packing.length_of, row))), strict=True):
                values: Any = segment[name]
                span = number, slice(end - len(values), end)
                if isinstance(values, Held):
                    tables[id(values.table)] = values.table
                    if id(values.table) not in places:
                        places[id(values.table)] = np.full((row_count, row_length), NOWHERE, np.int32)
                    places[id(values.table)][span] = values.places
                else:  # as of a sentence that was joined from windows
                    if joined is None:
                        joined = np.zeros((row_count, row_length, *values.shape[1:]), values.dtype)
                    joined[span] = values
        for key, table in tables.items():
            joined = engine.gathered(table, places[key], joined)
        batch[name] = joined
    return batch
