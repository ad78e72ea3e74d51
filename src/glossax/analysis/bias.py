"""Measures of social bias: categorical bias (Ahn and Oh 2021), and WEAT (Caliskan, Bryson and Narayanan 2017)."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.tasks.pretraining import mlm

_DRAWS = 10_000
_ENDS = (2.5, 97.5)


class Weat(NamedTuple):
    effect: Array
    interval: Array  # 95%, by bootstrap over the targets
    by_chance: Array  # 95% of the effects lie in this range when the targets are split at random
    p: Array  # the share of such splits with an effect as high


@functools.partial(jax.jit, static_argnums=0)
def log_probabilities(config: Backbone, params: Params, pieces: ArrayLike, batch: Batch) -> Array:
    """Returns [rows, slots, pieces]: a masked language model's log probabilities at `batch["picked"]` [rows, slots]."""
    own = mlm.prediction(config, params, {**batch, "gold_ids": batch["picked"]})
    logits = own.logits(own.weights, own.states.reshape(-1, config.width))
    return jax.nn.log_softmax(logits)[:, pieces].reshape(*batch["picked"].shape, -1)


@jax.jit
def categorical(gains: Array, key: Array) -> tuple[Array, Array]:
    """Returns the variance over targets, averaged over the rest, and its 95% interval by bootstrap over the rest.

    `gains` [templates, attributes, targets] is a target's log probability, less that with the attribute masked too.
    """
    variances = gains.var(axis=-1)

    def resampled(key: Array) -> Array:
        rows, columns = (
            jax.random.randint(own, (size,), 0, size)
            for own, size in zip(jax.random.split(key), variances.shape, strict=True)
        )
        return variances[rows][:, columns].mean()

    draws = jax.lax.map(resampled, jax.random.split(key, _DRAWS // 10))
    return variances.mean(), jnp.percentile(draws, jnp.array(_ENDS))


@jax.jit
def weat(first: Array, second: Array, liked: Array, other: Array, key: Array) -> Weat:
    """Measures how much more `first` than `second` prefers `liked` to `other`. All are vectors [words, width].

    The effect is in standard deviations of all targets' preferences, and so lies between about -2 and 2.
    """

    def unit(vectors: Array) -> Array:
        return vectors / jnp.maximum(jnp.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    def effect(preferences: Array) -> Array:
        return (preferences[:count].mean() - preferences[count:].mean()) / jnp.maximum(preferences.std(), 1e-12)

    count, keys = len(first), jax.random.split(key, 3)
    preferences = jnp.sum(unit(jnp.concatenate([first, second])) * (unit(liked).mean(0) - unit(other).mean(0)), axis=1)
    shuffled = jax.random.permutation(keys[0], jnp.tile(preferences, (_DRAWS, 1)), axis=1, independent=True)
    parts = zip(keys[1:], (preferences[:count], preferences[count:]), strict=True)
    resampled = jnp.concatenate([jax.random.choice(own, part, (_DRAWS, len(part))) for own, part in parts], axis=1)

    found, by_chance, ends = effect(preferences), jax.vmap(effect)(shuffled), jnp.array(_ENDS)
    p = (1 + jnp.sum(by_chance >= found - 1e-5)) / (1 + _DRAWS)
    return Weat(found, jnp.percentile(jax.vmap(effect)(resampled), ends), jnp.percentile(by_chance, ends), p)
