"""CANINE (Clark et al. 2022): a deep Transformer over groups of characters, between two layers over characters."""

import dataclasses
from typing import TYPE_CHECKING

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from glossax.models import encoder
from glossax.models.arrays import Batch
from glossax.models.encoder import Context
from glossax.models.layers import convolution
from glossax.models.layers.activations import ACTIVATIONS
from glossax.models.layers.dense import layer_norm, table
from glossax.models.layers.dropout import Dropout

if TYPE_CHECKING:
    from glossax.models.families.canine import Canine

PRIMES = (31, 43, 59, 61, 73, 97, 103, 113, 137, 149, 157, 173, 181, 193, 211, 223)


class Network(nn.Module):
    config: "Canine"

    @nn.compact
    def __call__(self, batch: Batch) -> list[Array]:
        """The first and the last hidden state are the characters' own. The rest are those of their groups."""
        config, context, activation = self.config, Context.of(batch), ACTIVATIONS[self.config.activation]
        segments, positions, shape = context.segments, context.positions, (*context.segments.shape, config.width)

        width, ids = config.width // config.hashes, batch["ids"].ravel() + 1
        tables = (table(config, config.position_count, width, f"hash_{index}") for index in range(config.hashes))
        hashed = [own(ids * prime % config.position_count) for own, prime in zip(tables, PRIMES, strict=False)]
        x = encoder.Embeddings(config, name="embeddings")(batch, jnp.concatenate(hashed, axis=-1))
        shallow = dataclasses.replace(config, adapters=())
        blocks = segments * (config.position_count // config.block_length + 1) + positions // config.block_length
        local = encoder.Layer(shallow, 1, name="first")(x, context._replace(segments=blocks))[0].reshape(shape)

        anchors, groups, group_of_character = _groups(segments, positions, config.rate)
        windows = convolution.neighbours(local, segments, config.rate, 0)
        windows = jnp.take_along_axis(windows, anchors[..., None, None], axis=1, mode="promise_in_bounds")
        joined = activation(convolution.Window(config, config.width, name="shorten")(windows[:, :, :-1]))
        opens = jnp.take_along_axis(positions, anchors, axis=1, mode="promise_in_bounds") == 0
        x = layer_norm(config, "shorten_norm")(jnp.where(opens[..., None], windows[:, :, -1], joined))
        deep, _ = encoder.through_layers(self, config, x.reshape(-1, config.width), context._replace(segments=groups))

        index, has_group = jnp.maximum(group_of_character, 0)[..., None], (group_of_character >= 0)[..., None]
        repeated = [jnp.take_along_axis(own, index, axis=1, mode="promise_in_bounds") * has_group for own in deep[1:]]
        both, size = jnp.concatenate([local, repeated[-1]], axis=-1), config.kernel_size
        windows = convolution.neighbours(both, segments, (size - 1) // 2, size // 2)
        x = activation(convolution.Window(config, config.width, name="lengthen")(windows)).reshape(-1, config.width)
        x = Dropout(config.dropout)(layer_norm(config, "lengthen_norm")(x), context.seeds)
        return [local, *repeated[:-1], encoder.Layer(shallow, 1, name="last")(x, context)[0].reshape(shape)]


def _groups(segments: Array, positions: Array, rate: int) -> tuple[Array, Array, Array]:
    """Returns each group's place in the row and its segment [rows, groups], and each character's group or -1.

    A segment has a group for each whole `rate` of characters. The first is its opening piece, and each of the others
    joins the characters before its place. A character reads the group that joins it, or else the last.
    """
    places = jnp.arange(segments.shape[1])
    counts = jnp.sum(segments[:, :, None] == segments[:, None, :], axis=2) // rate * (segments > 0)
    is_anchor = (positions % rate == 0) & (positions // rate < counts)
    latest = jnp.sum(is_anchor[:, None, :] & (places <= places[:, None]), axis=2) - 1

    numbers = jnp.arange(segments.shape[1] // rate + 1)
    is_at = is_anchor[:, None, :] & (latest[:, None, :] == numbers[:, None])
    read = jnp.where(counts > 0, latest + (positions // rate + 1 < counts), -1)
    return jnp.sum(is_at * places, axis=2), jnp.sum(is_at * segments[:, None, :], axis=2), read
