"""The Transformer encoder. BERT, RoBERTa, XLM-R, CamemBERT, DistilBERT and ModernBERT are configurations of it."""

import dataclasses
import functools
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from glossax.models.arrays import Batch, Params
from glossax.models.config import XLA, EncoderConfig
from glossax.models.layers import attention
from glossax.models.layers.activations import ACTIVATIONS
from glossax.models.layers.dropout import Dropout
from glossax.models.layers.products import product

LORA = "lora"  # the key beside a dense layer's kernel that holds its two LoRA factors during training


class Dense(nn.Module):
    features: int
    dtype: str
    kernel_init: nn.initializers.Initializer = nn.initializers.lecun_normal()
    has_bias: bool = True

    @nn.compact
    def __call__(self, x: Array) -> Array:
        y = product(x, self.param("kernel", self.kernel_init, (x.shape[-1], self.features)), self.dtype)
        if self.has_variable("params", LORA):
            factors: Params = self.get_variable("params", LORA)
            y += product(product(x, factors["down"], self.dtype), factors["up"], self.dtype)
        if self.has_bias:
            y += self.param("bias", nn.initializers.zeros, (self.features,)).astype(y.dtype)
        return y


def dense(config: EncoderConfig, features: int, name: str, has_bias: bool = True) -> Dense:
    return Dense(features, config.dtype, nn.initializers.normal(config.init_scale), has_bias, name=name)


def layer_norm(config: EncoderConfig, name: str) -> nn.LayerNorm:
    has_bias = not config.modern
    return nn.LayerNorm(config.norm_epsilon, jnp.float32, use_bias=has_bias, use_fast_variance=False, name=name)


def transform(config: EncoderConfig, states: Array) -> Array:
    """Applies the dense layer, activation and norm that precede the logits in an MLM head and in ModernBERT's heads."""
    activation = ACTIVATIONS[config.mlm_activation or config.activation]
    return layer_norm(config, "norm")(activation(dense(config, config.width, "transform", not config.modern)(states)))


class Embeddings(nn.Module):
    config: EncoderConfig

    @nn.compact
    def __call__(self, ids: Array, positions: Array, types: Array | None, seeds: Array | None) -> Array:
        config = self.config
        table = functools.partial(
            nn.Embed, features=config.width, embedding_init=nn.initializers.normal(config.init_scale)
        )
        x = table(config.vocab_size, name="words")(ids)
        if config.modern:
            return Dropout(config.modern.embedding_dropout)(layer_norm(config, "norm")(x), seeds)
        if config.type_count:
            by_type = table(config.type_count, name="types")
            x += by_type.embedding[0] if types is None or config.type_count == 1 else by_type(types.ravel())
        x += table(config.position_count, name="positions")(positions + config.position_offset)
        return Dropout(config.dropout)(layer_norm(config, "norm")(x), seeds)


class Attention(nn.Module):
    config: EncoderConfig
    is_local: bool = False

    @nn.compact
    def __call__(self, x: Array, segments: Array, positions: Array, seeds: Array | None) -> Array:
        """Self-attention over `x` [rows * length, width] that stays within each of `segments` [rows, length]."""
        config, modern, width = self.config, self.config.modern, self.config.heads * self.config.head_size
        if modern:
            parts = jnp.split(dense(config, 3 * width, "query_key_value", has_bias=False)(x), 3, axis=-1)
        else:
            parts = [dense(config, width, name)(x) for name in ("query", "key", "value")]
        query, key, value = (part.reshape(*segments.shape, config.heads, -1) for part in parts)

        if modern:
            base = modern.local_base if self.is_local else modern.global_base
            query, key = _rotated(query, positions, base), _rotated(key, positions, base)
        reach = modern.reach if modern and self.is_local else None

        if config.kernel == XLA or self.is_initializing():
            dropout = Dropout(config.attention_dropout)
            mixed = attention.xla(query, key, value, segments, reach, lambda weights: dropout(weights, seeds))
        else:
            mixed = attention.FUSED[config.kernel](query, key, value, segments, reach)
        return dense(config, config.width, "output", not modern)(mixed.reshape(-1, width))


