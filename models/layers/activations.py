"""Activation functions, by the names that transformers gives them."""

from collections.abc import Callable

from etils import epy

from glossax.models.arrays import Array

with epy.lazy_imports():
    import jax


def exact_gelu(x: Array) -> Array:
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "gelu": lambda x: jax.jit(exact_gelu)(x),  # a call by that name, which an ONNX export makes one node of
    "gelu_new": lambda x: jax.nn.gelu(x, approximate=True),
    "gelu_pytorch_tanh": lambda x: jax.nn.gelu(x, approximate=True),
    "relu": lambda x: jax.nn.relu(x),
    "silu": lambda x: jax.nn.silu(x),
    "tanh": lambda x: jax.numpy.tanh(x),
}
