import jax
import numpy as np
import pytest
from scipy.special import log_softmax

from glossax.devices import sharding
from glossax.models.jax_engine import make_runner
from glossax.models.model import new_model
from glossax.tasks.pretraining import bitext, word_alignment
from glossax.text import packing

PAIRS = [("The boat leaves.", "Le bateau part."), ("No.", "Non."), ("A cold day", "Un jour froid")]


def test_the_alignment_loss_is_infonce_over_the_whole_step(tokenizer):
    model = new_model("tiny", tokenizer, 64, jax.random.key(0))
    encode = jax.jit(lambda batch: model.config.states(model.params["encoder"], batch)[-1])

    def vector(text):
        ids = tokenizer.bounded(tokenizer.encode_text([text])[0].ids)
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


def test_the_word_loss_is_the_distance_of_linked_words_and_of_the_source_from_its_start(tokenizer):
    start, later = (
        make_runner(new_model("tiny", tokenizer, 64, jax.random.key(seed)), sharding.make_mesh(), "float32")
        for seed in (0, 1)
    )
    pairs, links = [(a.split(), b.split()) for a, b in PAIRS], [{(0, 0), (1, 1)}, set(), {(1, 2), (2, 1)}]
    sources, targets = (later.word_vectors(side) for side in zip(*pairs, strict=True))
    anchors = start.word_vectors([source for source, _ in pairs])
    expected = {
        "gold_links": sum(np.mean((sources[n][1 + i] - targets[n][1 + j]) ** 2) for n in (0, 2) for i, j in links[n]),
        "gold_anchors": sum(np.mean((sources[n] - anchors[n])[1:] ** 2, -1).sum() for n in (0, 2)),
    }
    loss = word_alignment.WordAlignment()
    row = loss.finish_row(packing.fill_row(word_alignment.segments(pairs, links, start, 64), 64), None, None)
    found = jax.jit(lambda p: loss.losses(later.model.config, p, packing.stack_rows([row], 1)))(later.model.params)
    assert {name: float(value) for name, value in found.items()} == pytest.approx(expected, rel=1e-3)


def test_a_pair_is_one_text_of_which_no_piece_is_lost(tokenizer):
    pair = ("The boat leaves at noon. " * 6, "Le bateau part.")
    segments = bitext.translation_segments(bitext.encode([pair], tokenizer, 24), tokenizer)
    assert max(map(packing.length_of, segments)) <= 24
    assert {int(id_) for segment in segments for id_ in segment["ids"][segment["word_starts"] >= 0]} == {
        int(id_) for pieces in tokenizer.encode_text(pair) for id_ in pieces.ids
    }
    for segment in segments:
        assert segment["ids"][segment["word_starts"] < 0].tolist() == [tokenizer.cls_id] + [tokenizer.sep_id] * 3
