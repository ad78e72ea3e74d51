import dataclasses
import math
import types

import jax
import numpy as np
import pytest

from glossax.models.inference import Runner
from glossax.models.jax_engine import JaxEngine
from glossax.models.model import new_model
from glossax.tasks.pretraining import blockwise_loss
from glossax.tasks.pretraining.mlm import MaskedLanguageModel
from glossax.text import packing
from glossax.text.corpus import documents
from glossax.text.corpus.tokenizing import Text, Tokenizing
from glossax.text.subwords import vocabulary
from tests.samples import SAMPLE, awkward


def rows_of(path, tokenizer, length=128):
    return list(Tokenizing(Text(paths=[path]), tokenizer, length).load())


def masked(task, rows, repeats):
    rng = np.random.default_rng(0)
    for row in rows * repeats:
        finished = task.finish_row(row, rng)
        yield row, finished, finished["picked"][finished["gold_ids"] != packing.IGNORE]


@pytest.mark.parametrize("whole_word", [True, False])
def test_fifteen_percent_are_picked_and_treated_80_10_10(tokenizer, whole_word):
    task = MaskedLanguageModel(tokenizer=tokenizer, whole_word=whole_word)
    pieces, before, after, split_words = 0, [], [], 0
    for row, finished, picked in masked(task, rows_of(SAMPLE / "raw.txt", tokenizer), 10):
        text = (row["segments"] > 0) & ~np.isin(row["ids"], [tokenizer.cls_id, tokenizer.sep_id])
        assert text[picked].all()
        assert (finished["gold_ids"][: len(picked)] == row["ids"][picked]).all()
        assert (np.delete(finished["ids"], picked) == np.delete(row["ids"], picked)).all()
        words = np.cumsum(row["word_starts"] != 0)
        split_words += (text & np.isin(words, words[picked])).sum() > len(picked)
        pieces += text.sum()
        before += row["ids"][picked].tolist()
        after += finished["ids"][picked].tolist()

    before, after = np.array(before), np.array(after)
    assert len(before) / pieces == pytest.approx(0.15, abs=0.005)
    assert np.mean(after == tokenizer.mask_id) == pytest.approx(0.8, abs=0.015)
    assert np.mean(after == before) == pytest.approx(0.1, abs=0.012)
    assert not np.isin(after, [tokenizer.cls_id, tokenizer.sep_id, tokenizer.pad_id]).any()
    assert (split_words == 0) == whole_word


def test_words_are_what_lies_between_spaces(tokenizer):
    words = ["Thebaker,", "unharboured.", "a"]
    (by_word,), (running,) = tokenizer.encode_words([words]), tokenizer.encode_text(["  ".join(words)])
    assert running.ids.tolist() == by_word.ids.tolist()
    assert running.word_starts.tolist() == by_word.word_starts.tolist()


@pytest.mark.parametrize("line", [0, 1, "latin"])
def test_text_without_spaces_is_masked_by_piece(line, tmp_path):
    lines = [text for _, text in documents.read_paragraphs([awkward("15")])]
    options = vocabulary.VocabularyOptions(size=150, algorithm="bpe", coverage=1.0, sample_lines=100)
    tokenizer = vocabulary.train_tokenizer(lines, options, 0)
    (path := tmp_path / "a.txt").write_text("oneline" * 200 if line == "latin" else lines[line])
    for row, _, picked in masked(MaskedLanguageModel(tokenizer=tokenizer), rows_of(path, tokenizer), 3):
        assert abs(len(picked) - 0.15 * (row["segments"] > 0).sum()) < 2


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_loss_in_blocks_equals_the_loss_at_once_and_holds_fewer_logits(tokenizer, dtype, monkeypatch):
    task, model = MaskedLanguageModel(tokenizer=tokenizer), new_model("tiny", tokenizer, 128, jax.random.key(0))
    config = dataclasses.replace(model.config, dtype=dtype)
    params = model.params | {"head": task.init_head(config, jax.random.key(1))}
    batch = packing.stack_rows([row for _, row, _ in masked(task, rows_of(SAMPLE / "raw.txt", tokenizer)[:3], 1)], 3)

    def outcome():
        traced = jax.jit(jax.value_and_grad(lambda params: task.losses(config, params, batch)["gold_ids"] / 50))
        return traced(params), f"[3,24,{tokenizer.size}]" in str(traced.trace(params).jaxpr)

    whole, holds_all = outcome()
    monkeypatch.setattr(blockwise_loss, "LOGITS_AT_ONCE", 3 * 5 * tokenizer.size)
    in_blocks, still_holds_all = outcome()
    assert (holds_all, still_holds_all) == (True, False)
    tolerance = 1e-5 if dtype == "float32" else 2e-3
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=tolerance), whole, in_blocks)


def test_unigram_loss_of_a_worked_example(tokenizer):
    expected = -(math.log(4 / 7) + math.log(2 / 7)) / 2
    task = MaskedLanguageModel(tokenizer=tokenizer, piece_counts=np.array([3, 1, 0]))
    assert task.unigram_loss(types.SimpleNamespace(counts=np.array([1, 1, 0]))) == pytest.approx(expected)


def test_held_out_scores_do_not_depend_on_how_training_masks(tokenizer):
    usual, model = MaskedLanguageModel(tokenizer=tokenizer), new_model("tiny", tokenizer, 128, jax.random.key(0))
    model = dataclasses.replace(model, params=model.params | {"head": usual.init_head(model.config, jax.random.key(1))})
    text = Tokenizing(Text(paths=[SAMPLE / "raw.txt"]), tokenizer, 128).load()
    other = MaskedLanguageModel(tokenizer=tokenizer, rate=0.4, whole_word=False)
    runner = Runner(model, JaxEngine(model.params, jax.sharding.SingleDeviceSharding(jax.devices()[0])))
    assert other.evaluate(runner, text) == usual.evaluate(runner, text)
