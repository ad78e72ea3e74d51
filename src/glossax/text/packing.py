"""Packing segments into rows of one length, and cutting what exceeds a row into windows.

A segment is a dict of arrays with one entry for each piece: `ids`, and whatever a task adds. A row joins several
segments and adds `segments` (which one a piece belongs to, from 1, with 0 for padding) and `positions` (which restart
in each).
"""

import bisect
import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

Arrays = dict[str, np.ndarray]

IGNORE = -1  # a target that adds no loss
UNDIVIDED = "undivided"  # a batch with an array of this name is not split into passes, since its loss compares rows


@dataclasses.dataclass(frozen=True)
class Window:
    """Pieces `start:end` of a long text.

    The window owns pieces `own_start:own_end`: their predictions and losses come from it alone. The rest is context.
    """

    start: int
    end: int
    own_start: int
    own_end: int


def windows(count: int, capacity: int) -> list[Window]:
    """Returns windows of `capacity` pieces that cover `count` pieces and overlap by at least half.

    Each piece is owned by exactly one window, in which it is far from an edge.
    """
    if count <= capacity:
        return [Window(0, count, 0, count)]
    starts = [*range(0, count - capacity, max(capacity // 2, 1)), count - capacity]
    cuts = [0, *((left + capacity + right) // 2 for left, right in itertools.pairwise(starts)), count]
    return [Window(start, start + capacity, cuts[i], cuts[i + 1]) for i, start in enumerate(starts)]


def cut(segment: Arrays, window: Window) -> Arrays:
    """Returns one window of a long segment as a new segment, with the same boundary pieces ([CLS] and [SEP]).

    The targets of pieces that the window does not own become `IGNORE`.
    """
    places = np.concatenate([[0], np.arange(window.start, window.end) + 1, [length_of(segment) - 1]])
    is_context = (places <= window.own_start) | (places > window.own_end)
    is_context[[0, -1]] = False
    return {
        name: np.where(is_context, IGNORE, values[places]) if is_target(name) else values[places]
        for name, values in segment.items()
    }


def pair_windows(first: int, second: int, capacity: int) -> list[tuple[Window, Window]]:
    """Returns pairs of windows over texts of `first` and `second` pieces. Each pair fits in `capacity` pieces.

    If both texts are long, their windows advance together.
    """
    room = min(first, max(capacity // 2, capacity - second))
    firsts = windows(first, max(room, 1))
    seconds = windows(second, capacity - room)
    count = max(len(firsts), len(seconds))
    return [(firsts[i * len(firsts) // count], seconds[i * len(seconds) // count]) for i in range(count)]


def bounded(values: np.ndarray, first: int, last: int) -> np.ndarray:
    """Returns `[first, *values, last]`. The two new entries are for the boundary pieces, such as [CLS] and [SEP]."""
    return np.concatenate([[first], values, [last]], dtype=np.int32)


def plan_rows(lengths: Sequence[int] | np.ndarray, row_length: int) -> list[list[int]]:
    """Returns the indices of the segments that go in each row, by best-fit-decreasing bin packing."""
    lengths = np.asarray(lengths)
    if lengths.size and lengths.max() > row_length:
        raise ValueError(f"a segment of {lengths.max()} pieces does not fit a row of {row_length}")

    rows: list[list[int]] = []
    rows_by_room: dict[int, list[list[int]]] = defaultdict(list)
    rooms: list[int] = []  # sorted: the keys of `rows_by_room` that have rows
    for index in np.argsort(-lengths, kind="stable").tolist():
        length = int(lengths[index])
        fit = bisect.bisect_left(rooms, length)
        if fit == len(rooms):
            room = row_length
            row: list[int] = []
            rows.append(row)
        else:
            room = rooms[fit]
            row = rows_by_room[room].pop()
            if not rows_by_room[room]:
                del rooms[fit]
        row.append(index)
        if not rows_by_room[room - length]:
            bisect.insort(rooms, room - length)
        rows_by_room[room - length].append(row)
    return rows


def length_of(segment: Arrays) -> int:
    return len(next(iter(segment.values())))


def fill_row(segments: Sequence[Arrays], row_length: int) -> Arrays:
    lengths = [length_of(segment) for segment in segments]
    row = {name: np.concatenate([segment[name] for segment in segments]) for name in segments[0]}
    row["segments"] = np.repeat(np.arange(1, len(lengths) + 1, dtype=np.int32), lengths)
    row["positions"] = np.concatenate([np.arange(length, dtype=np.int32) for length in lengths])
    return pad(row, row_length)


def stack_rows(rows: Sequence[Arrays], count: int, places: Sequence[int] | None = None) -> Arrays:
    """Returns a batch of `count` rows, with `rows` at the indices `places` or else first. The rest is padding."""
    return pad({name: np.stack([row[name] for row in rows]) for name in rows[0]}, count, places)


def is_target(name: str) -> bool:
    """Returns whether the array called `name` is a target. Targets are padded with `IGNORE`, and each has a loss."""
    return name.startswith("gold_")


def pad(arrays: Arrays, size: int, places: Sequence[int] | None = None) -> Arrays:
    """Pads the first axis of each array to `size`. The values go at the indices `places`, or else first."""
    padded = {}
    for name, values in arrays.items():
        padded[name] = np.zeros((size, *values.shape[1:]), values.dtype)
        if is_target(name):
            padded[name].fill(IGNORE)
        padded[name][slice(len(values)) if places is None else places] = values
    return padded


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
