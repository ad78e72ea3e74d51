"""Scores the next piece of a text: with a causal backbone, or with the decoder of an encoder-decoder.

That decoder's parameters are in the head, so a task that only reads the encoder leaves them behind.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from glossax.models import encoder
from glossax.models.arrays import Batch, Params
from glossax.models.backbone import OUTPUT, Backbone, word_table
from glossax.models.config import EncoderConfig
from glossax.models.encoder import PROMPT, Context, Memory
from glossax.models.layers.dropout import Dropout
from glossax.models.layers.products import vocabulary_scores

DECODER = "decoder"


class Decoder(nn.Module):
    config: EncoderConfig

    @nn.compact
    def __call__(self, words: Array, context: Context, cache: Sequence[Memory] = ()) -> tuple[Array, list[Memory]]:
        """Returns the last states for `words` [rows, length, width], which come from the encoder's table."""
        config = self.config
        x = Dropout(config.dropout, name="drop")(words.reshape(-1, config.width), context.seeds)
        states, memories = encoder.through_layers(self, config, x, context, cache)
        return states[-1] * (config.width**-0.5 if config.scales_output else 1), memories


def init(config: EncoderConfig, key: Array) -> Params:
    blank, states = jnp.zeros((1, 1), jnp.int32), jnp.zeros((1, 1, config.width))
    context = Context(blank, blank, source=states[0], source_segments=blank)
    return {DECODER: jax.jit(Decoder(config.decoder).init)(key, states, context)["params"]}


def reads_source(config: Backbone) -> bool:
    return isinstance(config, EncoderConfig) and bool(config.decoder_layers)


def output_table(params: Params) -> Array:
    """Returns the vector that scores each piece."""
    own = params.get("head", {}).get(OUTPUT)
    return own["embedding"] if own else word_table(params["encoder"])


def last_states(config: Backbone, params: Params, batch: Batch) -> Array:
    """Returns the states [rows, length, width] that predict the next pieces.

    For an encoder-decoder, the batch also has the decoder's `target_ids` and `target_segments`.
    """
    states = config.states(params["encoder"], _prompted(params, batch))[-1]
    if not reads_source(config):
        return states
    assert isinstance(config, EncoderConfig)
    # A row's seed and a module's path decide its dropout, and the decoder's layers have the encoder's paths.
    seeds, segments = batch["seeds"] + 1 if "seeds" in batch else None, batch["target_segments"]
    source = {"source": states.reshape(-1, config.width), "source_segments": batch["segments"]}
    return _decode(config, params, batch["target_ids"], Context(segments, segments, seeds)._replace(**source))[0]


class Cache(NamedTuple):
    """The keys and values of the pieces so far, in arrays [rows, heads, capacity, size] with room for the rest."""

    memories: list[Memory]
    is_cached: Array  # [rows, capacity]
    source_segments: Array | None


def begin(config: EncoderConfig, params: Params, batch: Batch, start_id: int, room: int) -> tuple[Array, Cache]:
    """Returns the logits [rows, pieces] of the first new piece, and a cache with `room` for more.

    Each row of the batch has one prompt, padded on the left. The decoder of an encoder-decoder starts at `start_id`.
    """
    states, memories = _encode(config, params, _prompted(params, batch), Context.of(batch))
    is_cached, source_segments = batch["segments"] > 0, None
    if config.decoder_layers:
        ones, source_segments = jnp.ones_like(batch["ids"][:, :1]), batch["segments"]
        context = Context(ones, ones, source=states.reshape(-1, config.width), source_segments=source_segments)
        (states, memories), is_cached = _decode(config, params, start_id * ones, context), ones > 0

    def with_room(name: str, x: Array) -> Array:
        return jnp.pad(x.swapaxes(1, 2), ((0, 0), (0, 0), (0, room if name == "attention" else 0), (0, 0)))

    memories = [{name: (with_room(name, k), with_room(name, v)) for name, (k, v) in own.items()} for own in memories]
    cache = Cache(memories, jnp.pad(is_cached, ((0, 0), (0, room))), source_segments)
    return vocabulary_scores(states[:, -1], output_table(params), config.dtype), cache


def step(config: EncoderConfig, params: Params, cache: Cache, ids: Array, slot: Array) -> tuple[Array, Cache]:
    """Adds the pieces `ids` [rows] to the cache at `slot`, and returns the logits of the pieces after them."""
    # A row that has ended is stepped along with the others, and may run out of positions.
    positions = jnp.minimum(cache.is_cached.sum(axis=1, keepdims=True), config.max_length - 1)
    is_cached = cache.is_cached.at[:, slot].set(True)
    context = Context(jnp.ones_like(positions), positions, source_segments=cache.source_segments)
    context = context._replace(slot=slot, is_cached=is_cached)
    if config.decoder_layers:
        states, memories = _decode(config, params, ids[:, None], context, cache.memories)
    else:
        states, memories = _encode(
            config, params, {"ids": ids[:, None], "positions": positions}, context, cache.memories
        )
    logits = vocabulary_scores(states[:, 0], output_table(params), config.dtype)
    return logits, cache._replace(memories=memories, is_cached=is_cached)


def _prompted(params: Params, batch: Batch) -> Batch:
    """Adds the head's soft prompt (Lester et al. 2021), if it has one."""
    return {**batch, PROMPT: params["head"][PROMPT]} if PROMPT in params.get("head", {}) else batch


def _encode(config: EncoderConfig, params: Params, batch: Batch, context: Context, cache: Sequence[Memory] = ()) -> Any:
    found: Any = encoder.Encoder(config).apply(
        {"params": params["encoder"]}, batch, context, cache, method="with_memories"
    )
    return found[0][-1], found[1]


def _decode(config: EncoderConfig, params: Params, ids: Array, context: Context, cache: Sequence[Memory] = ()) -> Any:
    words = jnp.asarray(word_table(params["encoder"]))[ids]
    return Decoder(config.decoder).apply({"params": params["head"][DECODER]}, words, context, cache)
