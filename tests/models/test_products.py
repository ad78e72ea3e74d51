import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from glossax.models.layers import products


@pytest.mark.parametrize(("function", "shape"), [(products.product, (24, 40)), (products.vocabulary_scores, (40, 24))])
def test_bfloat16_products_and_gradients_are_within_rounding_of_float32(function, shape):
    rng = np.random.default_rng(0)
    x, weights, direction = (rng.normal(size=size).astype(np.float32) for size in ((16, 24), shape, (16, 40)))

    def results(dtype):
        value, pull_back = jax.vjp(lambda x, weights: function(x, weights, dtype).astype(jnp.float32), x, weights)
        return value, *pull_back(direction)

    for low, full in zip(jax.jit(results, static_argnums=0)("bfloat16"), results("float32"), strict=True):
        assert 1e-4 < np.abs(low - full).max() < 0.1


def test_a_large_float32_product_has_the_derivatives_of_calculus(monkeypatch):
    monkeypatch.setattr(products, "_WORTH_TRANSPOSING", 0)
    rng = np.random.default_rng(0)
    x, kernel, direction = (rng.normal(size=size).astype(np.float32) for size in ((2, 8, 24), (24, 40), (2, 8, 40)))

    @jax.jit
    def derivatives():
        by_x, by_kernel = jax.vjp(lambda *both: products.product(*both, "float32"), x, kernel)[1](direction)
        forward = jax.jvp(lambda x: products.product(x, kernel, "float32"), (x,), (2 * x,))[1]
        return by_x, by_kernel, products.kernel_gradient(x, direction, "float32"), forward

    by_kernel = np.einsum("rli,rlo->io", x, direction)
    for found, right in zip(derivatives(), (direction @ kernel.T, by_kernel, by_kernel, 2 * x @ kernel), strict=True):
        np.testing.assert_allclose(found, right, atol=1e-4)


def test_bfloat16_gradients_on_eight_devices_equal_those_on_one():
    program = """
import jax, numpy as np
from glossax.models.layers import products
from glossax.devices import sharding
x, kernel = np.random.default_rng(0).normal(size=(2, 32, 32)).astype("f")
def loss(weights, x):
    hidden = products.product(x, weights["mlp_in"]["kernel"], "bfloat16")
    return (products.vocabulary_scores(hidden, weights["words"]["embedding"], "bfloat16") * x).sum()
weights, mesh = {"mlp_in": {"kernel": kernel}, "words": {"embedding": kernel.T}}, sharding.make_mesh(2, 2)
gradients = jax.jit(jax.grad(loss))
many = gradients(sharding.place(weights, mesh), jax.device_put(x, sharding.row_sharding(mesh)))
jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=0.2, rtol=0.01), many, gradients(weights, x))
print(mesh.size)
"""
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True) == "8\n"
