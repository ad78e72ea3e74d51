"""Which of the model's weights a run trains."""

from collections.abc import Callable
from itertools import filterfalse

import numpy as np
from flax.traverse_util import flatten_dict

from glossax.analysis import tickets
from glossax.messages import warn
from glossax.models.config import LANGUAGE, is_modular, transformer
from glossax.models.editing import surgery
from glossax.models.model import SIZES, Model
from glossax.train.trainable import TrainableWeights
from glossax.workflows.settings import Values
from glossax.workflows.training.start import parts


def choose_trainable(values: Values, model: Model, head_only: bool, rows: np.ndarray | None) -> TrainableWeights:
    """Which weights train. With an adapter or LoRA, the encoder is frozen, except for a word table with new pieces."""
    paths = flatten_dict({"encoder": model.params["encoder"]}, sep="/")
    numbers = parts.layers_named(values, "freeze", 0, model.config.layers)
    modules = {f"layer_{number}" if number else "embeddings" for number in numbers}
    if 0 in numbers:
        modules |= {"relative", "relative_norm"}
    if model.config.layers in numbers:
        modules.add("final_norm")
    free = [] if head_only else [path for path in paths if path.split("/")[1] not in modules]

    rank, lora_kernels = values["lora.rank"] or 0, []
    if rank:
        lora_kernels = [path for path in free if tickets.is_kernel(path)]
    if is_modular(model.config) and values["model"] not in SIZES:
        if parts.pretrains(values):
            return _for_one_language(values, model, rows)
        fixed = {LANGUAGE} if values["vocab.add"] is not None else {LANGUAGE, "embeddings"}
        free = [path for path in free if fixed.isdisjoint(path.split("/"))]
    if rank or values["adapter.width"]:
        trained_modules = []
        if values["adapter.width"]:
            trained_modules.append(parts.adapter_name(values))
        if values["vocab.add"] is not None:
            trained_modules.append("words")
        free = [path for path in free if path.split("/")[2] in trained_modules]
    if values["vocab.add"] is not None and surgery.BY_PIECE[0] not in free:
        warn("the embeddings are frozen, so the new pieces keep their first values")
    return TrainableWeights(
        frozen=frozenset(paths) - set(free), rows=rows, lora_rank=rank, lora_kernels=frozenset(lora_kernels)
    )


def only(model: Model, is_trained: Callable[[str], bool], rows: np.ndarray | None = None) -> TrainableWeights:
    """Trains only the parameters, the head's included, whose paths are accepted."""
    return TrainableWeights(frozen=frozenset(filterfalse(is_trained, flatten_dict(model.params, sep="/"))), rows=rows)


def _for_one_language(values: Values, model: Model, rows: np.ndarray | None) -> TrainableWeights:
    own = f"/{LANGUAGE}/{transformer(model.config, 'language').language}/"
    new_pieces = surgery.BY_PIECE if values["vocab.add"] is not None else ()
    return only(model, lambda path: own in path or path in new_pieces, rows)
