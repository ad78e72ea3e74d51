"""Offsets into a text that another tool has counted in other units than code points."""

import bisect
import functools
import itertools
from collections.abc import Callable, Iterator

# How many units each character takes, for a tool that counts otherwise.
_UNITS: tuple[Callable[[str], int], ...] = (
    lambda character: 1 + (character > "\uffff"),  # UTF-16, as in JavaScript and Java
    lambda character: int(character != "\r"),  # a browser drops the CR of CRLF
    lambda character: int(character != "\r") + (character > "\uffff"),
    lambda character: 1 + (character == "\n"),  # the text had CRLF when it was annotated
    lambda character: len(character.encode(errors="replace")),
)


def recounted(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Yields each other span of `text`, in code points, that `start` and `end` may mean."""
    for offsets in _offsets(text):
        first, last = bisect.bisect_right(offsets, start) - 1, bisect.bisect_left(offsets, end)
        if 0 <= first <= last < len(offsets) and (offsets[first], offsets[last]) == (start, end) != (first, last):
            yield first, last


def recounted_starts(text: str, start: int) -> Iterator[int]:
    for offsets in _offsets(text):
        if offsets[first := max(bisect.bisect_right(offsets, start) - 1, 0)] == start:
            yield first


@functools.lru_cache(1)
def _offsets(text: str) -> list[list[int]]:
    return [list(itertools.accumulate(map(units, text), initial=0)) for units in _UNITS]
