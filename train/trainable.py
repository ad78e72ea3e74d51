"""Splits a model's weights into those that a run trains and those that it leaves unchanged.

Unchanged weights get no gradient and no optimiser state, and are not saved in checkpoints.

A run can also train just the rows of the embedding table whose pieces occur in its data. That saves time and memory:
the table is half of mBERT's parameters, and a small treebank uses 2% of its rows. The trained model is the same,
because unused rows get no gradient and embeddings have no weight decay. The exception is a head that shares its weights
with the table, as a masked language model's does: it gives a gradient to every row that it scores.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from glossax.models.editing import adapters
from glossax.models.editing.surgery import BY_PIECE
from glossax.models.encoder import Params
from glossax.storage import files, run_layout
from glossax.text.packing import Arrays


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainableWeights:
    frozen: frozenset[str] = frozenset()  # paths, such as `encoder/layer_1/mlp_in/kernel`
    rows: np.ndarray | None = None  # the sorted piece ids whose embedding rows are trained; None for all
    lora_rank: int = 0
    lora_kernels: frozenset[str] = frozenset()  # frozen kernels that learn through factors of that rank

    @classmethod
    def load(cls, folder: Path) -> "TrainableWeights":
        stored = files.read_json(folder / run_layout.TRAINED)
        rows = stored["rows"]
        return cls(
            frozen=frozenset(stored["frozen"]),
            rows=None if rows is None else np.array(rows),
            lora_rank=stored["lora_rank"],
            lora_kernels=frozenset(stored["lora_kernels"]),
        )

    def save(self, folder: Path) -> None:
        stored = {
            "frozen": sorted(self.frozen),
            "rows": None if self.rows is None else self.rows.tolist(),
            "lora_rank": self.lora_rank,
            "lora_kernels": sorted(self.lora_kernels),
        }
        files.write_json(folder / run_layout.TRAINED, stored)

    def renumber(self, row: Arrays, piece_arrays: Sequence[str]) -> Arrays:
        """Maps the row's subword ids to indices into the narrowed embedding table."""
        rows = self.rows
        if rows is None:
            return row
        ids = {name: values for name, values in row.items() if name in piece_arrays}
        return row | {name: np.where(x < 0, x, np.searchsorted(rows, x)).astype(np.int32) for name, x in ids.items()}

    def split(self, params: Params, seed: int = 0) -> tuple[Params, Params]:
        """Returns the trainable parameters, with new LoRA factors, and the rest, which `join` takes."""
        flat = flatten_dict(params, sep="/")
        rest = {path: value for path, value in flat.items() if path in self.frozen or self._is_narrowed(path)}
        flat |= adapters.new_lora({path: flat[path] for path in sorted(self.lora_kernels)}, self.lora_rank, seed)
        return self._narrowed({path: value for path, value in flat.items() if path not in self.frozen}), rest

    def frozen_part(self, rest: Params) -> Params:
        """The frozen parameters, which a training step needs in addition to the trainable ones."""
        return self._narrowed({path: value for path, value in rest.items() if path in self.frozen})

    def join(self, trained: Params, rest: Params) -> Params:
        """The whole parameters, with LoRA merged. The trained rows are written into the arrays of `rest`."""
        flat = flatten_dict(trained, sep="/")
        for path in filter(self._is_narrowed, list(flat)):
            rest[path][self.rows] = flat.pop(path)
        return unflatten_dict(adapters.merge_lora(rest | flat), sep="/")

    def _is_narrowed(self, path: str) -> bool:
        return self.rows is not None and path in BY_PIECE

    def _narrowed(self, flat: dict[str, Any]) -> Params:
        return unflatten_dict({p: x[self.rows] if self._is_narrowed(p) else x for p, x in flat.items()}, sep="/")


def rows_in(segments: Iterable[Arrays], piece_arrays: Sequence[str] = ("ids",)) -> np.ndarray:
    """The sorted piece ids that occur in the segments' `piece_arrays`, and 0, which pads rows."""
    ids = [values.ravel() for segment in segments for name, values in segment.items() if name in piece_arrays]
    return np.unique(np.concatenate([[0], *ids]))
