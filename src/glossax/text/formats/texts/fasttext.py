"""fastText's format: a text on each line, with its labels as words that begin with `__label__`."""

import dataclasses
import re
from collections.abc import Iterable, Iterator

from glossax.text.formats.blemishes import Blemishes
from glossax.text.formats.layout import Convert, Layout, Origin, Wanted
from glossax.text.formats.tables.opening import Opened
from glossax.text.formats.tables.table import Row
from glossax.text.formats.texts.labelled import Labelled, tidy

_PREFIX = "__label__"
_LABEL = re.compile(rf"(?<!\S){_PREFIX}(\S*)\s?")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class FastText(Layout[Labelled]):
    description = "fastText's lines"

    def read(self, blemishes: Blemishes) -> Iterator[Labelled | Row]:
        for row in self.table.rows():
            if row.is_empty:
                yield row
                continue
            place, found = self.table.place(row), _LABEL.findall(row.cells[0])
            labels = tuple(dict.fromkeys(filter(None, map(tidy, found))))
            text = blemishes.text(_LABEL.sub("", row.cells[0]), "the text", place).strip()
            label = labels[0] if len(labels) == 1 else labels if found else None
            yield Labelled(texts=[text], label=label, place=place, origin=self.origin([row]))

    def annotated(self, example: Labelled, origin: Origin) -> Iterable[Row]:
        """A prefix with no name stands for an empty set of labels. The format has no place for a confidence."""
        labels = example.label if isinstance(example.label, tuple) else [example.label or ""]
        return [Row([" ".join([*(_PREFIX + "_".join(one.split()) for one in labels or [""]), *example.texts])])]

    def converted(self, origin: Origin, convert: Convert) -> Iterable[Row]:
        line = re.sub(
            r"\S+", lambda word: word[0] if word[0].startswith(_PREFIX) else convert(word[0]), *origin.rows[0].cells
        )
        return [Row([line])]


def recognize(file: Opened, wanted: Wanted) -> Iterator[FastText]:
    lines = file.lines.filled if file.lines and not wanted.pairs_only else []
    if file.lines and 2 * sum(bool(_LABEL.search(line)) for line in lines) > len(lines):
        yield FastText(table=file.lines, names=("", ""))
