"""What each objective of pretraining makes of a row."""

import jax
import numpy as np
import pytest

from glossax.tasks.pretraining import electra, masking
from glossax.tasks.pretraining.registry import OBJECTIVES
from glossax.text import packing
from glossax.text.corpus.tokenizing import Text, Tokenizing
from glossax.text.packing import IGNORE
from glossax.text.subwords.vocabulary import VocabularyOptions
from tests.backbones import drawn, random_model
from tests.samples import SAMPLE

FAMILY_OF = {"mlm": "deberta-v2", "next_sentence": "bert", "electra": "electra", "causal": "bloom", "spans": "t5"}
FAMILY_OF |= {"canine": "canine", "pixel": "vit_mae", "elmo": "elmo", "context2vec": "elmo"}

LINES = (SAMPLE / "raw.txt").read_text().splitlines()


def fitted(name, tokenizer, **fields):
    model = random_model(FAMILY_OF[name], tokenizer)
    options = VocabularyOptions(size=200, algorithm="bpe", coverage=1.0, sample_lines=1000)
    return model, OBJECTIVES[name](tokenizer=model.tokenizer, **fields).fit(LINES, options, 0)


def with_head(model, task):
    return model.params | {"head": drawn(jax.eval_shape(lambda: task.init_head(model.config, jax.random.key(0))))}


def corpus(task, length=128):
    return Tokenizing(Text(paths=[SAMPLE / "raw.txt"]), task.tokenizer, length).load()


def row_of(task, texts, length=64):
    segments = []
    for pieces in task.tokenizer.encode_text(texts):
        starts = np.isin(np.arange(len(pieces.ids)), pieces.word_starts)
        segments.append({"ids": task.tokenizer.bounded(pieces.ids), "word_starts": packing.bounded(starts, -1, -1)})
    return packing.fill_row(segments, length)


def test_every_objective_is_tried_here():
    assert set(FAMILY_OF) == set(OBJECTIVES)


@pytest.mark.parametrize("name", FAMILY_OF)
def test_the_loss_of_a_packed_row_is_that_of_its_segments_alone(name, tokenizer):
    model, task = fitted(name, tokenizer, **({"rate": 0.4} if issubclass(OBJECTIVES[name], masking.Masking) else {}))
    row = task.finish_row(
        row_of(task, ["The boat leaves. We row at noon.", "Be quick. It is cold."]), np.random.default_rng(1)
    )

    def alone(number):
        """The other segment becomes padding, and loses its targets."""
        owners = {"gold_follows": row["segments"][row.get("openings", 0)], "gold_replaced": row["segments"]}
        usual = row["segments"][row["picked"]] if "picked" in row else row.get("target_segments", row["segments"])
        gold = {
            key: np.where(np.resize(owners.get(key, usual), len(own)) == number, own, IGNORE)
            for key, own in row.items()
            if packing.is_target(key)
        }
        is_own, ids = row["segments"] == number, row["ids"].copy()
        ids[~is_own] = 0
        return row | gold | {"ids": ids, "segments": row["segments"] * is_own}

    losses = jax.jit(lambda params, batch: task.losses(model.config, params, batch))
    params = with_head(model, task)
    packed, first, second = (losses(params, packing.stack_rows([own], 1)) for own in (row, alone(1), alone(2)))
    for key, loss in packed.items():
        assert min(first[key], second[key]) > 0
        assert float(loss) == pytest.approx(float(first[key] + second[key]), rel=1e-5)


@pytest.mark.parametrize(("name", "unchanged"), [("elmo", [[0, 1, 2], [2, 3, 4]]), ("context2vec", [[2]])])
def test_a_recurrent_model_never_sees_the_word_that_it_predicts(name, unchanged, tokenizer):
    model, task = fitted(name, tokenizer)
    rows = [task.finish_row(row_of(task, [f"The old {word} leaves now"], 8), None) for word in ("boat", "man")]
    states = jax.jit(lambda params: task.prediction(model.config, params, packing.stack_rows(rows, 2)).states)(
        with_head(model, task)
    )
    is_same = np.all(states[0] == states[1], axis=-1).reshape(-1, 8)[:, 1:6]
    assert [np.flatnonzero(side).tolist() for side in is_same] == unchanged


def test_a_causal_target_is_the_next_piece_of_the_same_segment(tokenizer):
    _, task = fitted("causal", tokenizer)
    row = packing.fill_row([{"ids": np.array([0, 7, 8, 2])}, {"ids": np.array([0, 9, 2])}], 9)
    assert task.finish_row(row, None)["gold_ids"].tolist() == [7, 8, 2, IGNORE, 9, 2, IGNORE, IGNORE, IGNORE]


def test_bits_per_byte_divide_by_the_bytes_of_the_text(tokenizer):
    _, task = fitted("causal", tokenizer)
    size = sum(len(f" {line}".encode()) for line in LINES if line)  # a space marks the start of each word
    assert task.scores({"loss": size * np.log(2), "count": 1}, corpus(task))["bits_per_byte"] == pytest.approx(1)


