"""What a family of models is: how its `config.json` gives a backbone, and what its weights are called."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from glossax.models.arrays import Params
from glossax.models.backbone import Backbone
from glossax.models.config import EncoderConfig
from glossax.text.inputs.inputs import Inputs
from glossax.text.subwords import vocabulary

Keys = dict[str, Any]  # of a `config.json`

# The kinds of head that transformers has, named by the endings of its class names.
MASKED, CAUSAL, CONDITIONAL, PRETRAINING = "MaskedLM", "CausalLM", "ConditionalGeneration", "PreTraining"
FOR_WORDS, FOR_TEXTS, FOR_ANSWERS = "TokenClassification", "SequenceClassification", "QuestionAnswering"

# What most families' `config.json` call their sizes.
SIZE_KEYS = {
    "vocab_size": "vocab_size",
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "mlp_width": "intermediate_size",
}


class Size(NamedTuple):
    """What a new model is to be like."""

    layers: int
    width: int
    heads: int
    row_length: int
    inputs: Inputs


@dataclasses.dataclass(frozen=True, kw_only=True)
class Family:
    """The tables map our module paths, such as `layer/attention/query`, to names in transformers.

    In a path, `layer` stands for any layer, and `{}` in a name for its index.
    """

    class_name: str  # what its classes in transformers start with; empty if transformers lacks it
    prefix: str = ""  # what the names of the backbone's weights start with, in a model that has a head
    backbone: Callable[..., Backbone] = EncoderConfig

    config_keys: Mapping[str, str]  # the key of each field that has one
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # transformers', for keys that are left out
    supported: Mapping[str, tuple[Any, ...]] = dataclasses.field(default_factory=dict)  # the only values of some keys
    read: Callable[[Keys], Mapping[str, Any]] = lambda keys: {}  # the other fields; it may raise ValueError
    write: Callable[[Any], Keys] = lambda config: {}  # the keys for those that glossax can change

    modules: Mapping[str, str] = dataclasses.field(default_factory=dict)
    heads: Mapping[str, Mapping[str, str]] = dataclasses.field(default_factory=dict)  # the modules of each kind
    own_head: tuple[str, str] | None = None  # the kind and the objective of `Backbone.init_output`
    classes: Mapping[str, str] = dataclasses.field(default_factory=dict)  # by kind, where the name is irregular
    renamed: Callable[[Any, str], str] = lambda config, name: name  # where a name depends on the configuration
    # Rearranges a tensor from transformers' layout if given True, or else back to it. A kernel is [outputs, inputs].
    rearranged: Callable[[Any, tuple[str, ...], np.ndarray, bool], np.ndarray] | None = None

    # For a new model.
    reads: str = vocabulary.ENCODER  # a reader of subwords, or else a kind of `Inputs`
    new_keys: Callable[[Size], Keys] = lambda size: {}
    initialise: Callable[[Any, Params], None] = lambda config, params: None  # changes new parameters in place

    def class_for(self, kind: str) -> str:
        return self.classes.get(kind, f"{self.class_name}For{kind}" if kind else f"{self.class_name}Model")

    def weight_name(self, path: tuple[str, ...]) -> str | None:
        """Returns the name of one of the backbone's parameters, or None if transformers has no such weight."""
        name = lookup(self.modules, path)
        return name and ".".join(filter(None, (self.prefix, name)))


def lookup(table: Mapping[str, str], path: tuple[str, ...]) -> str | None:
    """Returns the name of a parameter, if `table` has it or its module. `*` in a path and a name is any module."""
    joined = "/".join(path)
    index = int(found[1]) - 1 if (found := re.search(r"layer_(\d+)", joined)) else 0
    parts = re.sub(r"layer_\d+", "layer", joined).split("/")
    if whole := table.get("/".join(parts)):
        return whole.format(index)
    *module, leaf = parts
    name = table.get("/".join(module))
    if name is None and len(module) > 1 and (general := table.get("/".join([*module[:-2], "*", module[-1]]))):
        name = general.replace("*", module[-2])
    return name and f"{name.format(index)}.{'bias' if leaf == 'bias' else 'weight'}"


def in_layers(prefix: str, modules: Mapping[str, str], ours: str = "layer") -> dict[str, str]:
    return {f"{ours}/{module}": f"{prefix}.{name}" for module, name in modules.items()}


def with_small_outputs(config: EncoderConfig, params: Params) -> None:
    """With norms first, the residual stream is never normalised. So its writers start small (Radford et al. 2019)."""
    for layer in (params[f"layer_{index + 1}"] for index in range(config.layers)):
        for module in (layer["attention"]["output"], layer["mlp_out"]):
            module["kernel"] = module["kernel"] * (2 * config.layers) ** -0.5


def gated_width(width: int) -> int:
    """Returns the width at which a gated MLP has as many weights as a plain one of four times the model's width."""
    return 64 * round(4 * width * 2 / 3 / 64)
