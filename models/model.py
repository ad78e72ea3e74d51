"""A model in memory: encoder, tokenizer and heads."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from etils import epy

from glossax.models.arrays import Array, Params
from glossax.models.config import EncoderConfig, Modern
from glossax.text.subwords.tokenizer import Tokenizer

with epy.lazy_imports():
    from glossax.models import encoder

Labels = dict[str, list[str]]
Stage = dict[str, Any]  # a run, as `workflows/training/history.py` records it

# Layers, width and attention heads. `base` and `large` are BERT's and CamemBERT's (thesis 5.2.1).
SIZES = {"tiny": (2, 128, 4), "small": (4, 256, 4), "base": (12, 768, 12), "large": (24, 1024, 16)}
NO_ENCODER = "none"
CAMEMBERT, MODERNBERT = ARCHITECTURES = ("camembert", "modernbert")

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


class Attached(NamedTuple):
    """A small trained network that a model carries along, and that does not use its encoder."""

    info: HeadInfo
    params: Params


@dataclasses.dataclass(frozen=True, kw_only=True)
class Model:
    config: EncoderConfig
    tokenizer: Tokenizer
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


def new_config(size: str, tokenizer: Tokenizer, row_length: int) -> EncoderConfig:
    """Returns the configuration of a new encoder. The size `none` is a placeholder with no layers."""
    layers, width, heads = (0, 2, 1) if size == NO_ENCODER else SIZES[size]
    return EncoderConfig(
        vocab_size=tokenizer.size,
        width=width,
        layers=layers,
        heads=heads,
        mlp_width=4 * width,
        position_count=max(512, row_length),
        norm_epsilon=1e-5,
        # BERT's 0.02 suits a width of 768. A narrower model is scaled up, so that its layers' outputs are as large.
        init_scale=0.02 * max(768 / width, 1) ** 0.5,
    )


def with_architecture(config: EncoderConfig, architecture: str, pad_id: int) -> EncoderConfig:
    """Returns the result of `new_config` as that of a CamemBERT, or of a ModernBERT with as many weights.

    In the latter, every third layer has global attention, and there is no dropout.
    """
    if architecture != MODERNBERT:
        offset = pad_id + 1
        count = config.position_count + offset
        return dataclasses.replace(config, position_count=count, position_offset=offset, type_count=1)
    return dataclasses.replace(
        config,
        mlp_width=64 * round(config.mlp_width * 2 / 3 / 64),
        position_count=8192,
        mlm_activation="gelu",
        dropout=0.0,
        attention_dropout=0.0,
        modern=Modern(is_local=tuple(index % 3 > 0 for index in range(config.layers))),
    )


def new_model(size: str, tokenizer: Tokenizer, row_length: int, key: Array, architecture: str = CAMEMBERT) -> Model:
    """Returns a model with random weights and no head."""
    config = with_architecture(new_config(size, tokenizer, row_length), architecture, tokenizer.pad_id)
    params = encoder.init_encoder(config, key)
    ids = {"pad_token_id": tokenizer.pad_id, "bos_token_id": tokenizer.cls_id, "eos_token_id": tokenizer.sep_id}
    hf_config: dict[str, Any] = {"model_type": architecture, **ids}
    if config.modern:
        hf_config |= {"cls_token_id": tokenizer.cls_id, "sep_token_id": tokenizer.sep_id, "classifier_pooling": "mean"}
        # The residual stream is never normalised, so the layers that write to it start small (Radford et al. 2019).
        for layer in (params[f"layer_{index + 1}"] for index in range(config.layers)):
            for module in (layer["attention"]["output"], layer["mlp_out"]):
                module["kernel"] = module["kernel"] * (2 * config.layers) ** -0.5
    else:
        tables = params["embeddings"]
        tables["positions"]["embedding"] = config.init_scale * _sinusoids(config.position_count, config.width)
        tables["types"]["embedding"] = np.zeros((1, config.width), np.float32)
    return Model(
        config=config, tokenizer=tokenizer, params={"encoder": params}, trained_length=row_length, hf_config=hf_config
    )


def _sinusoids(count: int, width: int) -> np.ndarray:
    """Returns initial position embeddings [count, width] with unit variance, in which nearby positions are similar."""
    angles = np.arange(count)[:, None] * np.geomspace(1.5, 0.01, width // 2)
    return (2**0.5 * np.concatenate([np.sin(angles), np.cos(angles)], axis=1)).astype(np.float32)
