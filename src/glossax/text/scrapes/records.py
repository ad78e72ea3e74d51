"""What the readers of a scrape yield."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

DAMAGED, NOT_TEXT = "damaged", "not text"


class Scraped(NamedTuple):
    lines: Sequence[str]
    place: str  # within its file, such as a line number; empty if it is the whole file
    fields: Mapping[str, Any] = {}


class Skipped(NamedTuple):
    kind: str
    place: str
    cause: str


Record = Scraped | Skipped
