"""Text gives the same results whether its accents are composed (NFC), decomposed (NFD) or a mixture."""

import dataclasses
import io
import json
import random
import string
from unicodedata import normalize

import jax
import numpy as np
import pytest

from glossax import UserError
from glossax.models.model import new_model
from glossax.tasks import findings
from glossax.tasks.registry import TASKS
from glossax.tasks.task import Request
from glossax.tasks.ud import morphology
from glossax.text import conllu
from glossax.text.formats.lexnorm import Post
from glossax.text.subwords.tokenizer import Tokenizer
from glossax.workflows.inference.predict import default_runner
from tests import made_up
from tests.samples import SAMPLE

ACCENTED = dict(zip("aeostT", "àệößťŤ", strict=True))
LABELS = {"praise": "éloge", "-PER": "-PÉR", "nsubj": "sujèt", "NOUN": "NÓM", "Plur": "Plúr"}

# Like cased multilingual BERT's, it has no normaliser.
LETTERS = sorted({*string.ascii_letters, *string.digits, *string.punctuation, *ACCENTED.values()})
TOKENIZER = Tokenizer.from_pieces([mark + letter for letter in LETTERS for mark in ("", "##")])

THESIS = {"alignment": "parallel", "input_masking": 0, "noise_focus": False}
CASES = {
    "ud": ("ud", "a.conllu", made_up.treebank, {"morphology": True}),
    "pos_lstm": ("pos", "a.conllu", made_up.treebank, {"morphology": True, "lstm": True}),
    "pos_probe": ("pos_probe", "a.conllu", made_up.treebank, {"layer": 1, "control": True}),
    "ner": ("ner", "a.txt", made_up.entities, {}),
    "classify": ("classify", "a.csv", made_up.reviews, {}),
    "qa": ("qa", "a.jsonl", None, {}),
    "normalize": ("normalize", "a.norm", made_up.posts, {}),
    "normalize_thesis": ("normalize_thesis", "a.norm", made_up.posts, THESIS),
}


def nfc(text):
    return normalize("NFC", text)


def nfd(text):
    return normalize("NFD", text)


def mixed(text):
    rng = random.Random(text)
    return "".join(rng.choice([nfc, nfd])(letter) for letter in nfc(text))


def write(path, writer, spell):
    letters = str.maketrans(ACCENTED)
    sentences = [
        sentence.with_columns({"form": [word.translate(letters) for word in sentence.words]})
        for sentence in random.Random(0).sample(conllu.read(SAMPLE / "train.conllu"), 8)
    ]
    if writer is None:
        for words in ([spell(word) for word in sentence.words] for sentence in sentences):
            answer = {"text": words[2], "answer_start": len(" ".join(words[:2])) + 1}
            with path.open("a") as file:
                print(json.dumps({"question": words[0], "context": " ".join(words), "answers": [answer]}), file=file)
        return path
    writer(sentences, random.Random(0), file := io.StringIO())
    text = file.getvalue()
    for label, accented in LABELS.items():
        text = text.replace(label, accented)
    path.write_text(spell(text), newline="")
    return path


@pytest.fixture(scope="module")
def model():
    model = new_model("none", TOKENIZER, 128, jax.random.key(0))
    config = dataclasses.replace(model.config, layers=1, width=8, mlp_width=8)
    return dataclasses.replace(model, config=config, params={"encoder": config.init(jax.random.key(0))})


