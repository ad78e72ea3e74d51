import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from glossax.models.config import EncoderConfig
from glossax.models.encoder import Encoder
from glossax.models.layers.dropout import Dropout
from glossax.text import packing

CONFIG = EncoderConfig(
    vocab_size=50,
    width=16,
    layers=2,
    heads=2,
    mlp_width=32,
    position_count=20,
    position_offset=2,
    type_count=1,
    init_scale=0.3,
)
SEGMENTS = [{"ids": np.random.default_rng(n).integers(0, 50, n)} for n in (5, 3, 6)]
BATCH = packing.stack_rows([packing.fill_row(SEGMENTS, 16)], 2)


@pytest.fixture(scope="module")
def params():
    return CONFIG.init(jax.random.key(0))


def last_state(params, batch, config=CONFIG):
    return jax.jit(Encoder(config).apply)({"params": params}, batch)[-1]


def test_packed_equals_unpacked(params):
    alone = [last_state(params, packing.stack_rows([packing.fill_row([s], len(s["ids"]))], 1))[0] for s in SEGMENTS]
    packed = last_state(params, BATCH)
    np.testing.assert_allclose(packed[0, :14], np.concatenate(alone), atol=1e-5)
    assert np.isfinite(packed).all()


def test_rematerialisation_leaves_gradients_alone_with_dropout_on(params):
    batch = BATCH | {"seeds": np.array([1, 2], np.uint32)}

    def gradients(config):
        config = dataclasses.replace(config, layers=1)
        return jax.jit(jax.grad(lambda p: jnp.sum(last_state(p, batch, config) ** 3)))(params)

    pairs = zip(
        *(jax.tree.leaves(gradients(dataclasses.replace(CONFIG, remat=on))) for on in (False, True)), strict=True
    )
    for plain, rematerialised in pairs:
        np.testing.assert_allclose(plain, rematerialised, atol=1e-3, rtol=1e-4)


def test_bfloat16_is_close_to_float32_but_not_equal(params):
    low = last_state(params, BATCH, dataclasses.replace(CONFIG, dtype="bfloat16"))
    assert low.dtype == jnp.float32
    assert 1e-4 < np.abs(low - last_state(params, BATCH)).max() < 0.2


def test_dropout_has_its_rate_and_no_pattern():
    dropped = np.asarray(Dropout(0.25).apply({}, jnp.ones((64, 64, 64)), jnp.arange(64, dtype=jnp.uint32)))
    np.testing.assert_allclose(np.unique(dropped), [0, 4 / 3], rtol=1e-6)
    mask = dropped == 0
    assert mask.mean() == pytest.approx(0.25, abs=0.004)
    for axis in range(3):
        for shift in (1, 2, 16):
            assert (mask & np.roll(mask, shift, axis)).mean() == pytest.approx(0.25**2, abs=0.003)


def test_dropout_follows_a_rows_seed_and_differs_by_place(params):
    def masks(seeds):
        batch = jax.tree.map(lambda x: x[[0] * len(seeds)], BATCH) | {"seeds": np.array(seeds, np.uint32)}
        _, captured = Encoder(CONFIG).apply(
            {"params": params}, batch, capture_intermediates=lambda module, _: isinstance(module, Dropout)
        )
        return [np.reshape(x == 0, (len(seeds), -1)) for x in jax.tree.leaves(captured) if x.ndim == 2]

    together, swapped = masks([7, 8]), masks([8, 7])
    assert all((a == b[::-1]).all() for a, b in zip(together, swapped, strict=True))
    assert len({row.tobytes() for mask in together for row in mask}) == 2 * 5
