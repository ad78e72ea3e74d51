import functools
import itertools

import jax
import numpy as np
import pytest

from glossax.models.model import new_model
from glossax.tasks.registry import TASKS
from glossax.text import packing
from glossax.text.formats.words.tagged import Tagged
from tests.samples import awkward

NER = TASKS["ner"]


def tagged(tags):
    return Tagged(words=["unharboured"] * len(tags.split()), tags=tags.split(), path="")


def test_the_same_spans_in_another_scheme_score_fully_for_each_type():
    scores = NER.score(NER.read(awkward("09")), NER.read(awkward("11")))
    assert scores == dict.fromkeys(["precision", "recall", "f1", "f1_loc", "f1_org", "f1_per", "f1_sports-team"], 100)


def test_scores_of_a_worked_example_leave_out_words_with_no_tag():
    scores = NER.score([tagged("B-A I-A O B-B _ B-A")], [tagged("B-A O O B-B B-B O")])
    assert scores == pytest.approx({"precision": 50, "recall": 100 / 3, "f1": 40, "f1_a": 0, "f1_b": 100})


def test_the_crf_loss_of_packed_and_partly_annotated_sentences_equals_brute_force(tokenizer):
    sentences = [tagged("B-A I-A"), tagged("O _ B-A")]
    task = NER.but(labels=NER.learn_labels(sentences), options={"crf": True})
    model, rng = new_model("tiny", tokenizer, 64, jax.random.key(0)), np.random.default_rng(0)
    head = jax.tree.map(lambda x: rng.normal(0, 0.3, x.shape), task.init_head(model.config, jax.random.key(0)))
    params, transitions = model.params | {"head": head}, head["crf"]["transitions"]
    row = packing.fill_row(task.encode(sentences, tokenizer, 64), 64)
    batch = packing.stack_rows([row], 2)
    emissions = np.asarray(jax.jit(functools.partial(task.logits, model.config))(params, batch)["tags"][0])

    def total(segment, paths):
        words = emissions[(row["is_word"] == 1) & (row["segments"] == segment)]
        scores = [words[range(len(path)), path].sum() + transitions[(0, *path), (*path, 0)].sum() for path in paths]
        return np.logaddexp.reduce(scores)

    expected = total(1, itertools.product(range(3), repeat=2)) - total(1, [(1, 2)])
    expected += total(2, itertools.product(range(3), repeat=3)) - total(2, [(0, tag, 1) for tag in range(3)])
    loss = jax.jit(functools.partial(task.losses, model.config))(params, batch)["gold_tags"]
    assert float(loss) == pytest.approx(expected, rel=1e-4)
