"""A text, or a pair of texts, with its label."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from glossax.text.composing import composed
from glossax.text.formats.layout import Origin
from glossax.text.formats.tables import cells, json_records

Label = str | tuple[str, ...]  # a class or a number as it is written, or any number of classes


@dataclasses.dataclass(frozen=True, kw_only=True)
class Labelled:
    texts: Sequence[str]
    label: Label | None = None
    place: str
    split: str = ""
    is_score: bool = False  # whether a model has predicted the label as a number
    is_pair: bool = False  # whether the label is a second text
    confidence: float | None = None
    origin: Origin | None = None

    @property
    def value(self) -> Any:
        """The label as a Python or JSON value."""
        if isinstance(self.label, tuple):
            return list(self.label)
        return cells.as_number(self.label) if self.is_score and self.label else self.label

    def as_text(self) -> str:
        """Returns the example as a line of JSON."""
        if self.is_pair:
            return json_records.dumps({"source": self.texts[0], "target": self.label}) + "\n"
        names = ("text",) if len(self.texts) == 1 else ("premise", "hypothesis")
        record = dict(zip(names, self.texts, strict=True)) | {"label": self.value}
        if self.confidence is not None:
            record["confidence"] = round(self.confidence, 4)
        return json_records.dumps(record) + "\n"


def tidy(label: Any) -> str:
    """Returns one label in the form in which it is learned. It is empty if the cell has none."""
    return cells.without_zero_fraction(" ".join(composed(cells.without_surrogates(cells.as_string(label))).split()))