def test_corrupted_spans_give_the_text_back_and_have_t5s_sizes(tokenizer):
    _, task = fitted("spans", tokenizer)
    sentinels, rng, spans, total = task.tokenizer.sentinel_ids, np.random.default_rng(0), [], 0
    for row in list(corpus(task)) * 5:
        finished = task.finish_row(row, rng)
        texts = [row["ids"][row["segments"] == n][1:].tolist() for n in range(1, row["segments"].max() + 1)]
        total += sum(len(text) - 1 for text in texts)
        for number in range(1, finished["segments"].max() + 1):
            target = finished["gold_ids"][finished["target_segments"] == number]
            assert finished["target_ids"][finished["target_segments"] == number].tolist() == [
                task.tokenizer.pad_id,
                *target[:-1],
            ]
            hidden = {
                span[0]: span[1:].tolist()
                for span in np.split(target[:-1], np.flatnonzero(np.isin(target, sentinels))[1:])
            }
            assert list(hidden) == sentinels[: len(hidden)]
            assert [
                one for id_ in finished["ids"][finished["segments"] == number] for one in hidden.get(id_, [id_])
            ] in texts
            spans += map(len, hidden.values())
    assert (sum(spans) / total, np.mean(spans)) == (pytest.approx(0.15, abs=0.01), pytest.approx(3, abs=0.2))


def test_masked_spans_have_geometric_lengths_and_keep_the_rate(tokenizer):
    lengths = masking.span_lengths(20_000, masking._SPAN_SHARES, np.random.default_rng(0))
    assert (lengths.max(), lengths.mean()) == (10, pytest.approx(3.8, abs=0.05))  # the mean that SpanBERT reports
    (_, task), rng, runs, picked, words = fitted("mlm", tokenizer, spans=True), np.random.default_rng(0), 0, 0, 0
    for row in list(corpus(task)) * 5:
        finished = task.finish_row(row, rng)
        places = finished["picked"][finished["gold_ids"] != IGNORE]
        runs += 1 + (np.diff(places) > 1).sum()
        picked, words = picked + (row["word_starts"][places] > 0).sum(), words + (row["word_starts"] > 0).sum()
    assert picked / words == pytest.approx(0.15, abs=0.01)
    assert 2.8 < picked / runs < 3.8  # a row's last span is cut short


def test_static_masks_ignore_the_epoch_but_not_the_seed(tokenizer):
    def picked(seed, epoch):
        _, task = fitted("mlm", tokenizer, static_seed=seed)
        return task.finish_row(row_of(task, LINES[:3], 128), np.random.default_rng(epoch))["picked"].tolist()

    assert picked(0, 0) == picked(0, 1) != picked(1, 0)
    assert picked(None, 0) != picked(None, 1)


def test_half_of_the_second_sentences_follow_the_first(tokenizer):
    _, task = fitted("next_sentence", tokenizer)
    text, rng, labels = corpus(task), np.random.default_rng(0), []
    for epoch in range(8):
        for row in task.rows(text, 0).take(epoch, range(text.row_count)):
            finished = task.finish_row(row, rng)
            ids, is_picked = finished["ids"].copy(), finished["gold_ids"] != IGNORE
            ids[finished["picked"][is_picked]] = finished["gold_ids"][is_picked]
            for opening, label in zip(finished["openings"], finished["gold_follows"], strict=True):
                pair = ids[finished["segments"] == finished["segments"][opening]]
                if label != IGNORE:
                    labels.append((label, pair[pair != tokenizer.sep_id].tobytes() in row["ids"].tobytes()))
    labels, follow = np.array(labels).T
    assert labels.mean() == pytest.approx(0.5, abs=0.06)
    assert follow[labels == 0].all() and follow[labels == 1].mean() < 0.1


def test_electra_replaces_masked_pieces_by_the_generators_draws(tokenizer):
    model, task = fitted("electra", tokenizer, rate=0.5)
    row, params = task.finish_row(row_of(task, LINES[:1], 128), np.random.default_rng(0)), with_head(model, task)
    gold = row["gold_ids"][row["gold_ids"] != IGNORE]
    params["head"]["bias"][gold[0]] = 100  # the generator is sure of one piece
    totals = jax.jit(lambda params: electra.Electra.totals(model.config, params, packing.stack_rows([row], 1)))(params)
    assert totals["replaced"] == (gold != gold[0]).sum() > 0


def test_canine_predicts_the_subwords_of_the_words_that_it_masks(tokenizer):
    _, task = fitted("canine", tokenizer, rate=1.0)
    row = task.finish_row(row_of(task, ["The unharboured boat"]), np.random.default_rng(0))
    assert "".join(map(chr, row["ids"][1:21])).replace(chr(task.tokenizer.mask_id), "_") == "___ ___________ ____"
    for place, gold in zip(row["picked"], row["gold_classes"], strict=True):
        assert gold == IGNORE or "The unharboured boat"[place - 1 :].startswith(task._targets.names()[gold].lstrip("▁"))
    assert {1, 5, 17} < set(row["picked"].tolist())
