"""Training only part of the encoder: none of it, or all but the word embeddings that the data does not use.

Those would get no gradient and have no weight decay, so the result is the same. A small treebank uses 2% of mBERT's
table, which is half of the model.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from glossax.models.encoder import Params, with_word_table, word_table
from glossax.text import files
from glossax.text.packing import Arrays

_FILE = "trained.json"


@dataclasses.dataclass(frozen=True)
class Trained:
    encoder: bool = True
    rows: np.ndarray | None = None  # of the word table, sorted; None for all

    @classmethod
    def rows_of(cls, segments: Sequence[Arrays]) -> "Trained":
        ids = [values.ravel() for segment in segments for name, values in segment.items() if name.endswith("ids")]
        return cls(rows=np.unique(np.concatenate([[0], *ids])))  # 0 pads rows

    @classmethod
    def load(cls, folder: Path) -> "Trained":
        stored = files.read_json(folder / _FILE)
        return cls(stored["encoder"], stored["rows"] and np.array(stored["rows"]))

    def save(self, folder: Path) -> None:
        rows = None if self.rows is None else self.rows.tolist()
        files.write_json(folder / _FILE, {"encoder": self.encoder, "rows": rows})

    def renumber(self, segment: Arrays) -> Arrays:
        """The segment with ids that index the trained rows."""
        if self.rows is None:
            return segment
        return {
            name: np.searchsorted(self.rows, values).astype(np.int32) if name.endswith("ids") else values
            for name, values in segment.items()
        }

    def split(self, params: Params) -> tuple[Params, Params]:
        """What trains, and what `join` needs besides."""
        if not self.encoder:
            return {"head": params["head"]}, {"encoder": params["encoder"]}
        if self.rows is None:
            return params, {}
        table = word_table(params["encoder"])
        return params | {"encoder": with_word_table(params["encoder"], table[self.rows])}, {"table": table}

    def join(self, trained: Params, rest: Params) -> Params:
        """The whole parameters. The trained rows are written into the table in `rest`."""
        if self.rows is None:
            return rest | trained
        rest["table"][self.rows] = word_table(trained["encoder"])
        return trained | {"encoder": with_word_table(trained["encoder"], rest["table"])}
