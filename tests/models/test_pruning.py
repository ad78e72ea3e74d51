import jax
import numpy as np
import pytest

from glossax.models import huggingface
from glossax.models.editing import pruning
from glossax.models.model import new_model

BATCH = {
    "ids": np.arange(5, 17).reshape(2, 6),
    "segments": np.ones((2, 6), int),
    "positions": np.tile(np.arange(6), (2, 1)),
}

last_states = jax.jit(lambda config, params: config.states(params, BATCH)[-1], static_argnums=0)


@pytest.mark.parametrize("architecture", ["camembert", "modernbert"])
def test_a_cut_model_equals_the_gated_one_and_is_stored_at_full_width(architecture, tokenizer, tmp_path):
    rng = np.random.default_rng(0)
    model = new_model("tiny", tokenizer, 16, jax.random.key(0), architecture)
    model.params["encoder"] = jax.tree.map(
        lambda x: x + rng.normal(0, 0.05, x.shape).astype(x.dtype), model.params["encoder"]
    )
    importance = pruning.Units(*(rng.random(gates.shape) for gates in pruning.open_gates(model.config)))
    gates = pruning.Units(*(own > np.median(own, axis=1, keepdims=True) for own in importance))
    expected = last_states(model.config, pruning.gated(model.config, model.params["encoder"], gates))

    cut = pruning.pruned(model, importance, 0.5)
    assert (cut.config.heads, cut.config.head_size, 2 * cut.config.mlp_width) == (2, 32, model.config.mlp_width)
    np.testing.assert_allclose(last_states(cut.config, cut.params["encoder"]), expected, atol=1e-4)

    huggingface.save(cut, tmp_path / "cut")
    loaded = huggingface.load(tmp_path / "cut")
    assert (loaded.config.heads, loaded.config.head_size) == (2, 32)
    jax.tree.map(np.testing.assert_array_equal, loaded.params, cut.params)
    (tmp_path / "cut/glossax.json").unlink()  # as transformers sees it
    whole = huggingface.load(tmp_path / "cut")
    assert whole.config.heads == 4
    np.testing.assert_allclose(last_states(whole.config, whole.params["encoder"]), expected, atol=1e-4)
