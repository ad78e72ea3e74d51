"""Losses over a vocabulary, computed a block of positions at a time, so that only one block's logits are in memory."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from glossax.tasks.task import summed_cross_entropy
from glossax.text.packing import IGNORE

LOGITS_AT_ONCE = 2**26  # the most logits that one device holds at a time, which is 256 MB

Loss = Callable[[Any, Array, Array], Array]  # of parameters, states and targets


class Prediction(NamedTuple):
    """Some positions of a batch, at each of which a class is to be predicted."""

    logits: Callable[[Any, Array], Array]  # of the weights and states [count, width]; it closes over no array
    weights: Any
    states: Array  # [rows, slots, width]
    gold: Array  # [rows, slots]
    classes: int

    def loss(self) -> Array:
        def loss(weights: Any, states: Array, gold: Array) -> Array:
            return summed_cross_entropy(_logits(logits, weights, states), gold)

        logits, states, gold = self.logits, self._blocks(self.states, 0), self._blocks(self.gold, IGNORE)
        return loss(self.weights, states[0], gold[0]) if len(gold) == 1 else summed(loss, self.weights, states, gold)

    def each(self, function: Callable[[Array, Array], Any], values: Array) -> Any:
        """Returns `function` of the logits and of `values` [rows, slots], which gives arrays [rows, slots]."""
        rows, slots = self.gold.shape
        blocks = (self._blocks(self.states, 0), self._blocks(values, IGNORE))
        found = jax.lax.map(lambda own: function(_logits(self.logits, self.weights, own[0]), own[1]), blocks)
        return jax.tree.map(lambda leaf: leaf.swapaxes(0, 1).reshape(rows, -1)[:, :slots], found)

    def losses(self) -> tuple[Array, Array]:
        """Returns the loss at each position, and whether the likeliest class is right. It has no gradient."""

        def judged(logits: Array, gold: Array) -> tuple[Array, Array]:
            return jax.vmap(jax.vmap(summed_cross_entropy))(logits, gold), logits.argmax(-1) == gold

        return self.each(judged, self.gold)

    def totals(self) -> dict[str, Array]:
        losses, is_right = self.losses()
        return {"loss": losses.sum(), "correct": is_right.sum(), "count": (self.gold != IGNORE).sum()}

    def _blocks(self, values: Array, filler: int) -> Array:
        """Returns `values` [rows, slots, ...] as [blocks, rows, slots, ...]. Each block has some slots of every row."""
        rows, slots, *rest = values.shape
        logits_a_slot = rows * self.classes // max(jax.sharding.get_abstract_mesh().size, 1)
        count = min(-(-slots * logits_a_slot // LOGITS_AT_ONCE), slots)
        padded = jnp.pad(values, ((0, 0), (0, -slots % count), *[(0, 0)] * len(rest)), constant_values=filler)
        return padded.reshape(rows, count, -1, *rest).swapaxes(0, 1)


def _logits(logits: Callable[[Any, Array], Array], weights: Any, states: Array) -> Array:
    return logits(weights, states.reshape(-1, states.shape[-1])).reshape(*states.shape[:-1], -1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def summed(loss: Loss, params: Any, states: Array, targets: Array) -> Array:
    """Returns the sum of `loss` over the blocks, which are the first axis of `states` and `targets`."""
    return jax.lax.map(lambda block: loss(params, *block), (states, targets)).sum()


def _forward(loss: Loss, params: Any, states: Array, targets: Array) -> tuple[Array, tuple[Any, Array]]:
    """Returns the sum and its gradients. The sum is a scalar, so the backward pass need only scale them.

    No logits are computed twice.
    """

    def add(totals: Any, block: tuple[Array, Array]) -> tuple[Any, Array]:
        value, (by_params, by_states) = jax.value_and_grad(loss, (0, 1))(params, *block)
        return jax.tree.map(jnp.add, totals, (value, by_params)), by_states

    zeros = jax.tree.map(jnp.zeros_like, (jnp.zeros(()), params))
    (total, by_params), by_states = jax.lax.scan(add, zeros, (states, targets))
    return total, (by_params, by_states)


def _backward(loss: Loss, gradients: tuple[Any, Array], scale: Array) -> tuple[Any, Array, None]:
    by_params, by_states = jax.tree.map(lambda gradient: (scale * gradient).astype(gradient.dtype), gradients)
    return by_params, by_states, None


summed.defvjp(_forward, _backward)
