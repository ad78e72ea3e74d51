"""The interface of a backbone: the part of a model that turns a packed batch into a state for each position.

A backbone is a frozen configuration, and its parameters are a separate pytree. Its module must load without JAX.
"""

import abc
import dataclasses
import functools
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from etils import epy

from glossax.models.arrays import Array, Batch, Params

if TYPE_CHECKING:
    import flax.linen as nn

with epy.lazy_imports():
    import jax

FIRST, MEAN, LAST = "first", "mean", "last"  # which states stand for a whole text

OUTPUT = "output"  # the module of a language model's head that has a row for each piece, if that is not the word table


@dataclasses.dataclass(frozen=True, kw_only=True)
class Backbone(abc.ABC):
    vocab_size: int
    width: int
    layers: int
    position_count: int
    embedding_width: int | None = None  # if the embeddings are narrower than the layers
    activation: str = "gelu"
    norm_epsilon: float = 1e-12
    dropout: float = 0.1
    init_scale: float = 0.02
    causal: bool = False  # whether a state depends only on the pieces up to its own
    ties_output: bool = True  # whether a language model scores pieces by their embeddings

    # What heads do with its states.
    mlm_activation: str | None = None  # RoBERTa's MLM head uses GELU, whatever its layers use
    pooler_activation: str = "tanh"  # that of the dense layer before a classifier of whole texts
    pooling: str = FIRST
    heads_transform: bool = False  # whether every head begins as an MLM's does, in place of a pooler

    # The fields below choose how the model is computed, and are not part of its architecture. Parameters, norms,
    # softmaxes and the residual stream are always float32.
    dtype: str = "float32"
    remat: bool = False

    has_word_table: ClassVar[bool] = True  # whether it looks its pieces up by id
    piece_shape: ClassVar[tuple[int, ...]] = ()  # as in `Inputs`

    @property
    @abc.abstractmethod
    def noun(self) -> str:
        """What it is, for messages, such as "a decoder"."""

    @abc.abstractmethod
    def module(self) -> "nn.Module":
        """Returns the module that computes `states` from a batch."""

    @abc.abstractmethod
    def training_flops(self, row_length: int) -> float:
        """Returns the FLOPs per piece of a forward and backward pass."""

    @property
    def max_length(self) -> int:
        return self.position_count

    @property
    def table_width(self) -> int:
        return self.embedding_width or self.width

    @property
    def norm_kind(self) -> tuple[bool, bool]:
        """Whether its norms subtract the mean, and whether they add a bias."""
        return True, True

    def states(self, params: Params, batch: Batch) -> list[Array]:
        """Returns every hidden state [rows, length, width], from 0 (the embeddings) to the last layer.

        `batch` has `ids`, `segments` and `positions` [rows, length], and `types` if it holds pairs of texts.
        If it has `seeds` [rows], dropout is on. No state depends on another segment.
        """
        states: Any = self.module().apply({"params": params}, batch)
        return states

    def blank_batch(self) -> dict[str, np.ndarray]:
        blank = np.zeros((1, 1), np.int32)
        ids = np.zeros((1, 1, *self.piece_shape), np.uint8) if self.piece_shape else blank
        return {"ids": ids, "segments": blank, "positions": blank}

    def init(self, key: Array) -> Params:
        return jax.device_get(jax.jit(_init, static_argnums=0)(self, key))

    def shapes(self) -> Params:
        """Returns the shape and the type of each parameter."""
        return _shapes(self)

    def init_output(self, key: Array) -> Params:
        """Returns new parameters for the head that its checkpoints have, which turns states back into pieces."""
        if self.ties_output:
            return {}
        return {OUTPUT: {"embedding": self.init_scale * jax.random.normal(key, (self.vocab_size, self.table_width))}}

    def with_dropout(self, dropout: float | None, attention_dropout: float | None) -> Self:
        """Returns it with these rates, where they are given."""
        return self if dropout is None else dataclasses.replace(self, dropout=dropout)

    def activation_bytes(self, row_length: int) -> float:
        """Returns the bytes that the backward pass stores for each piece of a row."""
        return 128 * self.width * self.layers


def _init(backbone: Backbone, key: Array) -> Params:
    return backbone.module().init(key, backbone.blank_batch())["params"]


@functools.lru_cache(8)
def _shapes(backbone: Backbone) -> Params:
    # Only two layers are traced. Every later one has the shapes of the second.
    short = dataclasses.replace(backbone, layers=min(backbone.layers, 2))
    shapes = jax.eval_shape(lambda: _init(short, jax.random.key(0)))
    later = {f"layer_{number}": shapes["layer_2"] for number in range(3, backbone.layers + 1)}
    return jax.tree.map(lambda leaf: leaf, shapes | later)


def word_table(params: Params) -> Any:
    return params["embeddings"]["words"]["embedding"]


def with_word_table(params: Params, table: Any) -> Params:
    return {**params, "embeddings": {**params["embeddings"], "words": {"embedding": table}}}
