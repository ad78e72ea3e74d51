"""The layers and the adapter that a run's keys name."""

import re

from glossax.analysis import random_init
from glossax.configs import PRESETS
from glossax.messages import UserError
from glossax.models.config import LANGUAGE, TASK
from glossax.workflows.settings import Values, layer_numbers
from glossax.workflows.training import fast


def pretrains(values: Values) -> bool:
    return PRESETS[values["preset"]] == "pretrain"


def adapter_name(values: Values) -> str:
    return LANGUAGE if pretrains(values) else TASK


def redrawn(values: Values, layers: int) -> list[random_init.Part]:
    parts = []
    for text in re.split("[+,]", values["random_init"]) if values["random_init"] else ():
        place, _, name = (own.strip() for own in text.lower().partition(":"))
        numbers = [0] if place == "embeddings" else layer_numbers(place, "random_init", 1, layers)
        parts += [random_init.Part(number, name) for number in numbers]
    return parts


def dropped_layers(values: Values, layers: int) -> list[int]:
    if values["drop_layers"] or not values.get("fast"):
        return layers_named(values, "drop_layers", 1, layers)
    if not (half := fast.upper_half(layers)):
        raise UserError(
            f"fast halves a model of {fast.DEEP} layers or more, and this one has {layers}; "
            "leave it out, or choose the layers with drop_layers"
        )
    return layer_numbers(half, "fast", 1, layers)


def layers_named(values: Values, key: str, lowest: int, highest: int) -> list[int]:
    return layer_numbers(values[key], key, lowest, highest) if values[key] else []
