import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from glossax.devices import sharding
from glossax.models.layers import attention
from glossax.models.layers.attention import Sight

SIGHTS = [Sight(), Sight(reach=64), Sight(causal=True)]
SEGMENTS = np.array([[1] * 100 + [2] * 150 + [0] * 6, [1] * 256], np.int32)


def outputs_and_gradients(attend, dtype):
    *inputs, weights = np.random.default_rng(0).normal(size=(4, 2 * jax.device_count(), 256, 2, 64)).astype(np.float32)
    segments = np.tile(SEGMENTS, (jax.device_count(), 1))

    @jax.jit
    def both(*inputs):
        mixed, pull_back = jax.vjp(lambda *x: attend(*(y.astype(dtype) for y in x), segments).astype("f"), *inputs)
        return jnp.stack([mixed, *pull_back(weights)])

    with jax.set_mesh(sharding.make_mesh()):
        return np.asarray(both(*inputs))


def assert_matches_xla(kernel, sight, dtype, tolerance):
    expected = outputs_and_gradients(
        lambda *x: attention.xla(*x[:3], attention.visible(x[3], sight), lambda y: y), "float32"
    )
    np.testing.assert_allclose(
        outputs_and_gradients(functools.partial(kernel, sight=sight), dtype), expected, 0, tolerance
    )


@pytest.mark.parametrize("sight", SIGHTS)
def test_splash_matches_xla_when_interpreted(sight):
    assert_matches_xla(functools.partial(attention.splash, interpret=True), sight, "float32", 2e-4)


@pytest.mark.parametrize("sight", SIGHTS)
def test_what_cudnn_is_asked_for_matches_xla(sight, monkeypatch):
    attend = jax.nn.dot_product_attention
    monkeypatch.setattr(jax.nn, "dot_product_attention", lambda *x, mask, implementation: attend(*x, mask=mask))
    assert_matches_xla(attention.cudnn, sight, "float32", 2e-4 if jax.default_backend() == "cpu" else 0.1)


@pytest.mark.parametrize(("heads", "own_heads"), [(12, 3), (6, 6)])
def test_each_device_calls_cudnn_for_its_own_rows_even_if_the_heads_do_not_divide(heads, own_heads, monkeypatch):
    shapes = []

    def kernel(query, key, value, mask, implementation):
        shapes.append((query.shape, mask.shape))
        return value

    monkeypatch.setattr(jax.nn, "dot_product_attention", kernel)
    x, segments = np.zeros((4, 16, heads, 8), np.float32), np.ones((4, 16), np.int32)
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((2, 1, 4), ("data", "fsdp", "tensor"))):
        assert jax.eval_shape(functools.partial(attention.cudnn, sight=Sight()), x, x, x, segments).shape == x.shape
    assert shapes == [((2, 16, own_heads, 8), (2, 1, 16, 16))]


@pytest.mark.parametrize("sight", SIGHTS)
def test_the_kernel_of_this_accelerator_matches_xla(sight):
    if not (kernel := attention.fused_kernel(jax.devices()[0], "bfloat16", 256, 64)):
        pytest.skip("there is no accelerator with a fused kernel")
    assert_matches_xla(attention.splash if kernel == attention.SPLASH else attention.cudnn, sight, "bfloat16", 0.1)


@pytest.mark.parametrize(
    ("kind", "capability", "dtype", "length", "kernel"),
    [
        ("TPU v4", None, "bfloat16", 512, "splash"),
        ("TPU v4", None, "bfloat16", 200, None),
        ("NVIDIA H200", "9.0", "bfloat16", 200, "cuDNN"),
        ("NVIDIA H200", "9.0", "float32", 200, None),
        ("NVIDIA TITAN V", "7.0", "bfloat16", 512, None),
        ("A100-SXM4-40GB", "8.0", "bfloat16", 512, "cuDNN"),
        ("AMD Instinct MI250X", "gfx90a", "bfloat16", 512, None),
        ("cpu", None, "bfloat16", 512, None),
    ],
)
def test_the_kernel_is_chosen_by_platform(kind, capability, dtype, length, kernel):
    platform = "gpu" if capability else kind[:3].lower()
    device = types.SimpleNamespace(platform=platform, device_kind=kind, compute_capability=capability)
    assert attention.fused_kernel(device, dtype, length, 64) == kernel