@pytest.mark.parametrize("case", CASES)
def test_training_predictions_and_scores_agree(case, model, tmp_path):
    name, file_name, writer, options = CASES[case]
    reader = TASKS[name].but(options=options)
    golds = [reader.read(write(tmp_path / f"{one.__name__}-{file_name}", writer, one)) for one in (nfc, nfd, mixed)]
    assert len({reader.text(gold[0]) for gold in golds}) == 3

    tasks = [reader.but(labels=reader.learn_labels(gold)).fit(gold, TOKENIZER) for gold in golds]
    assert tasks[0].info == tasks[1].info == tasks[2].info
    task = tasks[1].precompute(lambda: default_runner(model), [example for gold in golds for example in gold])
    for gold in golds[1:]:
        np.testing.assert_equal(task.encode(gold, TOKENIZER, 128), task.encode(golds[0], TOKENIZER, 128))

    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(lambda: task.init_head(model.config, jax.random.key(0)))
    head = jax.tree.map(lambda leaf: rng.normal(0, 0.3, leaf.shape).astype(np.float32), shapes)
    runner = default_runner(dataclasses.replace(model, params=model.params | {"head": head}))
    systems = [task.predict(runner, gold, Request(confidence=True)) for gold in golds]
    assert len({nfc("".join(task.write(system))) for system in systems}) == 1
    for gold, system in zip(golds, systems, strict=True):
        assert list(map(task.text, system)) == list(map(task.text, gold))
        for question in system if name == "qa" else ():
            (text, start), *_ = question.answers
            assert question.context[start : start + len(text)] == text

    for candidates in (systems, [task.answers(gold) for gold in golds]):
        found = [findings.gather(task, gold, system) for gold in golds for system in candidates]
        for key in ("scores", "tallies", "confusions", "text_checksum"):
            assert all(one[key] == found[0][key] for one in found)
    assert found[0]["scores"][task.metric] == 100


def test_an_answer_may_be_composed_differently_from_its_context(tmp_path):
    def read(context, text, start):
        record = {"question": "?", "context": context, "answers": [{"text": text, "answer_start": start}]}
        (path := tmp_path / "a.jsonl").write_text(json.dumps(record))
        return TASKS["qa"].read(path)[0].answers

    assert read("a cafe\u0301 b", "café", 2) == [("cafe\u0301", 2)]
    assert read("a café b", "cafe\u0301", 2) == [("café", 2)]
    # The offset was counted before the whole file was decomposed, or composed.
    assert read(nfd("Zoé est là"), nfd("là"), 8) == [(nfd("là"), 9)]
    assert read("Zoé est là", "là", 9) == [("là", 8)]
    with pytest.raises(UserError, match="at answer_start 2"):
        read("a cafe b", "café", 2)


def test_a_word_that_needs_no_change_keeps_its_characters():
    post = Post(words=["de\u0301ja\u0300", "deja"], targets=[None, None], path="")
    answered = TASKS["normalize"].answered(post, ["déjà", "de\u0301ja\u0300"], [1, 1], Request())
    assert answered.targets == ["de\u0301ja\u0300", "déjà"]


# What glossax 0.1.0 stored when its training data was decomposed.


@pytest.mark.parametrize("form", ["Chanté", "Chante\u0301"])
def test_an_older_lexicon_and_its_scripts_serve_both_forms(form):
    script = "lower\t\t\t\u0301\tr"
    decoder = morphology.Decoder("lemma", ["keep\t\t\t\t", script], {"chante\u0301\tVERB": {script: 1}})
    (scores,) = decoder.scores(np.zeros((1, 2)), [form], ["VERB"])
    assert decoder.value(scores.argmax(), form) == "chanter"


@pytest.mark.parametrize("form", ["né", "ne\u0301"])
def test_an_older_bilstm_and_normaliser_know_both_forms(form):
    labels = {"tags": ["X"], "words": ["ne\u0301"], "letters": ["e", "n", "\u0301"]}
    sentence = conllu.Sentence.from_words([form], path="", line_number=1)
    (segment,) = TASKS["pos"].but(labels=labels, options={"lstm": True}).encode([sentence], TOKENIZER, 8)
    assert (segment["words"][1], segment["letters"][1, 0, -4:].tolist()) == (4, [0, 5, 4, 6])

    task = TASKS["normalize"].but(tables={"seen": {"ne\u0301": {"ne\u0301e": 1}}, "ignores_case": True})
    gold = Post(words=[form], targets=["née"], path="")
    assert task.score([gold], [dataclasses.replace(gold, targets=["ne\u0301e"])])["recall_seen"] == 100
