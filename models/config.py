"""The configuration of a Transformer: an encoder, a decoder, or the two together. The defaults are BERT's."""

import dataclasses
from typing import TYPE_CHECKING, Self

from etils import epy

from glossax.messages import UserError
from glossax.models.arrays import Array, Params
from glossax.models.backbone import Backbone
from glossax.models.layers.positions import Relative

if TYPE_CHECKING:
    import flax.linen as nn

with epy.lazy_imports():
    from glossax.models import decoder, encoder

XLA, SPLASH, CUDNN, RECOMPUTED = "XLA", "splash", "cuDNN", "recomputed"  # the attention kernels

ATTENTION_OUTPUT, MLP_HIDDEN, MLP_OUTPUT, LAST_STATE = "attention output", "MLP hidden", "MLP output", "last state"

LANGUAGE, TASK = "language_adapter", "task_adapter"  # the names of adapters, in the order that they apply


@dataclasses.dataclass(frozen=True, kw_only=True)
class Block:
    """How a layer is wired."""

    norm_first: bool = False  # whether norms come before attention and the MLP, with one more after the last layer
    rms_norm: bool = False
    has_bias: bool = True
    gated_mlp: bool = False
    fused: bool = False  # whether queries, keys and values come from one matrix, as do a gated MLP's two inputs
    norms_embeddings: bool = True
    norms_first_input: bool = True  # false if the embeddings' norm serves the first layer
    scales_attention: bool = True  # by the square root of a head's size
    dropout_at: tuple[str, ...] = (ATTENTION_OUTPUT, MLP_OUTPUT)
    attention_dropout_at: tuple[str, ...] = ()  # besides the attention's weights


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderConfig(Backbone):
    heads: int
    mlp_width: int
    block: Block = Block()
    key_heads: int | None = None  # if groups of heads share their keys and values
    fixed_head_size: int | None = None  # if the heads do not divide the width among them
    pruned_heads: int = 0  # how many attention heads each layer has lost; `heads` are those that are left

    has_position_table: bool = True
    position_offset: int = 0  # RoBERTa's first position comes after the padding id
    relative: Relative | None = None  # how attention knows distances
    is_local: tuple[bool, ...] = ()  # whether each layer's attention is local; empty if none is
    reach: int = 64  # how many pieces local attention sees to either side
    type_count: int = 0
    convolution: tuple[int, str] | None = None  # the size and activation of one beside the first layer

    attention_dropout: float = 0.1
    embedding_dropout: float | None = None  # if it is not `dropout`

    adapters: tuple[tuple[str, int], ...] = ()  # the name and width of each layer's adapters, in order
    invertible: bool = False  # whether the embeddings have an invertible adapter
    languages: tuple[str, ...] = ()  # those that have a module of their own in each layer
    language: str | None = None  # the one to use, unless a batch names another
    language_width: int = 0

    decoder_layers: int = 0  # of a decoder that attends to this encoder. Its parameters are in the head.
    scales_output: bool = False  # whether the decoder's states are divided by the square root of the width
    reads_source: bool = False  # whether this is that decoder

    kernel: str = XLA  # the attention kernel; the fused ones have no attention dropout

    @property
    def noun(self) -> str:
        return "an encoder-decoder" if self.decoder_layers else "a decoder" if self.causal else "an encoder"

    @property
    def max_length(self) -> int:
        return self.position_count - self.position_offset

    @property
    def head_size(self) -> int:
        return self.fixed_head_size or self.width // (self.heads + self.pruned_heads)

    @property
    def norm_kind(self) -> tuple[bool, bool]:
        return not self.block.rms_norm, self.block.has_bias

    @property
    def may_fuse_attention(self) -> bool:
        return bool(self.layers) and not (self.relative and self.relative.adds_scores)

    @property
    def may_prune(self) -> bool:
        """Whether an attention head is just some columns of its layer's matrices, in every layer."""
        has_plain_heads = self.key_heads in (None, self.heads) and not self.fixed_head_size
        return self.may_fuse_attention and has_plain_heads and self.has_word_table and not self.causal

    @property
    def decoder(self) -> "EncoderConfig":
        return dataclasses.replace(
            self, layers=self.decoder_layers, decoder_layers=0, causal=True, reads_source=True, adapters=()
        )

    def module(self) -> "nn.Module":
        return encoder.Encoder(self)

    def init_output(self, key: Array) -> Params:
        own = super().init_output(key)
        return own | decoder.init(self, key) if self.decoder_layers else own

    def dropout_at(self, place: str) -> float:
        if place in self.block.attention_dropout_at:
            return self.attention_dropout
        return self.dropout if place in self.block.dropout_at else 0.0

    def reach_of(self, number: int) -> int | None:
        """Returns how far the attention of a layer, from 1, sees to either side, or None if it sees everything."""
        return self.reach if self.is_local and self.is_local[number - 1] else None

    def with_dropout(self, dropout: float | None, attention_dropout: float | None) -> Self:
        config = self
        if dropout is not None:
            config = dataclasses.replace(config, dropout=dropout, attention_dropout=dropout, embedding_dropout=None)
        if attention_dropout is not None:
            config = dataclasses.replace(config, attention_dropout=attention_dropout)
        return config

    def with_heads(self, count: int) -> Self:
        """Returns the configuration with this many attention heads, of the same size."""
        return dataclasses.replace(self, heads=count, pruned_heads=self.heads + self.pruned_heads - count)

    def training_flops(self, row_length: int) -> float:
        """Follows Chowdhery et al. (2022, appendix B)."""
        attended, remembered = (heads * self.head_size for heads in (self.heads, self.key_heads or self.heads))
        attentions, mlps = 1 + self.reads_source, 2 + self.block.gated_mlp
        weights = self.width * (2 * attentions * (attended + remembered) + mlps * self.mlp_width)
        return self.layers * (
            6 * (weights + 2 * self.width * self.language_width) + 12 * attentions * attended * row_length
        )

    def activation_bytes(self, row_length: int) -> float:
        """The constant factors come from counting the arrays that JAX saves."""
        layer = (128 if self.dtype == "float32" else 84) * self.width * (1.4 if self.block.gated_mlp else 1)
        if self.kernel == XLA:
            layer += 18 * self.heads * row_length
        layers = self.layers + 1.5 * self.decoder_layers
        if self.remat:
            return layer + 12 * self.width * layers  # one layer at a time, and the input of each
        return layer * layers


def transformer(config: Backbone, user: str) -> EncoderConfig:
    """Returns the backbone as a Transformer, for `user`, which works on no other kind."""
    if not isinstance(config, EncoderConfig):
        raise UserError(f"{user} is for a Transformer, and the model is {config.noun}")
    return config


def languages_of(config: Backbone) -> tuple[str, ...]:
    """Returns the languages that a modular model has modules for."""
    return config.languages if isinstance(config, EncoderConfig) else ()


def is_modular(config: Backbone) -> bool:
    return isinstance(config, EncoderConfig) and bool(config.language_width)
