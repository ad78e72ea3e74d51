"""Computes a summed loss and its gradient a block at a time, so that only one block's logits are in memory."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

Loss = Callable[[Any, Array, Array], Array]  # of parameters, states and targets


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
