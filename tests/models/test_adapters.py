import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict, unflatten_dict

from glossax.models.backbone import Backbone
from glossax.models.editing import adapters, surgery
from glossax.models.model import new_model
from glossax.text import packing
from glossax.text.subwords import resizing
from glossax.train.trainable import TrainableWeights

TEXT = "The boat leaves the harbour at noon."


@pytest.fixture(scope="module", params=["camembert", "modernbert"])
def model(request, tokenizer):
    return new_model("tiny", tokenizer, 32, jax.random.key(0), request.param)


def states(model, params=None):
    batch = packing.stack_rows([packing.fill_row([{"ids": model.tokenizer.encode_text([TEXT])[0].ids}], 32)], 1)
    encoder = (params or model.params)["encoder"]
    return np.array(jax.jit(Backbone.states, static_argnums=0)(model.config, encoder, batch))[:, batch["segments"] > 0]


def test_new_adapters_leave_the_outputs_unchanged(model):
    adapted = model
    for name in (adapters.TASK, adapters.LANGUAGE):
        adapted = adapters.add(adapted, name, 8, jax.random.key(1))
    assert [name for name, _ in adapted.config.adapters] == [adapters.LANGUAGE, adapters.TASK]
    np.testing.assert_allclose(states(adapted), states(model), atol=1e-6)


def test_lora_starts_at_zero_and_merged_equals_unmerged(model):
    paths = frozenset(flatten_dict(model.params, sep="/"))
    trained = TrainableWeights(
        frozen=paths, lora_rank=2, lora_kernels=frozenset(p for p in paths if p.endswith("kernel"))
    )
    factors, rest = trained.split(model.params)
    jax.tree.map(np.testing.assert_array_equal, trained.join(factors, rest), model.params)

    rng = np.random.default_rng(0)
    factors = jax.tree.map(lambda x: rng.normal(0, 0.1, x.shape).astype("f"), factors)
    unmerged = states(model, unflatten_dict(rest | flatten_dict(factors, sep="/"), sep="/"))
    np.testing.assert_allclose(states(model, trained.join(factors, rest)), unmerged, atol=2e-5)
    assert np.abs(unmerged - states(model)).max() > 0.1


def test_a_trimmed_model_has_the_same_states_on_its_text(model):
    trimmed = surgery.with_vocabulary(model, resizing.trim(model.tokenizer, model.tokenizer.units(TEXT)), 0)
    assert trimmed.config.vocab_size < 150
    np.testing.assert_array_equal(states(trimmed), states(model))


def test_new_pieces_start_at_the_mean_of_their_old_ones_or_like_any_other(model):
    letters = [chr(0x1200 + index) for index in range(70)]
    resized = resizing.extend(model.tokenizer, resizing.count_units(["xamxam"] * 5 + letters, model.tokenizer), 10)
    old, new = (
        one.params["encoder"]["embeddings"]["words"]["embedding"]
        for one in (model, surgery.with_vocabulary(model, resized, 0))
    )
    np.testing.assert_array_equal(new[: len(old)], old)
    names = resized.tokenizer.names()
    np.testing.assert_allclose(
        new[names.index("▁xamxam")], old[model.tokenizer.encode_words([["xamxam"]])[0].ids].mean(0)
    )
    assert new[list(map(names.index, letters))].std(axis=0).mean() == pytest.approx(old.std(), rel=0.05)


def test_dropping_the_last_layer_leaves_the_states_before_it(tokenizer):
    model = new_model("tiny", tokenizer, 32, jax.random.key(0))
    np.testing.assert_allclose(states(surgery.without_layers(model, [2])), states(model)[:2], atol=1e-6)
