"""Parameter-efficient training: adapters that can be stacked and swapped (MAD-X), language modules, and LoRA."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array

from glossax.messages import UserError
from glossax.models.config import LANGUAGE, TASK, transformer
from glossax.models.layers.adapters import Adapter, Invertible
from glossax.models.layers.dense import LORA
from glossax.models.model import Model, amended

_WORDS = "embeddings/words/embedding"

Flat = dict[str, Any]  # parameters by path


def add(model: Model, name: str, width: int, key: Array) -> Model:
    """Returns the model with a new adapter called `name` in each layer, unless it already has that adapter."""
    config = transformer(model.config, "adapter.width")
    widths = dict(config.adapters)
    if name in widths:
        if widths[name] != width:
            raise UserError(f"adapter.width is {width}, but the model's {name.replace('_', ' ')} has {widths[name]}")
        return model
    init = jax.jit(lambda key: Adapter(config, width).init(key, jnp.zeros((1, config.width)))["params"])
    encoder = dict(model.params["encoder"])
    for number in range(1, config.layers + 1):
        new = jax.device_get(init(jax.random.fold_in(key, number)))
        encoder[f"layer_{number}"] = encoder[f"layer_{number}"] | {name: new}
    config = dataclasses.replace(config, adapters=tuple(sorted((widths | {name: width}).items())))
    return dataclasses.replace(model, config=config, params=model.params | {"encoder": encoder})


def add_invertible(model: Model, key: Array) -> Model:
    """Returns the model with a new invertible adapter on its embeddings, unless it has one."""
    config, encoder = transformer(model.config, "adapter.invertible"), model.params["encoder"]
    if config.invertible:
        return model
    new = jax.device_get(jax.jit(Invertible(config).init)(key, jnp.zeros((1, config.table_width)))["params"])
    params = model.params | {"encoder": encoder | {"embeddings": encoder["embeddings"] | {LANGUAGE: new}}}
    return dataclasses.replace(model, config=dataclasses.replace(config, invertible=True), params=params)


def with_languages(model: Model, languages: Sequence[str], key: Array) -> Model:
    """Returns a modular model with the modules of just these languages. Those that it lacks are new."""
    config, encoder = transformer(model.config, "language"), dict(model.params["encoder"])
    adapter = Adapter(config, config.language_width, config.activation)
    init = jax.jit(lambda key: adapter.init(key, jnp.zeros((1, config.width)))["params"])
    for number in range(1, config.layers + 1):
        layer, keys = encoder[f"layer_{number}"], jax.random.split(jax.random.fold_in(key, number), len(languages))
        old = layer.get(LANGUAGE, {})
        modules = {name: old.get(name) or jax.device_get(init(own)) for name, own in zip(languages, keys, strict=True)}
        encoder[f"layer_{number}"] = layer | {LANGUAGE: modules}
    config = dataclasses.replace(config, languages=tuple(languages))
    return dataclasses.replace(model, config=config, params=model.params | {"encoder": encoder})


def speaking(model: Model, language: str) -> Model:
    """Returns a modular model set to use the modules of `language`."""
    config = transformer(model.config, "language")
    if language not in config.languages:
        raise UserError(
            f"the model has no modules for {language}, only for {', '.join(config.languages)}; "
            f"`glossax pretrain --config=mlm_tune --config.language={language}` adds them"
        )
    return dataclasses.replace(model, config=dataclasses.replace(config, language=language))


def swap_language(model: Model, language: Model, name: str) -> Model:
    """Returns `model` with the language adapter or modules, tokenizer and word embeddings of the model `language`.

    The heads and the task adapter stay. `name` is what error messages call the model `language`.
    """
    config, theirs = (transformer(one.config, "--adapter") for one in (model, language))
    widths = {name: width for name, width in theirs.adapters if name == LANGUAGE}
    if not (widths or theirs.languages):
        raise UserError(f"{name} has no language adapter; `glossax pretrain` makes one if adapter.width is set")
    own, other = (flatten_dict(one.params["encoder"], sep="/") for one in (model, language))
    bases = [
        {path: value for path, value in flat.items() if path != _WORDS and not {LANGUAGE, TASK} & set(path.split("/"))}
        for flat in (own, other)
    ]
    if bases[0].keys() != bases[1].keys() or not all(np.array_equal(x, bases[1][p]) for p, x in bases[0].items()):
        raise UserError(
            f"the language adapter of {name} is for other weights than this model has; "
            "both must start from one model, and be trained with adapter.width set"
        )
    encoder = {path: value for path, value in own.items() if LANGUAGE not in path.split("/")}
    encoder |= {path: value for path, value in other.items() if TASK not in path.split("/")}
    stacked = tuple(sorted((dict(config.adapters) | widths).items()))
    return dataclasses.replace(
        model,
        config=dataclasses.replace(theirs, adapters=stacked),
        tokenizer=language.tokenizer,
        history=(*model.history, *amended(language.history[-1:], swapped_in=True)),
        hf_config=model.hf_config | {k: v for k, v in language.hf_config.items() if k.endswith("_token_id")},
        params=model.params | {"encoder": unflatten_dict(encoder, sep="/")},
    )


def new_lora(kernels: Flat, rank: int, seed: int) -> Flat:
    """Returns two low-rank factors for each kernel (Hu et al. 2022).

    Their product starts at zero, and is added to the kernel with a scale of one.
    """
    rng = np.random.default_rng(seed)
    factors = {}
    for path, kernel in kernels.items():
        inputs, outputs = kernel.shape
        module = path.removesuffix("kernel") + LORA
        factors[f"{module}/down"] = rng.normal(0, inputs**-0.5, (inputs, rank)).astype(np.float32)
        factors[f"{module}/up"] = np.zeros((rank, outputs), np.float32)
    return factors


@jax.jit
def _with_product(kernel: Array, down: Array, up: Array) -> Array:
    return kernel + jnp.matmul(down, up, precision="highest")


def merge_lora(flat: Flat) -> Flat:
    """Returns the parameters with each pair of LoRA factors multiplied and added into its kernel."""
    merged = dict(flat)
    for module in (path.removesuffix(f"/{LORA}/up") for path in flat if path.endswith(f"/{LORA}/up")):
        down, up = (merged.pop(f"{module}/{LORA}/{factor}") for factor in ("down", "up"))
        merged[f"{module}/kernel"] = _with_product(flat[f"{module}/kernel"], down, up)
    return merged
