"""A model in memory: backbone, tokenizer and heads."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from glossax.models import families
from glossax.models.arrays import Array, Params
from glossax.models.backbone import Backbone
from glossax.models.families.family import Family, Size
from glossax.text.inputs.inputs import Inputs

Labels = dict[str, list[str]]
Stage = dict[str, Any]  # a run, as `workflows/training/history.py` records it

# Layers, width and attention heads. `base` and `large` are BERT's and CamemBERT's (thesis 5.2.1).
SIZES = {"tiny": (2, 128, 4), "small": (4, 256, 4), "base": (12, 768, 12), "large": (24, 1024, 16)}
NO_ENCODER = "none"
CAMEMBERT, MODERNBERT = "camembert", "modernbert"

MLM = "mlm"

# The longest row for a model that does not record its training length. Attention's memory is quadratic in the row
# length, so longer texts are cut into windows.
_LONGEST_ROW = 2048


@dataclasses.dataclass(frozen=True, kw_only=True)
class HeadInfo:
    """Everything that defines a head, apart from its weights."""

    task: str
    labels: Labels = dataclasses.field(default_factory=dict)  # the label lists that index its weights
    options: dict[str, Any] = dataclasses.field(default_factory=dict)  # the config's `head.*`
    tables: dict[str, Any] = dataclasses.field(default_factory=dict)  # statistics of its training data
    exports_as: str | None = None  # the equivalent kind of head in transformers, if there is one
    pretrains: bool = False  # whether `task` is an objective on raw text; release 0.1.0 did not store this

    @property
    def is_pretraining(self) -> bool:
        return self.pretrains or self.task == MLM


def only_pretrain(heads: Mapping[str, HeadInfo]) -> bool:
    """Whether a model with these heads has not been fine-tuned for any task."""
    return all(head.is_pretraining for head in heads.values())


class Attached(NamedTuple):
    """A small trained network that a model carries along, and that does not use its encoder."""

    info: HeadInfo
    params: Params


@dataclasses.dataclass(frozen=True, kw_only=True)
class Model:
    config: Backbone
    tokenizer: Inputs
    # "encoder", and "head": the parameters of the only head, or of several by name. An ONNX export has none here.
    params: Params
    heads: dict[str, HeadInfo] = dataclasses.field(default_factory=dict)
    trained_length: int = 0  # the longest row that training has seen: later positions are still random
    history: tuple[Stage, ...] = ()  # the runs that made it, oldest first
    segmenter: Attached | None = None  # splits running text for its heads

    # What transformers needs and glossax only passes through: its config, and tensors such as BERT's pooler.
    hf_config: dict[str, Any]
    other_tensors: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @property
    def max_length(self) -> int:
        """The longest row to give the model: the length it was trained on, or else its position limit, up to 2,048."""
        return self.trained_length or min(self.config.max_length, _LONGEST_ROW)

    @property
    def task(self) -> str | None:
        """The task of the first head, or None if the model has no head."""
        return next((head.task for head in self.heads.values()), None)

    @property
    def family(self) -> Family:
        return families.FAMILIES[self.hf_config["model_type"]]

    def attached(self, name: str) -> Attached:
        """Returns a head that does not use the encoder, for another model to carry."""
        return Attached(self.heads[name], self.only(name).params["head"])

    def only(self, name: str) -> "Model":
        """Returns the model with only the head called `name`."""
        if len(self.heads) == 1:
            return self
        params = self.params and self.params | {"head": self.params["head"][name]}
        return dataclasses.replace(self, params=params, heads={name: self.heads[name]})


def amended(history: Sequence[Stage], **facts: Any) -> tuple[Stage, ...]:
    """Returns the history with `facts` added to its last run."""
    return (*history[:-1], *(stage | facts for stage in history[-1:]))


def new_config(size: str, tokenizer: Inputs, row_length: int, architecture: str = CAMEMBERT) -> Backbone:
    """Returns the configuration of a new backbone. The size `none` is a placeholder with no layers."""
    return families.read_config(_new_keys(size, tokenizer, row_length, architecture), architecture)


def new_model(size: str, tokenizer: Inputs, row_length: int, key: Array, architecture: str = CAMEMBERT) -> Model:
    """Returns a model with random weights and no head."""
    config = new_config(size, tokenizer, row_length, architecture)
    params = config.init(key)
    families.FAMILIES[architecture].initialise(config, params)
    hf_config = _new_keys(size, tokenizer, row_length, architecture)
    return Model(
        config=config, tokenizer=tokenizer, params={"encoder": params}, trained_length=row_length, hf_config=hf_config
    )


def _new_keys(size: str, tokenizer: Inputs, row_length: int, architecture: str) -> dict[str, Any]:
    layers, width, heads = (0, 2, 1) if size == NO_ENCODER else SIZES[size]
    return families.new_keys(architecture, Size(layers, width, heads, row_length, tokenizer))