def _rotated(x: Array, positions: Array, base: float) -> Array:
    """Applies rotary positions (Su et al. 2021) to `x` [rows, length, heads, size], pairing the halves of `size`."""
    angles = positions[..., None, None] * base ** -(jnp.arange(0, x.shape[-1], 2) / x.shape[-1])
    first, second = jnp.split(x, 2, axis=-1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(x.dtype)


class Adapter(nn.Module):
    """A bottleneck adapter (Houlsby et al. 2019). Its output starts at zero, so a new one changes nothing."""

    config: EncoderConfig
    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        narrow = nn.relu(dense(self.config, self.width, "down")(x))
        return Dense(self.config.width, self.config.dtype, nn.initializers.zeros, name="up")(narrow)


class Layer(nn.Module):
    config: EncoderConfig
    number: int  # from 1

    @nn.compact
    def __call__(self, x: Array, segments: Array, positions: Array, seeds: Array | None) -> Array:
        config = self.config
        if config.modern:
            return self._modern(x, segments, positions, seeds, config.modern.is_local[self.number - 1])
        update = Attention(config, name="attention")(x, segments, positions, seeds)
        update = Dropout(config.dropout if config.drops_attention_output else 0)(update, seeds)
        x = layer_norm(config, "attention_norm")(x + update)

        update = ACTIVATIONS[config.activation](dense(config, config.mlp_width, "mlp_in")(x))
        update = Dropout(config.dropout)(dense(config, config.width, "mlp_out")(update), seeds)
        norm = layer_norm(config, "mlp_norm")
        return norm(self._adapted(x + update, norm))

    def _modern(self, x: Array, segments: Array, positions: Array, seeds: Array | None, is_local: bool) -> Array:
        config = self.config
        normed = x if self.number == 1 else layer_norm(config, "attention_norm")(x)  # the embeddings are already normed
        update = Attention(config, is_local, name="attention")(normed, segments, positions, seeds)
        x += Dropout(config.attention_dropout)(update, seeds)

        norm = layer_norm(config, "mlp_norm")
        signal, gate = jnp.split(dense(config, 2 * config.mlp_width, "mlp_in", has_bias=False)(norm(x)), 2, axis=-1)
        update = Dropout(config.dropout)(ACTIVATIONS[config.activation](signal) * gate, seeds)
        return self._adapted(x + dense(config, config.width, "mlp_out", has_bias=False)(update), norm)

    def _adapted(self, x: Array, norm: nn.LayerNorm) -> Array:
        """Applies each adapter in turn, as `x += adapter(norm(x))`.

        `norm` is the layer norm of this layer's MLP, which the adapters reuse (Pfeiffer et al. 2020).
        """
        for name, width in self.config.adapters:
            x += Adapter(self.config, width, name=name)(norm(x))
        return x


def _first_alike(config: EncoderConfig, number: int) -> int:
    """Returns the number of the first layer that differs from this one only in its weights and its dropout."""
    if not config.modern or number == 1:
        return 1
    return 1 + config.modern.is_local.index(config.modern.is_local[number - 1], 1)


# JAX traces this once for all the layers that are alike, which saves seconds at the start of a prediction.
@functools.partial(jax.jit, static_argnums=(0, 1))
def _without_dropout(config: EncoderConfig, number: int, params: Params, *inputs: Array) -> Array:
    return cast(Array, Layer(config, number, parent=None).apply({"params": params}, *inputs, None))


class Encoder(nn.Module):
    config: EncoderConfig

    @nn.compact
    def __call__(self, batch: Batch) -> list[Array]:
        """Returns every hidden state [rows, length, width], from 0 (the embeddings) to the last layer.

        `batch` has `ids`, `segments` and `positions` [rows, length], and `types` if it holds pairs of texts.
        If it has `seeds` [rows], dropout is on.
        """
        config = self.config
        segments, positions, seeds = batch["segments"], batch["positions"], batch.get("seeds")
        layer = nn.remat(Layer) if config.remat else Layer

        # The dense layers run faster on a CPU when rows and length are one axis.
        embeddings = Embeddings(config, name="embeddings")
        states = [embeddings(batch["ids"].ravel(), positions.ravel(), batch.get("types"), seeds)]
        only_predicts = seeds is None and not self.scope.mutable  # type: ignore[union-attr]
        for number in range(1, config.layers + 1):
            name, inputs = f"layer_{number}", (states[-1], segments, positions)
            if only_predicts:
                own: Params = self.get_variable("params", name)
                states.append(_without_dropout(config, _first_alike(config, number), own, *inputs))
            else:
                states.append(layer(config, number, name=name)(*inputs, seeds))
        if config.modern:
            states[-1] = layer_norm(config, "final_norm")(states[-1])
        return [state.reshape(*segments.shape, -1) for state in states]


def hidden_states(config: EncoderConfig, encoder_params: Params, batch: Batch) -> list[Array]:
    return cast(list[Array], Encoder(config).apply({"params": encoder_params}, batch))


def _init(config: EncoderConfig, key: Array) -> Params:
    blank = jnp.zeros((1, 1), jnp.int32)
    return Encoder(config).init(key, {"ids": blank, "segments": blank, "positions": blank})["params"]


def init_encoder(config: EncoderConfig, key: Array) -> Params:
    return jax.device_get(jax.jit(_init, static_argnums=0)(config, key))


@functools.lru_cache(8)
def encoder_shapes(config: EncoderConfig) -> Params:
    # Only two layers are traced. Every later one has the shapes of the second.
    short = dataclasses.replace(config, layers=min(config.layers, 2))
    shapes = jax.eval_shape(lambda: _init(short, jax.random.key(0)))
    later = {f"layer_{number}": shapes["layer_2"] for number in range(3, config.layers + 1)}
    return jax.tree.map(lambda leaf: leaf, shapes | later)


def word_table(encoder_params: Params) -> Any:
    return encoder_params["embeddings"]["words"]["embedding"]


def with_word_table(encoder_params: Params, table: Any) -> Params:
    return {**encoder_params, "embeddings": {**encoder_params["embeddings"], "words": {"embedding": table}}}
