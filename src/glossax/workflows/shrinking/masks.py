"""The masks of a run that trains a ticket, or that fine-tunes sparsely."""

import dataclasses
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from glossax.analysis import tickets
from glossax.messages import UserError, note
from glossax.models.model import Model
from glossax.train.trainable import TrainableWeights
from glossax.workflows import model_sources
from glossax.workflows.settings import Values


def masked(values: Values, model: Model, trained: TrainableWeights) -> tuple[Model, TrainableWeights]:
    """Returns the initial model, and the weights that train, as the keys under `ticket` and `sparse` ask."""
    flat, own = flatten_dict(model.params, sep="/"), tickets.kernels(model.params)
    size, frozen = sum(kernel.size for kernel in own.values()), trained.frozen
    if values["ticket.model"]:
        weights = _kernels_like(own, values, "ticket.model")
        if values["ticket.keep"] == "random":
            rng = np.random.default_rng(values["seed"])
            weights = {path: rng.random(kernel.shape, np.float32) for path, kernel in own.items()}
        masks = jax.device_get(tickets.largest(weights, size - round(values["ticket.sparsity"] * size)))
        if values["ticket.keep"] == "dropped":
            masks = {path: ~mask for path, mask in masks.items()}
        zeroed = {path: np.where(mask, own[path], np.float32(0)) for path, mask in masks.items()}
        model = dataclasses.replace(model, params=model.params | unflatten_dict(flat | zeroed, sep="/"))
    elif values["sparse.model"]:
        moved = {path: other - own[path] for path, other in _kernels_like(own, values, "sparse.model").items()}
        masks = jax.device_get(tickets.largest(moved, max(round(values["sparse.share"] * size), 1)))
        if not any(mask.any() for mask in masks.values()):
            raise UserError("sparse.model has the same encoder as model; give a run that trained all of its weights")
        frozen |= {path for path in flat if path.startswith("encoder/") and path not in masks}
    else:
        return model, trained
    note(
        f"the mask keeps {sum(map(np.count_nonzero, masks.values())):,} of the {size:,} weights in the layers' matrices"
    )
    return model, dataclasses.replace(trained, frozen=frozen, masks=masks)


def _kernels_like(own: dict[str, Any], values: Values, key: str) -> dict[str, Any]:
    other = tickets.kernels(model_sources.find_model(values[key]).load().params)
    if jax.tree.map(np.shape, other) != jax.tree.map(np.shape, own):
        raise UserError(f"{key}: the layers of {values[key]} differ in number or size from those of this run's model")
    return other
