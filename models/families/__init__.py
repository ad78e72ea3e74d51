"""Finds a model's family by its `model_type`. Each module here lists some in its `FAMILIES`."""

import importlib
import json
import pkgutil
from typing import Any

from glossax.messages import UserError
from glossax.models.backbone import Backbone
from glossax.models.families.family import Family, Keys, Size
from glossax.models.layers.activations import ACTIVATIONS

FAMILIES: dict[str, Family] = {
    name: family
    for module in pkgutil.iter_modules(__path__)
    for name, family in vars(importlib.import_module(f"{__name__}.{module.name}")).get("FAMILIES", {}).items()
}


def read_config(hf_config: Any, place: str) -> Backbone:
    """Converts the contents of a `config.json` to a backbone. `place` names the file in messages."""
    model_type = hf_config.get("model_type") if isinstance(hf_config, dict) else None
    if model_type not in FAMILIES:
        raise UserError(f"{place}: model type {model_type!r} is not one of {', '.join(FAMILIES)}")
    family = FAMILIES[model_type]
    given = {**family.defaults, **{key: value for key, value in hf_config.items() if value is not None}}
    for key, values in family.supported.items():
        if given.get(key, values[0]) not in values:
            raise UserError(f"{place}: {model_type} is supported only with {key}={json.dumps(values[0])}")

    try:
        fields = {field: given[key] for field, key in family.config_keys.items() if key in given} | dict(
            family.read(given)
        )
    except KeyError as error:
        raise UserError(f"{place}: {error.args[0]} is missing") from None
    except ValueError as error:
        raise UserError(f"{place}: {error}") from None
    try:
        config = family.backbone(**fields)
    except TypeError:
        missing = next(key for field, key in family.config_keys.items() if field not in fields)
        raise UserError(f"{place}: {missing} is missing") from None
    for activation in (config.activation, config.mlm_activation, config.pooler_activation):
        if activation is not None and activation not in ACTIVATIONS:
            raise UserError(f"{place}: activation {activation!r} is not one of {', '.join(ACTIVATIONS)}")
    return config


def write_config(config: Backbone, hf_config: Keys) -> Keys:
    family = FAMILIES[hf_config["model_type"]]
    fields = {key: getattr(config, field) for field, key in family.config_keys.items()}
    return hf_config | {key: value for key, value in fields.items() if value is not None} | family.write(config)


def new_keys(model_type: str, size: Size) -> Keys:
    """Returns the `config.json` of a new model."""
    family, inputs = FAMILIES[model_type], size.inputs
    fields = {
        "vocab_size": inputs.size,
        "width": size.width,
        "layers": size.layers,
        "heads": size.heads,
        "mlp_width": 4 * size.width,
        "position_count": max(512, size.row_length),
        "norm_epsilon": 1e-5,
        # BERT's 0.02 suits a width of 768. A narrower model is scaled up, so that its layers' outputs are as large.
        "init_scale": 0.02 * max(768 / size.width, 1) ** 0.5,
    }
    ids = {"pad_token_id": inputs.pad_id, "bos_token_id": inputs.cls_id, "eos_token_id": inputs.sep_id}
    keys = {key: fields[field] for field, key in family.config_keys.items() if field in fields}
    return {"model_type": model_type, **({} if inputs.piece_shape else ids), **keys, **family.new_keys(size)}
