import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from glossax.models.encoder import hidden_states
from glossax.models.model import new_model
from glossax.tasks.pretraining import bitext
from glossax.text import packing

PAIRS = [("The boat leaves.", "Le bateau part."), ("No.", "Non."), ("A cold day", "Un jour froid")]


def test_the_alignment_loss_is_infonce_over_the_whole_step(tokenizer):
    model = new_model("tiny", tokenizer, 64, jax.random.key(0))
    encode = jax.jit(lambda batch: hidden_states(model.config, model.params["encoder"], batch)[-1])

    def vector(text):
        ids = packing.bounded(tokenizer.encode_text([text])[0].ids, tokenizer.cls_id, tokenizer.sep_id)
        mean = encode(packing.stack_rows([packing.fill_row([{"ids": ids}], 64)], 1))[0, 1 : len(ids) - 1].mean(0)
        return mean / np.linalg.norm(mean)

    sources, targets = (np.array(list(map(vector, side))) for side in zip(*PAIRS, strict=True))
    expected = -sum(np.trace(log_softmax(20 * sources @ targets.T, axis=axis)) for axis in (0, 1)) / 2

    loss, segments = bitext.Alignment(), bitext.alignment_segments(bitext.encode(PAIRS, tokenizer, 64), tokenizer)
    rows = [loss.finish_row(packing.fill_row(part, 64), None, None) for part in (segments[:2], segments[2:])]
    batch = packing.stack_rows(rows, 3)
    value, gradients = jax.jit(jax.value_and_grad(lambda p: loss.losses(model.config, p, batch)["gold_pairs"]))(
        model.params
    )
    assert float(value) == pytest.approx(expected, rel=1e-3)
    assert np.sum(batch["gold_pairs"] != packing.IGNORE) == 3
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))


def test_a_pair_is_one_text_of_which_no_piece_is_lost(tokenizer):
    pair = ("The boat leaves at noon. " * 6, "Le bateau part.")
    segments = bitext.translation_segments(bitext.encode([pair], tokenizer, 24), tokenizer)
    assert max(map(packing.length_of, segments)) <= 24
    assert {int(id_) for segment in segments for id_ in segment["ids"][segment["word_starts"] >= 0]} == {
        int(id_) for pieces in tokenizer.encode_text(pair) for id_ in pieces.ids
    }
    for segment in segments:
        assert segment["ids"][segment["word_starts"] < 0].tolist() == [tokenizer.cls_id] + [tokenizer.sep_id] * 3
