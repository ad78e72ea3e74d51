"""The Transformer's layers. Every family of encoders and decoders is a configuration of them.

The dense layers run faster on a CPU when rows and length are one axis, so `x` is [rows * length, width] throughout.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from glossax.models.arrays import Batch, Params
from glossax.models.config import ATTENTION_OUTPUT, LANGUAGE, LAST_STATE, MLP_HIDDEN, MLP_OUTPUT, XLA, EncoderConfig
from glossax.models.layers import attention, convolution
from glossax.models.layers.activations import ACTIVATIONS
from glossax.models.layers.adapters import Adapter, Invertible, LanguageModules
from glossax.models.layers.dense import dense, layer_norm, table
from glossax.models.layers.dropout import Dropout

KeysAndValues = tuple[Array, Array]
Memory = dict[str, KeysAndValues]  # of a layer, by the name of the attention

PROMPT = "prompt"  # in a batch: learned vectors [count, width], which replace the first pieces of each segment


class Context(NamedTuple):
    """What layers need to know of a batch, besides its states."""

    segments: Array  # [rows, length]
    positions: Array  # [rows, length]
    seeds: Array | None = None  # [rows], to turn dropout on
    language: Array | None = None  # the index of the batch's language modules
    relative: Any = None  # what `Relative.shared` has computed

    source: Array | None = None  # for a decoder, its encoder's last states
    source_segments: Array | None = None  # a piece attends to the source pieces with its own segment number

    # When one piece is added to those in a cache: its place there, and which places [rows, capacity] it sees.
    slot: Array | None = None
    is_cached: Array | None = None

    @classmethod
    def of(cls, batch: Batch) -> "Context":
        language = batch["language"].max() if "language" in batch else None  # rows of padding have 0
        return cls(batch["segments"], batch["positions"], batch.get("seeds"), language)


class Embeddings(nn.Module):
    config: EncoderConfig

    @nn.compact
    def __call__(self, batch: Batch, words: Array | None = None) -> Array:
        """`words` are the pieces' vectors, for a model that has no table of them."""
        config, width, types = self.config, self.config.table_width, batch.get("types")
        x = table(config, config.vocab_size, width, "words")(batch["ids"].ravel()) if words is None else words
        if PROMPT in batch:
            places, count = batch["positions"].ravel(), len(batch[PROMPT])
            x = jnp.where(places[:, None] < count, jnp.asarray(batch[PROMPT])[jnp.minimum(places, count - 1)], x)
        if config.type_count:
            by_type = table(config, config.type_count, width, "types")
            x += by_type.embedding[0] if types is None or config.type_count == 1 else by_type(types.ravel())
        if config.has_position_table:
            x += table(config, config.position_count, width, "positions")(
                batch["positions"].ravel() + config.position_offset
            )
        if config.block.norms_embeddings:
            x = layer_norm(config, "norm")(x)
        x = Dropout(config.dropout if config.embedding_dropout is None else config.embedding_dropout)(
            x, batch.get("seeds")
        )
        if config.invertible:
            x = Invertible(config, name=LANGUAGE)(x)
        return x if width == config.width else dense(config, config.width, "projection")(x).astype(jnp.float32)


