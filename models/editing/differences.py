"""The weights in which an encoder differs from the one that it started as, to store and to add (Ansell et al. 2022)."""

import dataclasses
from pathlib import Path

import numpy as np
import safetensors
from flax.traverse_util import flatten_dict, unflatten_dict
from safetensors import numpy as safetensors_numpy

from glossax.messages import UserError
from glossax.models.model import Model

# A difference has these three arrays for each parameter that changed. The last is a sample of the initial weights.
_PLACES, _CHANGES, _SAMPLE = ":places", ":changes", ":sample"
_SAMPLED = 256
_MOST_CHANGED = 1 / 3  # a changed weight takes twice the room of a weight


def between(initial: Model, trained: Model) -> dict[str, np.ndarray]:
    before, after = (flatten_dict(model.params["encoder"], sep="/") for model in (initial, trained))
    tensors, changed, size = {}, 0, 0
    for path, values in before.items():
        if len(places := np.flatnonzero(after[path] != values).astype(np.int32)):
            changed, size = changed + len(places), size + values.size
            tensors[path + _PLACES], tensors[path + _SAMPLE] = places, _sample(values)
            tensors[path + _CHANGES] = after[path].ravel()[places] - values.ravel()[places]
    if not 0 < changed <= _MOST_CHANGED * size:
        raise UserError(
            f"this run changed {changed / max(size, 1):.0%} of the weights that it trained, and a difference may have "
            f"up to {_MOST_CHANGED:.0%}; train with sparse.model"
        )
    return tensors


def is_difference(file: Path) -> bool:
    try:
        with safetensors.safe_open(file, "numpy") as opened:
            names = set(opened.keys())
    except safetensors.SafetensorError:
        return False
    parts = (_PLACES, _CHANGES, _SAMPLE)
    return bool(names) and names == {name.rpartition(":")[0] + part for name in names for part in parts}


def added(model: Model, file: Path) -> Model:
    if not is_difference(file):
        raise UserError(f"{file} is no difference; `glossax export --format=difference` writes one")
    tensors = safetensors_numpy.load_file(file)
    paths = sorted({name.rpartition(":")[0] for name in tensors})
    flat = flatten_dict(model.params["encoder"], sep="/")
    for path in paths:
        places, values = tensors[path + _PLACES], flat.get(path, np.zeros(0))
        if places.max(initial=0) >= values.size or not _are_alike(_sample(values), tensors[path + _SAMPLE]):
            raise UserError(f"{file} is a difference from another encoder than this model's: they differ in {path}")
        flat[path] = np.array(values, order="C")
        flat[path].reshape(-1)[places] += tensors[path + _CHANGES]
    return dataclasses.replace(model, params=model.params | {"encoder": unflatten_dict(flat, sep="/")})


def _sample(values: np.ndarray) -> np.ndarray:
    return values.ravel()[np.linspace(0, values.size - 1, _SAMPLED, dtype=np.int64)]


def _are_alike(first: np.ndarray, second: np.ndarray) -> bool:
    """Fine-tuning hardly turns a matrix, whereas those of two pretrainings are nearly orthogonal."""
    return first.shape == second.shape and bool(first @ second >= 0.5 * np.linalg.norm(first) * np.linalg.norm(second))
