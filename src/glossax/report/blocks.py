"""The blocks that make up a report page. Each is plain data, which `report.render` converts to several formats."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


@dataclasses.dataclass(frozen=True)
class Number:
    value: float
    sd: float | None = None  # the standard deviation over seeds
    interval: tuple[float, float] | None = None
    digits: int = 2
    signed: bool = False

    @classmethod
    def mean(cls, values: Sequence[float], digits: int = 2) -> "Number":
        return cls(float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None, digits=digits)

    @property
    def main(self) -> str:
        return self._format(self.value)

    @property
    def spread(self) -> str:
        parts = [] if self.sd is None else [f"± {self.sd:.{self.digits}f}"]
        return " ".join(parts + ([f"[{', '.join(map(self._format, self.interval))}]"] if self.interval else []))

    def __str__(self) -> str:
        return f"{self.main} {self.spread}".strip()

    def _format(self, value: float) -> str:
        return f"{value:{'+' if self.signed else ''}z.{self.digits}f}"


class Link(NamedTuple):
    text: str
    path: str  # relative to the report's folder

    def __str__(self) -> str:
        return self.text


Cell = str | int | Number | Link | None


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    # If set, the numeric cells form a heat map: "scores", "changes" (centred on 0) or "counts" (normalised by row).
    heat: str = ""
    is_detail: bool = False  # a detail table is collapsed in the HTML page, and not printed in the terminal

    def shades(self) -> np.ndarray:
        """Returns the heat map's colour values, [rows, columns], from -1 to 1. A cell with no colour is NaN."""
        values = np.array([[_magnitude(cell) if self.heat else np.nan for cell in row] for row in self.rows])
        if np.isnan(values).all():
            return values
        if self.heat == "counts":
            return np.sqrt(values / np.maximum(np.nansum(values, axis=1, keepdims=True), 1))
        if self.heat == "scores":
            values -= np.nanmin(values)
        return values / max(np.nanmax(np.abs(values)), 1e-9)


class Series(NamedTuple):
    name: str
    x: Sequence[float]
    y: Sequence[float]
    sd: Sequence[float] | None = None
    dashed: bool = False


@dataclasses.dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    caption: str = ""
    log_x: bool = False
    log_y: bool = False
    is_scatter: bool = False  # each series is one named point


class Heading(NamedTuple):
    text: str


class Note(NamedTuple):
    text: str
    is_warning: bool = False


class Finding(NamedTuple):
    text: str  # what a study found, at the top of its report


class Samples(NamedTuple):
    views: Sequence[dict[str, Any]]  # gold and predicted annotations of examples, from `Task.compare`


Block = Table | Chart | Heading | Note | Finding | Samples


class Page(NamedTuple):
    title: str
    subtitle: str
    blocks: Sequence[Block]
    headline: Sequence[tuple[str, str]] = ()  # (name, value) pairs, shown in large type at the top


def _magnitude(cell: Cell) -> float:
    return cell.value if isinstance(cell, Number) else cell if isinstance(cell, int) else np.nan
