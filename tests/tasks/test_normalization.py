import dataclasses
import json
import math

import numpy as np
import pytest

from glossax.tasks.normalize import bigrams
from glossax.tasks.normalize.candidates import Proposer, Vocabulary
from glossax.tasks.normalize.piece_alignment import Speller
from glossax.tasks.registry import TASKS
from glossax.tasks.task import StepInfo
from glossax.text import packing
from glossax.text.formats.lexnorm import Post
from glossax.text.subwords.tokenizer import Tokenizer
from tests.samples import awkward

NORMALIZE = TASKS["normalize"]
PIECES = [
    "ye",
    "##a",
    "##ah",
    "yeah",
    "im",
    "i",
    "'",
    "m",
    "already",
    "knowing",
    "wa",
    "##t",
    "wh",
    "##at",
    "what",
    "going",
    "to",
    "go",
    "##nna",
    "##ing",
    "##i",
    "##n",
    "##g",
]
NAMES = ["[CLS]", "[SEP]", "[PAD]", "[UNK]", "[MASK]", *PIECES, "[SPACE]", "-"]
TOKENIZER = Tokenizer.from_pieces(PIECES)
EXAMPLE = Post(
    words=["yea", "im", "already", "knowing", "wat"], targets=["yeah", "i'm", "already", "knowing", "what"], path=""
)


def rewriter(alignment="parallel"):
    options = {"alignment": alignment, "input_masking": 0.1, "noise_focus": True}
    return TASKS["normalize_thesis"].but(options=options).fit([EXAMPLE], TOKENIZER)


def names(ids):
    return " ".join(NAMES[id_] for id_ in ids[1:-1])


@pytest.mark.parametrize(
    ("alignment", "gold"),
    [
        ("independent", "yeah [SPACE] i ' m already knowing what [SPACE]"),
        ("parallel", "ye ##ah i ' m already knowing wh ##at"),
    ],
)
def test_tables_6_1_to_6_3(alignment, gold):
    counting, filling = rewriter(alignment).encode([EXAMPLE], TOKENIZER, 32)
    assert names(filling["ids"]) == "ye ##a im [MASK] [MASK] already knowing wa ##t"
    assert names(filling["gold_pieces"]) == gold
    assert names(counting["ids"]) == "ye ##a im already knowing wa ##t"
    assert counting["gold_counts"][1:-1].tolist() == [0, 0, 2, 0, 0, 0, 0]


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize(("word", "gold"), [("gonna", "going to"), ("im", "i'm"), ("wat", ""), ("gonna", "i")])
def test_spaces_and_merges_come_back_from_the_pieces(word, gold, parallel):
    speller, noisy = Speller(TOKENIZER), TOKENIZER.encode_text([word])[0].ids.tolist()
    aligned = speller.align(noisy, gold, parallel)
    assert len(aligned) == len(noisy)
    assert speller.spell([id_ for ids in aligned for id_ in ids]) == gold


def test_a_tenth_of_the_input_is_masked_and_late_steps_may_learn_from_noise_alone():
    task, rng = rewriter(), np.random.default_rng(0)
    row = packing.fill_row(task.encode([EXAMPLE], TOKENIZER, 32)[:1] * 500, 4500)
    early, late, spared = (
        task.finish_row(row, rng, StepInfo(*step_info)) for step_info in ((0.2, 0.3), (0.4, 0.3), (0.9, 0.6))
    )
    assert np.sum(early["ids"] == TOKENIZER.mask_id) / 3500 == pytest.approx(0.1, abs=0.015)
    assert [np.sum(one["gold_counts"] >= 0) for one in (early, late, spared)] == [3500, 2500, 3500]


def test_scores_of_a_worked_example():
    gold = NORMALIZE.read(awkward("14"))
    assert [len(post.words) for post in gold] == [4, 6]
    assert (gold[0].targets[1], gold[1].targets[1:3]) == ("going to", ["lighthouse", ""])

    def scores(task, fixes):
        return task.score(gold, [dataclasses.replace(p, targets=[fixes.get(w, w) for w in p.words]) for p in gold])

    assert scores(NORMALIZE, {}) == {"precision": 0, "recall": 0, "f1": 0, "accuracy": 40, "err": 0}
    fitted = NORMALIZE.fit(gold[:1], TOKENIZER)
    assert scores(fitted, {"u": "you", "2moro": "tomorrow", "gr8": "great"}) == pytest.approx(
        {"precision": 100, "recall": 50, "f1": 200 / 3, "accuracy": 70, "err": 50}
        | {"recall_seen": 200 / 3, "recall_unseen": 100 / 3}
    )


def test_files_are_written_back_and_lower_casing_is_no_change_in_json(tmp_path):
    assert "".join(NORMALIZE.write(NORMALIZE.read(awkward("14")))) == awkward("14").read_text()
    records = [{"tid": "1", "input": ["U", "Row"], "output": ["you", "row"]}]
    (path := tmp_path / "a.json").write_text(json.dumps(records))
    gold = NORMALIZE.read(path)
    assert json.loads("".join(NORMALIZE.write(gold))) == records
    assert NORMALIZE.score(gold, [dataclasses.replace(gold[0], targets=["U", "Row"])])["accuracy"] == 50


@pytest.mark.parametrize(
    ("word", "normal"),
    [("u", "you"), ("whaaaat", "what"), ("knowin", "knowing"), ("alredy", "already"), ("goingyeah", "going yeah")],
)
def test_a_normal_form_is_among_the_candidates(word, normal):
    forms = Proposer({"u": {"you": 3}, "goin": {"going": 1}}, Vocabulary(TOKENIZER)).candidates(word).forms
    assert forms[0] == word
    assert normal in forms


def test_a_new_spelling_borrows_the_normal_form_of_a_similar_one():
    seen, vocabulary = {"gna": {"going to": 2}, "to": {"to": 1}}, Vocabulary(TOKENIZER)
    found = [Proposer(seen, vocabulary, looks_further=does).candidates("gnaz").forms for does in (True, False)]
    assert ["going to" in forms for forms in found] == [True, False]


def test_a_clipped_word_is_completed():
    vocabulary = Vocabulary(Tokenizer.from_pieces(["annual", "anniversary", "any"]))
    assert vocabulary.completions("ann") == ["annual", "anniversary"]
    assert "anniversary" in Proposer({}, vocabulary).candidates("anniv").forms


def test_a_bigram_of_the_training_posts_fits_better_than_its_words_alone():
    counts = bigrams.count(["you are late", "your boat", "you are here", "ann@sea.org"])
    (_, seen), (_, unseen) = (bigrams.fit_between(counts, bigrams.EDGE, form, "boat") for form in ("your", "you are"))
    # Of 16 words and edges, `your` and `boat` occur once each and once together; `are` occurs twice, never before it.
    assert (seen, unseen) == pytest.approx((math.log(1.3 / (1 / 16 + 0.3)), math.log(0.3 / (2 / 16 + 0.3))))
