"""What holds for every backbone."""

import jax
import numpy as np
import pytest

from glossax.models import huggingface
from glossax.models.backbone import Backbone
from glossax.models.onnx import engine, layout, saving
from glossax.text import packing
from tests.backbones import PRESETS, random_model

TEXTS = ["The boat leaves at noon.", "A", "Row, and be quick!"]

states = jax.jit(Backbone.states, static_argnums=0)


@pytest.fixture(params=PRESETS)
def model(request, tokenizer):
    return random_model(request.param, tokenizer)


def segments_of(model):
    return [{"ids": model.tokenizer.bounded(pieces.ids)} for pieces in model.tokenizer.encode_text(TEXTS)]


def batch_of(*rows):
    return packing.stack_rows([packing.fill_row(row, 64) for row in rows], 4)


def test_packed_equals_unpacked_and_an_onnx_export_equals_both(model, tmp_path):
    segments = segments_of(model)
    batch = batch_of(segments, *([one] for one in segments))
    found = np.stack(states(model.config, model.params["encoder"], batch))
    assert found.shape == (3, 4, 64, model.config.width) and np.isfinite(found).all()
    alone = found[:, 1:][:, batch["segments"][1:] > 0]
    np.testing.assert_allclose(found[:, 0, batch["segments"][0] > 0], alone, atol=1e-4)

    saving.save({layout.ENCODER: saving.encoder_call(model.config, model.params)}, tmp_path, quantizes=False)
    exported = engine.for_segmenter(tmp_path).states(model.config, [[0], [1], [2]], batch)
    np.testing.assert_allclose(exported[1:][batch["segments"][1:] > 0], alone.swapaxes(0, 1), atol=1e-4)


def test_only_a_causal_model_ignores_later_pieces(model):
    (segment, other, _) = segments_of(model)
    changed = {"ids": np.concatenate([segment["ids"][:4], other["ids"][1:2], segment["ids"][5:]])}
    before, after = np.asarray(states(model.config, model.params["encoder"], batch_of([segment], [changed]))[-1])[:2]
    assert np.abs(before[4] - after[4]).max() > 1e-3
    assert np.array_equal(before[:4], after[:4]) == model.config.causal


def test_it_is_saved_and_loaded_unchanged(model, tmp_path):
    huggingface.save(model, tmp_path / "model")
    loaded = huggingface.load(tmp_path / "model")
    assert (loaded.config, loaded.heads, loaded.other_tensors) == (model.config, model.heads, {})
    assert loaded.tokenizer.contents == model.tokenizer.contents
    jax.tree.map(np.testing.assert_array_equal, loaded.params, model.params)


def test_a_new_t5_starts_by_attending_nearby_to_either_side(tokenizer):
    config = random_model("t5", tokenizer).config
    scores = config.init(jax.random.key(0))["relative"]["embedding"]
    left, right = np.split(np.asarray(scores), 2)
    assert (np.diff(left, axis=0) < 0).all() and (np.diff(right, axis=0) < 0).all()
    assert (left[1] > right[1]).tolist() == [True, False, True, False]


@pytest.mark.parametrize("family", ["lstm", "convolutional", "feedforward"])
def test_a_model_with_no_attention_stands_for_a_text_by_all_its_pieces(family, tokenizer):
    assert random_model(family, tokenizer).config.pooling == "mean"
