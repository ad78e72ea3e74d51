"""A BiLSTM over word, character and frozen contextual embeddings, after UDPipe Future (thesis 5.3.2)."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from glossax.models.encoder import Batch, Dense
from glossax.models.layers.dropout import Dropout
from glossax.models.layers.products import product

WIDTH = 512  # the width of the output, half of it from each direction
LETTERS = 10  # how many letters are read from each end of a word

_LAYERS = 2
_WORD_WIDTH, _LETTER_WIDTH, _SPELLING_WIDTH = 128, 32, 96
_DTYPE = "float32"


class Lstm(nn.Module):
    width: int

    @nn.compact
    def __call__(self, inputs: Array, carries: Array) -> Array:
        """Returns states [time, rows, width] for `inputs` [time, rows, ...]. The state resets where `carries` is 0."""
        gates = Dense(4 * self.width, _DTYPE, nn.initializers.glorot_uniform(), name="input")(inputs)
        kernel = self.param("kernel", nn.initializers.glorot_uniform(), (self.width, 4 * self.width))
        return _recur(gates, kernel, carries.astype(jnp.float32)[..., None])


class BiLstm(nn.Module):
    word_count: int
    letter_count: int
    dropout: float

    @nn.compact
    def __call__(self, batch: Batch) -> Array:
        """Returns states [rows, length, WIDTH] for a batch that has one word at each position.

        The batch has `words` [rows, length], `letters` [rows, length, 2, LETTERS], and optionally `vectors` [rows,
        length, ...].
        """
        segments, seeds = batch["segments"], batch.get("seeds")
        parts = [nn.Embed(self.word_count, _WORD_WIDTH, name="known")(batch["words"])]

        letter_table = nn.Embed(
            self.letter_count, _LETTER_WIDTH, embedding_init=nn.initializers.normal(1), name="letters"
        )
        for side, name in enumerate(("ending", "beginning")):
            letters = batch["letters"][:, :, side].reshape(-1, LETTERS).T
            # Padding comes first, so the state is reset until the first real letter has been read.
            carries = jnp.roll(letters, 1, axis=0) > 0
            spelled = Lstm(_SPELLING_WIDTH, name=name)(letter_table(letters), carries)[-1]
            parts.append(spelled.reshape(*segments.shape, -1))
        if "vectors" in batch:
            parts.append(batch["vectors"])

        x = Dropout(self.dropout)(jnp.concatenate(parts, axis=-1), seeds)
        for layer in range(_LAYERS):
            forward = _along(Lstm(WIDTH // 2, name=f"forward_{layer + 1}"), x, segments)
            backward = _along(Lstm(WIDTH // 2, name=f"backward_{layer + 1}"), x[:, ::-1], segments[:, ::-1])[:, ::-1]
            update = jnp.concatenate([forward, backward], axis=-1)
            x = Dropout(self.dropout)(update, seeds) if layer == 0 else x + update
        return x


def _along(lstm: Lstm, x: Array, segments: Array) -> Array:
    """Runs the LSTM along the rows of `x` [rows, length, ...], resetting its state at the start of each segment."""
    return lstm(x.swapaxes(0, 1), (segments == jnp.roll(segments, 1, axis=1)).T).swapaxes(0, 1)


def _scan(gates: Array, kernel: Array, carries: Array) -> Array:
    def step(state: tuple[Array, Array], now: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        input_gates, carry = now
        hidden, cell = (part * carry for part in state)
        write, forget, read, update = jnp.split(input_gates + product(hidden, kernel, _DTYPE), 4, axis=-1)
        cell = nn.sigmoid(forget + 1) * cell + nn.sigmoid(write) * jnp.tanh(update)
        hidden = nn.sigmoid(read) * jnp.tanh(cell)
        return (hidden, cell), hidden

    zeros = jnp.zeros((gates.shape[1], len(kernel)))
    return jax.lax.scan(step, (zeros, zeros), (gates, carries))[1]


# JAX would accumulate the kernel's gradient at each time step. One large product after the loop is much faster.
@jax.custom_vjp
def _recur(gates: Array, kernel: Array, carries: Array) -> Array:
    return _scan(gates, kernel, carries)


def _forward(gates: Array, kernel: Array, carries: Array) -> tuple[Array, Any]:
    states, pull_back = jax.vjp(lambda gates: _scan(gates, kernel, carries), gates)
    return states, (pull_back, states, carries)


def _backward(saved: Any, gradient: Array) -> tuple[Array, Array, None]:
    pull_back, states, carries = saved
    (by_gate,) = pull_back(gradient)
    previous = jnp.concatenate([jnp.zeros_like(states[:1]), states[:-1]]) * carries
    flat = previous.reshape(-1, previous.shape[-1]).T, by_gate.reshape(-1, by_gate.shape[-1])
    return by_gate, product(*flat, _DTYPE), None


_recur.defvjp(_forward, _backward)
