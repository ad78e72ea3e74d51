"""Splits a model's weights into those that a run trains and those that it leaves unchanged.

Unchanged weights get no gradient and no optimiser state, and are not saved in checkpoints.

A run can also train just the rows of the embedding table whose pieces occur in its data. That saves time and memory:
the table is half of mBERT's parameters, and a small treebank uses 2% of its rows. The trained model is the same,
because unused rows get no gradient and embeddings have no weight decay. The exception is a head that shares its weights
with the table, as a masked language model's does: it gives a gradient to every row that it scores.
"""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import numpy as safetensors_numpy

from glossax.models import huggingface
from glossax.models.arrays import Params
from glossax.models.editing import adapters
from glossax.models.editing.surgery import BY_PIECE
from glossax.storage import files, run_layout
from glossax.text.packing import Arrays
from glossax.train.step import MASKS


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrainableWeights:
    frozen: frozenset[str] = frozenset()  # paths, such as `encoder/layer_1/mlp_in/kernel`
    rows: np.ndarray | None = None  # the sorted piece ids whose embedding rows are trained; None for all
    lora_rank: int = 0
    lora_kernels: frozenset[str] = frozenset()  # the frozen kernels that are adapted through LoRA factors
    masks: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)  # by path: the weights that train

    @classmethod
    def load(cls, folder: Path) -> "TrainableWeights":
        stored = files.read_json(folder / run_layout.TRAINED)
        rows, shapes = stored["rows"], stored.get("masks", {})
        bits = safetensors_numpy.load_file(folder / run_layout.MASKS) if shapes else {}
        return cls(
            frozen=frozenset(stored["frozen"]),
            rows=None if rows is None else np.array(rows),
            lora_rank=stored["lora_rank"],
            lora_kernels=frozenset(stored["lora_kernels"]),
            masks={path: np.unpackbits(bits[path], -1, shape[-1]).view(bool) for path, shape in shapes.items()},
        )

    def save(self, folder: Path) -> None:
        stored: dict[str, Any] = {
            "frozen": sorted(self.frozen),
            "rows": None if self.rows is None else self.rows.tolist(),
            "lora_rank": self.lora_rank,
            "lora_kernels": sorted(self.lora_kernels),
        }
        if self.masks:
            stored["masks"] = {path: mask.shape for path, mask in self.masks.items()}
            bits = {path: np.packbits(mask, -1) for path, mask in self.masks.items()}
            huggingface.write_tensors(bits, folder / run_layout.MASKS)
        files.write_json(folder / run_layout.TRAINED, stored)

    def renumber(self, row: Arrays, piece_arrays: Sequence[str]) -> Arrays:
        """Returns the row with the piece ids in `piece_arrays` replaced by their indices in `self.rows`.

        Training uses an embedding table that has only those rows. Negative ids, which mean no target, are kept.
        """
        rows = self.rows
        if rows is None:
            return row
        ids = {name: values for name, values in row.items() if name in piece_arrays}
        return row | {name: np.where(x < 0, x, np.searchsorted(rows, x)).astype(np.int32) for name, x in ids.items()}

    def split(self, params: Params, seed: int = 0) -> tuple[Params, Params]:
        """Returns (trainable parameters, rest). `join` puts the two together again.

        The trainable parameters include new LoRA factors. `rest` has the frozen parameters by path, and also the whole
        embedding table if only some of its rows are trained.
        """
        flat = flatten_dict(params, sep="/")
        rest = {path: value for path, value in flat.items() if path in self.frozen or self._is_narrowed(path)}
        flat |= adapters.new_lora({path: flat[path] for path in sorted(self.lora_kernels)}, self.lora_rank, seed)
        return self._narrowed({path: value for path, value in flat.items() if path not in self.frozen}), rest

    def frozen_part(self, rest: Params) -> Params:
        """Returns what a training step needs besides the trainable parameters: the frozen ones, and any masks."""
        masks = {f"{MASKS}/{path}": mask for path, mask in self.masks.items()}
        return self._narrowed({path: value for path, value in rest.items() if path in self.frozen} | masks)

    def join(self, trained: Params, rest: Params) -> Params:
        """Returns the model's full parameters from the two results of `split`, with LoRA merged into the kernels.

        If both are on the devices, so is the result.
        """
        flat = flatten_dict(trained, sep="/")
        for path in filter(self._is_narrowed, list(flat)):
            flat[path] = _with_rows(rest[path], self.rows, flat[path])
        return unflatten_dict(adapters.merge_lora(rest | flat), sep="/")

    def _is_narrowed(self, path: str) -> bool:
        return self.rows is not None and path in BY_PIECE

    def _narrowed(self, flat: dict[str, Any]) -> Params:
        return unflatten_dict({p: x[self.rows] if self._is_narrowed(p) else x for p, x in flat.items()}, sep="/")


def _with_rows(table: Any, rows: np.ndarray | None, values: Any) -> Any:
    if isinstance(table, jax.Array):
        return _with_rows_on_device(table, rows, values)
    table = table.copy()
    table[rows] = values
    return table


@jax.jit
def _with_rows_on_device(table: jax.Array, rows: jax.Array, values: jax.Array) -> jax.Array:
    return table.at[rows].set(values, indices_are_sorted=True, unique_indices=True)


def rows_in(segments: Iterable[Arrays], piece_arrays: Sequence[str] = ("ids",)) -> np.ndarray:
    """Returns the sorted piece ids that occur in the segments' `piece_arrays`. Id 0 is included, since it pads rows."""
    ids = [values.ravel() for segment in segments for name, values in segment.items() if name in piece_arrays]
    return np.unique(np.concatenate([[0], *ids]))
