"""The Transformer encoder. BERT, RoBERTa, XLM-R, CamemBERT and DistilBERT differ only in its configuration."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from glossax.models.dropout import Dropout
from glossax.models.products import precision, product

Params = dict[str, Any]
Batch = Mapping[str, Array]

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5)),
    "gelu_new": functools.partial(jax.nn.gelu, approximate=True),
    "gelu_pytorch_tanh": functools.partial(jax.nn.gelu, approximate=True),
    "relu": jax.nn.relu,
    "silu": jax.nn.silu,
    "tanh": jnp.tanh,
}

# Added in place of minus infinity, which would make NaN of a softmax over nothing.
EXCLUDED = -1e9


@dataclasses.dataclass(frozen=True, kw_only=True)
class EncoderConfig:
    vocab_size: int
    width: int
    layers: int
    heads: int
    mlp_width: int
    position_count: int  # rows of the position table
    position_offset: int = 0  # RoBERTa's first position comes after the padding id
    type_count: int = 0  # DistilBERT has no token types
    activation: str = "gelu"
    mlm_activation: str | None = None  # RoBERTa's head has GELU whatever its layers have
    pooler_activation: str = "tanh"  # before a classifier of whole texts
    norm_epsilon: float = 1e-12
    dropout: float = 0.1
    attention_dropout: float = 0.1
    drops_attention_output: bool = True  # DistilBERT does not
    init_scale: float = 0.02

    # How to compute, as opposed to what. Parameters, norms, softmaxes and the residual stream are always float32.
    dtype: str = "float32"
    remat: bool = False

    @property
    def max_length(self) -> int:
        return self.position_count - self.position_offset

    def training_flops(self, row_length: int) -> float:
        """Floating-point operations for one piece, forwards and backwards (Chowdhery et al. 2022, appendix B)."""
        weights = 4 * self.width**2 + 2 * self.width * self.mlp_width
        return self.layers * (6 * weights + 12 * self.width * row_length)


class Dense(nn.Module):
    features: int
    dtype: str
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_normal()

    @nn.compact
    def __call__(self, x: Array) -> Array:
        y = product(x, self.param("kernel", self.kernel_init, (x.shape[-1], self.features)), self.dtype)
        return y + self.param("bias", nn.initializers.zeros, (self.features,)).astype(y.dtype)


def dense(config: EncoderConfig, features: int, name: str) -> Dense:
    return Dense(features, config.dtype, nn.initializers.normal(config.init_scale), name=name)


def layer_norm(config: EncoderConfig, name: str) -> nn.LayerNorm:
    return nn.LayerNorm(epsilon=config.norm_epsilon, dtype=jnp.float32, use_fast_variance=False, name=name)


class Embeddings(nn.Module):
    config: EncoderConfig

    @nn.compact
    def __call__(self, ids: Array, positions: Array, types: Array | None, seeds: Array | None) -> Array:
        config = self.config
        table = functools.partial(
            nn.Embed, features=config.width, embedding_init=nn.initializers.normal(config.init_scale)
        )
        x = table(config.vocab_size, name="words")(ids)
        if config.type_count:
            by_type = table(config.type_count, name="types")
            x += by_type.embedding[0] if types is None or config.type_count == 1 else by_type(types.ravel())
        x += table(config.position_count, name="positions")(positions + config.position_offset)
        return Dropout(config.dropout)(layer_norm(config, "norm")(x), seeds)


class Attention(nn.Module):
    config: EncoderConfig

    @nn.compact
    def __call__(self, x: Array, segments: Array, seeds: Array | None) -> Array:
        """Self-attention over `x` [rows * length, width] that stays within each of `segments` [rows, length]."""
        config = self.config
        query, key, value = (
            dense(config, config.width, name)(x).reshape(*segments.shape, config.heads, -1)
            for name in ("query", "key", "value")
        )
        scores = jnp.einsum(
            "rqhd,rkhd->rhqk", query, key, precision=precision(config.dtype), preferred_element_type=jnp.float32
        )
        same_segment = segments[:, None, :, None] == segments[:, None, None, :]
        weights = jax.nn.softmax(jnp.where(same_segment, scores * query.shape[-1] ** -0.5, EXCLUDED))
        weights = Dropout(config.attention_dropout)(weights, seeds).astype(value.dtype)
        mixed = jnp.einsum("rhqk,rkhd->rqhd", weights, value, precision=precision(config.dtype))
        return dense(config, config.width, "output")(mixed.reshape(x.shape))


class Layer(nn.Module):
    config: EncoderConfig

    @nn.compact
    def __call__(self, x: Array, segments: Array, seeds: Array | None) -> Array:
        config = self.config
        update = Attention(config, name="attention")(x, segments, seeds)
        update = Dropout(config.dropout if config.drops_attention_output else 0)(update, seeds)
        x = layer_norm(config, "attention_norm")(x + update)

        update = ACTIVATIONS[config.activation](dense(config, config.mlp_width, "mlp_in")(x))
        update = Dropout(config.dropout)(dense(config, config.width, "mlp_out")(update), seeds)
        return layer_norm(config, "mlp_norm")(x + update)


class Encoder(nn.Module):
    config: EncoderConfig

    @nn.compact
    def __call__(self, batch: Batch) -> list[Array]:
        """Every hidden state [rows, length, width], from 0 (the embeddings) to the last layer.

        `batch` has `ids`, `segments` and `positions` [rows, length], and `types` if it holds pairs of texts.
        If it has `seeds` [rows], dropout is on.
        """
        segments, seeds = batch["segments"], batch.get("seeds")
        layer = nn.remat(Layer) if self.config.remat else Layer

        # The dense layers run faster on a CPU when rows and length are one axis.
        embeddings = Embeddings(self.config, name="embeddings")
        states = [embeddings(batch["ids"].ravel(), batch["positions"].ravel(), batch.get("types"), seeds)]
        for index in range(self.config.layers):
            states.append(layer(self.config, name=f"layer_{index + 1}")(states[-1], segments, seeds))
        return [state.reshape(*segments.shape, -1) for state in states]


def hidden_states(config: EncoderConfig, encoder_params: Params, batch: Batch) -> list[Array]:
    return cast(list[Array], Encoder(config).apply({"params": encoder_params}, batch))


def _init(config: EncoderConfig, key: Array) -> Params:
    blank = jnp.zeros((1, 1), jnp.int32)
    return Encoder(config).init(key, {"ids": blank, "segments": blank, "positions": blank})["params"]


def init_encoder(config: EncoderConfig, key: Array) -> Params:
    return jax.device_get(jax.jit(_init, static_argnums=0)(config, key))


def encoder_shapes(config: EncoderConfig) -> Params:
    return jax.eval_shape(lambda: _init(config, jax.random.key(0)))


def word_table(encoder_params: Params) -> Any:
    return encoder_params["embeddings"]["words"]["embedding"]


def with_word_table(encoder_params: Params, table: Any) -> Params:
    return {**encoder_params, "embeddings": {**encoder_params["embeddings"], "words": {"embedding": table}}}


def default_dtype() -> str:
    return "float32" if jax.default_backend() == "cpu" else "bfloat16"
