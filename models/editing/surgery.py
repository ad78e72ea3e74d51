"""Changing a model's shape: its vocabulary, or its number of layers."""

import dataclasses
from collections.abc import Collection

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from glossax.models.backbone import OUTPUT
from glossax.models.config import transformer
from glossax.models.model import Model
from glossax.text.subwords.resizing import Resized

# The parameters that have a row for each piece: the word embeddings, and a language model's output bias or table.
BY_PIECE = ("encoder/embeddings/words/embedding", "head/bias", f"head/{OUTPUT}/embedding")


def with_vocabulary(model: Model, resized: Resized, seed: int) -> Model:
    """Returns the model with the resized tokenizer, and with embeddings to match.

    A new piece starts as the mean of the old pieces that spell it. If none do, it is drawn from a normal distribution
    fitted to the old embeddings.
    """
    old_size = model.tokenizer.size
    rng = np.random.default_rng(seed)
    flat = flatten_dict(model.params, sep="/")
    for path in BY_PIECE:
        if path not in flat:
            continue
        old = flat[path][:old_size]
        mean, deviation = old.mean(axis=0), old.std(axis=0)
        flat[path] = rows = old[[ids[0] if ids else 0 for ids in resized.origins]]
        for index, ids in enumerate(resized.origins):
            if len(ids) != 1:
                rows[index] = old[ids].mean(axis=0) if ids else rng.normal(mean, deviation)

    new_ids = {ids[0]: index for index, ids in reversed(list(enumerate(resized.origins))) if len(ids) == 1}
    token_ids = {key: id_ for key, id_ in model.hf_config.items() if key.endswith("_token_id") and isinstance(id_, int)}
    return dataclasses.replace(
        model,
        config=dataclasses.replace(model.config, vocab_size=resized.tokenizer.size),
        tokenizer=resized.tokenizer,
        params=model.params | unflatten_dict(flat, sep="/"),
        hf_config=model.hf_config | {key: new_ids.get(id_) for key, id_ in token_ids.items()},
    )


def without_layers(model: Model, dropped: Collection[int]) -> Model:
    """Returns the model without the layers `dropped`, which count from 1. The remaining layers are renumbered."""
    config, encoder = transformer(model.config, "drop_layers"), model.params["encoder"]
    kept = [number for number in range(1, config.layers + 1) if number not in dropped]
    others = {name: params for name, params in encoder.items() if not name.startswith("layer_")}
    layers = {f"layer_{new}": encoder[f"layer_{old}"] for new, old in enumerate(kept, start=1)}
    is_local = tuple(config.is_local[number - 1] for number in kept) if config.is_local else ()
    config = dataclasses.replace(config, layers=len(kept), is_local=is_local)
    return dataclasses.replace(model, config=config, params=model.params | {"encoder": others | layers})
