"""LSTM layers over packed rows. The state is reset at the start of each segment."""

import functools
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models.layers.dense import Dense
from glossax.models.layers.products import kernel_gradient, precision


class Lstm(nn.Module):
    width: int
    dtype: str = "float32"
    kernel_init: nn.initializers.Initializer = nn.initializers.glorot_uniform()

    @nn.compact
    def __call__(self, inputs: Array, carries: Array, direction: int = 1) -> Array:
        """Returns states [time, rows, width] for `inputs` [time, rows, ...]. The state resets where `carries` is 0.

        A `direction` of -1 reads from the end.
        """
        gates = Dense(4 * self.width, self.dtype, nn.initializers.glorot_uniform(), name="input")(inputs)
        kernel = self.param("kernel", self.kernel_init, (self.width, 4 * self.width))
        gates, carries = (own[::direction].astype(jnp.float32) for own in (gates, carries))
        return _recur(self.dtype, gates, kernel, carries[..., None])[::direction]


def both_ways(forward: Lstm, backward: Lstm, x: Array, segments: Array) -> Array:
    """Runs the LSTMs in opposite directions along the rows of `x` [rows, length, ...], and joins their states."""
    x, segments = x.swapaxes(0, 1), segments.T
    states = [lstm(x, segments == jnp.roll(segments, way, axis=0), way) for lstm, way in ((forward, 1), (backward, -1))]
    return jnp.concatenate(states, axis=-1).swapaxes(0, 1)


class BiLstm(nn.Module):
    """One bidirectional layer. Each direction gives half of `width`."""

    width: int
    dtype: str

    @nn.compact
    def __call__(self, x: Array, segments: Array) -> Array:
        start = nn.initializers.orthogonal()
        forward, backward = (Lstm(self.width // 2, self.dtype, start, name=name) for name in ("forward", "backward"))
        return both_ways(forward, backward, x, segments)


class _Saved(NamedTuple):
    """What the backward pass needs of each time step."""

    gates: Array  # after their activations
    earlier_cell: Array
    squashed_cell: Array


def _times(x: Array, kernel: Array, dtype: str) -> Array:
    return jnp.dot(x.astype(dtype), kernel, precision=precision(dtype), preferred_element_type=jnp.float32)


def _forward(
    dtype: str, gates: Array, kernel: Array, carries: Array
) -> tuple[Array, tuple[_Saved, Array, Array, Array]]:
    width, kernel = len(kernel), kernel.astype(dtype)
    # The gates are write, forget, read and update. A sigmoid is a scaled tanh, so one call activates all four.
    scale = np.repeat(np.array([0.5, 0.5, 0.5, 1], np.float32), width)
    forget_bias = np.repeat(np.array([0, 1, 0, 0], np.float32), width)

    def step(state: tuple[Array, Array], now: tuple[Array, Array]) -> tuple[tuple[Array, Array], tuple[Array, _Saved]]:
        from_input, carry = now
        hidden, earlier_cell = (part * carry for part in state)
        active = jnp.tanh((from_input + _times(hidden, kernel, dtype) + forget_bias) * scale) * scale + (1 - scale)
        write, forget, read, update = jnp.split(active, 4, axis=-1)
        cell = forget * earlier_cell + write * update
        squashed = jnp.tanh(cell)
        return (read * squashed, cell), (read * squashed, _Saved(active, earlier_cell, squashed))

    zeros = jnp.zeros((gates.shape[1], width))
    _, outputs = jax.lax.scan(step, (zeros, zeros), (gates, carries))
    states, saved = outputs
    return states, (saved, states, kernel, carries)


def _backward(dtype: str, kept: tuple[_Saved, Array, Array, Array], gradient: Array) -> tuple[Array, Array, None]:
    saved, states, kernel, carries = kept
    transposed = jax.lax.optimization_barrier(kernel.T)  # once, and not in each time step

    def step(later: tuple[Array, Array], now: tuple[Array, _Saved, Array]) -> tuple[tuple[Array, Array], Array]:
        from_output, (gates, earlier_cell, squashed), carry = now
        write, forget, read, update = jnp.split(gates, 4, axis=-1)
        by_hidden = later[0] + from_output
        by_cell = later[1] + by_hidden * read * (1 - squashed**2)
        parts = [
            by_cell * update * write * (1 - write),
            by_cell * earlier_cell * forget * (1 - forget),
            by_hidden * squashed * read * (1 - read),
            by_cell * write * (1 - update**2),
        ]
        by_gate = jnp.concatenate(parts, axis=-1)
        return (_times(by_gate, transposed, dtype) * carry, by_cell * forget * carry), by_gate

    zeros = jnp.zeros_like(states[0])
    _, by_gate = jax.lax.scan(step, (zeros, zeros), (gradient, saved, carries), reverse=True)
    previous = jnp.concatenate([zeros[None], states[:-1]]) * carries
    return by_gate, kernel_gradient(previous, by_gate, dtype), None


# JAX would accumulate the kernel's gradient at each time step. One large product after the loop is much faster.
@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _recur(dtype: str, gates: Array, kernel: Array, carries: Array) -> Array:
    return _forward(dtype, gates, kernel, carries)[0]


_recur.defvjp(_forward, _backward)
