"""Rare faults in single examples, which should not stop a whole data set from being read."""

import dataclasses
from collections import Counter
from typing import Any

from glossax import limits
from glossax.messages import UserError, plural, warn
from glossax.text.formats.tables import cells

_FEW, _MOST_SHARE = 5, 0.01


@dataclasses.dataclass
class Blemishes:
    """Counts the faults of one file.

    A skipped example loses its annotation but keeps its place, so that gold and predictions stay in step.
    """

    _mended: Counter[str] = dataclasses.field(default_factory=Counter)
    _first_mended: dict[str, str] = dataclasses.field(default_factory=dict)
    _skipped: int = 0
    _first_skipped: list[str] = dataclasses.field(default_factory=list)

    def mend(self, kind: str, place: str) -> None:
        self._mended[kind] += 1
        self._first_mended.setdefault(kind, place)

    def skip(self, fault: str, place: str) -> None:
        self._skipped += 1
        if len(self._first_skipped) < _FEW:
            self._first_skipped.append(f"{place}: {fault}")

    def text(self, value: Any, name: str, place: str) -> str:
        """Returns a cell that should be text. A number is taken as it is written."""
        if isinstance(value, int | float):
            value = cells.as_string(value)
        if not isinstance(value, str):
            return cells.checked_text(value, name, place)
        limits.check_characters(value, place)
        return self.without_surrogates(value, place)

    def without_surrogates(self, text: str, place: str) -> str:
        if (mended := cells.without_surrogates(text)) != text:
            self.mend("replaced half of a surrogate pair, as where an emoji was cut in two", place)
        return mended

    def report(self, count: int, noun: str, may_refuse: bool) -> None:
        """Warns of the faults among `count` examples. With `may_refuse`, too many of them are an error."""
        share = f"{self._skipped:,} of {plural(count, noun)}"
        is_common = self._skipped > max(_FEW, _MOST_SHARE * count) or 2 * self._skipped > count
        if may_refuse and is_common:
            raise UserError(f"{self._first_skipped[0]}; such faults are in {share}, too many to skip")
        for kind, times in self._mended.items():
            warn(f"{self._first_mended[kind]}: {kind}" + (f", here and {times - 1:,} more" if times > 1 else ""))
        if self._skipped:
            more = "; and others" if self._skipped > _FEW else ""
            warn(f"skipping the annotation of {share}: {'; '.join(self._first_skipped)}{more}")


class Fault(Exception):
    """What is wrong with one example's annotation. A reader catches it, and skips the example."""