class Attention(nn.Module):
    """Attention within each segment, or from each segment to its source."""

    config: EncoderConfig
    reach: int | None = None
    to_source: bool = False

    @nn.compact
    def __call__(self, x: Array, context: Context, cached: KeysAndValues | None) -> tuple[Array, KeysAndValues]:
        """Also returns its keys and values: those of `x`, or with a cache [rows, heads, capacity, size] all so far."""
        config, rows, size = self.config, context.segments.shape[0], self.config.head_size
        relative, has_bias = None if self.to_source else config.relative, config.block.has_bias
        widths = {"query": config.heads * size} | dict.fromkeys(
            ("key", "value"), (config.key_heads or config.heads) * size
        )
        projections = (
            {} if config.block.fused else {name: dense(config, own, name, has_bias) for name, own in widths.items()}
        )

        if config.block.fused:
            parts = jnp.split(dense(config, sum(widths.values()), "query_key_value", has_bias)(x), 3, axis=-1)
        else:
            attended = context.source if self.to_source and context.source is not None else x
            parts = [project(x if name == "query" else attended) for name, project in projections.items()]
        query, key, value = (part.reshape(rows, -1, part.shape[-1] // size, size) for part in parts)

        bias = None
        if relative:
            query, key = (relative.turned(own, context.positions, bool(self.reach)) for own in (query, key))
            bias = relative.scores(context.relative, query, key, lambda name, own: projections[name](own))
        # The kernels divide by the square root of the size.
        scale = (relative.terms if relative else 1) ** -0.5 * (1 if config.block.scales_attention else size**0.5)
        query = query if scale == 1 else query * scale

        if cached is None:
            mixed, cached = self._attend(query, key, value, context, bias), (key, value)
        else:
            mixed, cached = self._recall(query, (key, value), cached, context, bias)
        return dense(config, config.width, "output", has_bias)(mixed.reshape(-1, widths["query"])), cached

    def _attend(self, query: Array, key: Array, value: Array, context: Context, bias: Array | None) -> Array:
        config, segments, sight = self.config, context.segments, attention.Sight(self.reach, self.config.causal)
        if (group := config.heads // key.shape[2]) > 1:
            key, value = jnp.repeat(key, group, axis=2), jnp.repeat(value, group, axis=2)
        if config.kernel != XLA and not self.is_initializing():
            return attention.FUSED[config.kernel](query, key, value, segments, sight)
        if self.to_source:
            mask = segments[:, None, :, None] == cast(Array, context.source_segments)[:, None, None, :]
        else:
            mask = attention.visible(segments, sight)
        dropout = Dropout(config.attention_dropout)
        return attention.xla(query, key, value, mask, lambda weights: dropout(weights, context.seeds), bias)

    def _recall(
        self, query: Array, new: KeysAndValues, cached: KeysAndValues, context: Context, bias: Array | None
    ) -> tuple[Array, KeysAndValues]:
        if self.to_source:
            mask = cast(Array, context.source_segments) > 0
        else:
            write = functools.partial(
                jax.lax.dynamic_update_slice_in_dim, start_index=cast(Array, context.slot), axis=2
            )
            cached = write(cached[0], new[0].swapaxes(1, 2)), write(cached[1], new[1].swapaxes(1, 2))
            mask = cast(Array, context.is_cached)
        return attention.from_cache(query, *cached, mask[:, None, None], bias), cached


class Layer(nn.Module):
    config: EncoderConfig
    number: int  # from 1

    @nn.compact
    def __call__(self, x: Array, context: Context, cache: Memory | None = None) -> tuple[Array, Memory]:
        config, block, memory = self.config, self.config.block, Memory()

        def attend(x: Array, name: str, to_source: bool) -> Array:
            module = Attention(config, config.reach_of(self.number), to_source, name=name)
            is_normed = not block.norm_first or (self.number == 1 and not block.norms_first_input)
            normed = x if is_normed else layer_norm(config, f"{name}_norm")(x)
            update, memory[name] = module(normed, context, cache[name] if cache else None)
            x += Dropout(config.dropout_at(ATTENTION_OUTPUT))(update, context.seeds)
            return x if block.norm_first else layer_norm(config, f"{name}_norm")(x)

        x = attend(x, "attention", to_source=False)
        if config.reads_source:
            x = attend(x, "source_attention", to_source=True)

        norm = layer_norm(config, "mlp_norm")
        x += self._mlp(norm(x) if block.norm_first else x, context.seeds)
        x = self._adapted(x, norm, context)
        return x if block.norm_first else norm(x), memory

    def _mlp(self, x: Array, seeds: Array | None) -> Array:
        config, block, activation = self.config, self.config.block, ACTIVATIONS[self.config.activation]
        if block.gated_mlp and block.fused:
            signal, gate = jnp.split(dense(config, 2 * config.mlp_width, "mlp_in", block.has_bias)(x), 2, axis=-1)
            hidden = activation(signal) * gate
        else:
            hidden = activation(dense(config, config.mlp_width, "mlp_in", block.has_bias)(x))
            if block.gated_mlp:
                hidden *= dense(config, config.mlp_width, "mlp_gate", block.has_bias)(x)
        if MLP_HIDDEN in block.dropout_at:
            hidden = Dropout(config.dropout)(hidden, seeds)
        update = dense(config, config.width, "mlp_out", block.has_bias)(hidden)
        return Dropout(config.dropout_at(MLP_OUTPUT))(update, seeds)

    def _adapted(self, x: Array, norm: Callable[[Array], Array], context: Context) -> Array:
        """Applies any language module, and then each adapter. They reuse the MLP's `norm` (Pfeiffer et al. 2020)."""
        config = self.config
        if config.languages:
            x = norm(x)
            x += Dropout(config.dropout)(LanguageModules(config, name=LANGUAGE)(x, context.language), context.seeds)
        for name, width in config.adapters:
            x += Adapter(config, width, name=name)(norm(x))
        return x


def through_layers(
    owner: nn.Module, config: EncoderConfig, x: Array, context: Context, cache: Sequence[Memory] = ()
) -> tuple[list[Array], list[Memory]]:
    """Returns `x` and the output of each layer, as [rows, length, width], and the memory of each layer.

    It is the body of the compact module `owner`, which gets the layers' parameters.
    """
    if config.relative:
        places = jnp.arange((context.segments if context.is_cached is None else context.is_cached).shape[1])
        distances = places - (places[:, None] if context.slot is None else context.slot[None, None])
        context = context._replace(relative=config.relative.shared(config, distances))
    layer = nn.remat(Layer) if config.remat else Layer
    only_predicts = context.seeds is None and not owner.scope.mutable  # type: ignore[union-attr]

    states, memories = [x], []
    for number in range(1, config.layers + 1):
        name, inputs = f"layer_{number}", (states[-1], context, cache[number - 1] if cache else None)
        if only_predicts:
            x, memory = _without_dropout(
                config, _first_alike(config, number), owner.get_variable("params", name), *inputs
            )
        else:
            x, memory = layer(config, number, name=name)(*inputs)
        states.append(_with_convolution(config, states[0], x, context) if number == 1 and config.convolution else x)
        memories.append(memory)
    if config.block.norm_first:
        last = layer_norm(config, "final_norm")(states[-1])
        states[-1] = Dropout(config.dropout_at(LAST_STATE))(last, context.seeds)
    return [state.reshape(*context.segments.shape, -1) for state in states], memories


def _with_convolution(config: EncoderConfig, embedded: Array, x: Array, context: Context) -> Array:
    size, activation = cast(tuple[int, str], config.convolution)
    windows = convolution.neighbours(
        embedded.reshape(*context.segments.shape, -1), context.segments, size // 2, size // 2
    )
    update = convolution.Window(config, config.width, name="convolution")(windows).reshape(x.shape)
    return layer_norm(config, "convolution_norm")(
        x + ACTIVATIONS[activation](Dropout(config.dropout)(update, context.seeds))
    )


def _first_alike(config: EncoderConfig, number: int) -> int:
    """Returns the number of the first layer that differs from this one only in its weights and its dropout."""
    first = 1 if config.block.norms_first_input else min(number, 2)
    return next(other for other in range(first, number + 1) if config.reach_of(other) == config.reach_of(number))


# JAX traces this once for all the layers that are alike, which saves seconds at the start of a prediction.
@functools.partial(jax.jit, static_argnums=(0, 1))
def _without_dropout(config: EncoderConfig, number: int, params: Params, *inputs: Any) -> Any:
    return Layer(config, number, parent=None).apply({"params": params}, *inputs)


class Encoder(nn.Module):
    """The embeddings and the layers. With a causal configuration, it is a decoder."""

    config: EncoderConfig

    def __call__(self, batch: Batch) -> list[Array]:
        return self.with_memories(batch, Context.of(batch))[0]

    @nn.compact
    def with_memories(
        self, batch: Batch, context: Context, cache: Sequence[Memory] = ()
    ) -> tuple[list[Array], list[Memory]]:
        return through_layers(self, self.config, Embeddings(self.config, name="embeddings")(batch), context, cache)
