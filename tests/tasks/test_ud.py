import dataclasses
import functools
import math

import jax
import numpy as np
import pytest

from glossax import UserError
from glossax.models.model import new_model
from glossax.tasks.registry import TASKS
from glossax.tasks.task import Request
from glossax.text import conllu, packing
from glossax.workflows.inference.predict import default_runner
from tests.samples import SAMPLE, awkward

UD = TASKS["ud"]


def fitted(sentences):
    return UD.but(labels=UD.learn_labels(sentences))


@pytest.fixture(scope="module")
def model(tokenizer):
    return new_model("tiny", tokenizer, 64, jax.random.key(0))


def summed_losses(task, model, head, rows):
    batch = packing.stack_rows([packing.fill_row(row, 64) for row in rows], 3)
    return jax.jit(functools.partial(task.losses, model.config))(model.params | {"head": head}, batch)


def test_scores_of_a_worked_example():
    gold = conllu.read(awkward("08b"))
    system = [
        gold[0],
        gold[1].with_columns({"upos": ["X", "NOUN", "VERB", "PUNCT"], "deprel": ["dep", "nsubj", "root", "punct"]}),
    ]
    assert UD.score(gold, system) == pytest.approx({"upos": 600 / 7, "uas": 100, "las": 600 / 7})


def test_words_without_gold_are_not_scored(capsys):
    gold = conllu.read(awkward("05"))
    system = [
        s.with_columns({"upos": ["NOUN"] * len(s), "head": ["0"] * len(s), "deprel": ["root"] * len(s)}) for s in gold
    ]
    assert UD.score(gold, system) == pytest.approx({"upos": 200 / 6, "uas": 200 / 6, "las": 200 / 5})
    UD.review(gold, "it")
    assert "scored 6 / 6 / 5 of its 10 words" in capsys.readouterr().err


def test_files_with_different_words_are_not_scored():
    with pytest.raises(UserError, match=r"train.conllu:2 has the word 'Crabs' where .*test.conllu:2 has 'Terns'"):
        UD.score(conllu.read(awkward("08b")), conllu.read(awkward("08a")))


def test_blanks_are_no_class_and_add_no_loss(model):
    sentences = conllu.read(awkward("05"))
    task = fitted(sentences)
    assert task.labels["tags"] == ["ADJ", "NOUN", "PUNCT", "VERB"]
    segments = task.encode(sentences, model.tokenizer, 64)
    counts = {
        name: sum((s[name] >= 0).sum() for s in segments) for name in ("gold_tags", "gold_heads", "gold_relations")
    }
    assert list(counts.values()) == [6, 6, 5]

    head = task.init_head(model.config, jax.random.key(0))
    assert all(loss == 0 for loss in summed_losses(task, model, head, [segments[2:]]).values())
    # An untrained parser is uniform over a word's candidates: the root, and the other words of its own sentence.
    losses = summed_losses(task, model, head, [segments])
    assert losses["gold_heads"] == pytest.approx(3 * math.log(3) + 3 * math.log(4), rel=1e-5)
    assert losses["gold_relations"] == pytest.approx(5 * math.log(3), rel=1e-5)


def test_packed_losses_equal_unpacked(model):
    sentences = conllu.read(SAMPLE / "dev.conllu")[:3]
    task, rng = fitted(sentences), np.random.default_rng(0)
    head = jax.tree.map(lambda x: rng.normal(0, 0.1, x.shape), task.init_head(model.config, jax.random.key(0)))
    segments = task.encode(sentences, model.tokenizer, 64)
    packed, unpacked = (summed_losses(task, model, head, rows) for rows in ([segments], [[s] for s in segments]))
    assert jax.tree.map(float, packed) == pytest.approx(jax.tree.map(float, unpacked), rel=1e-4)


def test_windows_tag_each_word_once_and_count_the_arcs_they_lose(tokenizer, capsys):
    # Twenty words of one piece, all headed by the last. Only the last window, of words 13 to 20, sees it, and it owns
    # words 15 to 20.
    sentence = conllu.Sentence.from_words(["the"] * 20, path="", line_number=1)
    sentence = sentence.with_columns({"upos": ["X"] * 20, "head": ["20"] * 19 + ["0"], "deprel": ["dep"] * 20})
    segments = fitted([sentence]).encode([sentence], tokenizer, 10)
    assert sum((segment["gold_tags"] >= 0).sum() for segment in segments) == 20
    assert segments[-1]["gold_heads"].tolist() == [-1, -1, -1, 8, 8, 8, 8, 8, 0, -1]
    assert "add no loss: 14" in capsys.readouterr().err


def test_any_label_set_serves():
    sentence = conllu.read(awkward("08a"))[0].with_columns({"upos": ["n", "v", "."], "deprel": ["SBJ", "PRED", "P"]})
    labels = UD.learn_labels([sentence])
    assert (labels["tags"], labels["relations"], labels["root_relations"]) == (
        [".", "n", "v"],
        ["P", "PRED", "SBJ"],
        ["PRED"],
    )


def test_a_sentence_past_the_limit_is_refused(tmp_path):
    (path := tmp_path / "a.txt").write_text("a\n" + "a " * 5001)
    with pytest.raises(UserError, match=r"a.txt:2: a sentence of 5,001 words; the parser's limit is 5,000"):
        list(UD.read_input(path, Request()))


def predicted(name, model, request):
    """For sentences that have an enhanced graph, and in the second an empty node."""
    given = conllu.read(awkward("04"))
    task = TASKS[name].but(labels=TASKS[name].learn_labels(given))
    params = model.params | {"head": task.init_head(model.config, jax.random.key(0))}
    return given, task.predict(default_runner(dataclasses.replace(model, params=params)), given, request)


def test_a_predicted_tree_has_no_gold_graph_beside_it(model):
    given, found = predicted("ud", model, Request())
    rows = [line.split("\t") for line in conllu.to_text(found).splitlines() if line[:1].isdigit()]
    assert [row[0] for row in rows] == ["1", "2-3", "2", "3", "4", "5", *"1234567"]
    assert {row[8] for row in rows} == {"_"}
    assert [sentence.words for sentence in found] == [sentence.words for sentence in given]


@pytest.mark.parametrize(("name", "complete"), [("pos", False), ("ud", True)])
def test_a_tree_that_is_kept_keeps_its_graph(name, complete, model):
    given, found = predicted(name, model, Request(complete=complete))
    assert [sentence.column("deps") for sentence in found] == [sentence.column("deps") for sentence in given]
    assert "\n5.1\teat\t" in conllu.to_text(found)


@pytest.mark.parametrize(("raw", "texts"), [(False, ["Go. Stay here.", "Why?"]), (True, ["Go.", "Stay here.", "Why?"])])
def test_sentences_of_text_get_an_id_and_their_text(raw, texts, tmp_path):
    (path := tmp_path / "input.txt").write_text("Go.  Stay here.\n\nWhy?\n")
    written = "".join(UD.write(UD.read_input(path, Request(raw=raw))))
    expected = [line for n, text in enumerate(texts, start=1) for line in (f"# sent_id = {n}", f"# text = {text}")]
    assert [line for line in written.splitlines() if line.startswith("#")] == expected
