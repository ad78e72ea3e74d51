"""What holds for every task, from training to prediction."""

import io
import json
import re
import signal

import numpy as np
import pytest

import glossax
from glossax.models import huggingface
from glossax.tasks.registry import TASKS
from glossax.text import conllu
from glossax.text.formats.words import iob
from glossax.workflows.inference import predict
from tests import made_up
from tests.samples import SAMPLE, awkward, is_tree, results
from tests.train.following import assert_same_run, at_step

# Guessing gets under 60 on each, or 0.
LEAST = {
    "ud": {"upos": 70, "xpos": 70, "ufeats": 85, "lemmas": 85, "las": 40},
    "ner": {"f1": 90},
    "nli": {"accuracy": 90},
    "classify": {"accuracy": 90},
    "qa": {"exact_match": 90},
    "normalize": {"f1": 95},
    "normalize_thesis": {"f1": 70},
    "ud_lstm": {"upos": 70, "lemmas": 85, "las": 40},
    "ner_lstm": {"f1": 90},
    "ud_frozen": {"upos": 85, "xpos": 85, "ufeats": 90, "lemmas": 90, "las": 60},
    "ner_unfrozen": {"f1": 90},
    "tag": {"accuracy": 95, "f1": 95},
    "classify_labels": {"f1": 90, "accuracy": 80},
    "classify_scores": {"pearson": 90},
}
each_preset = pytest.mark.parametrize("preset", made_up.RUNS)


def task_of(preset):
    kind = made_up.RUNS[preset][0]
    return made_up.TASK_OF.get(kind, kind)


@each_preset
def test_a_task_is_learned_and_its_export_scores_the_same_in_every_way(preset, trained, data, tmp_path, cli):
    run, dev = trained(preset), data[made_up.RUNS[preset][0]]["dev"]
    scores = results(run)["dev"]
    assert all(scores[name] > least for name, least in LEAST[preset].items()), scores

    cli("export", f"--model={run}", f"--output={(model := tmp_path / 'model')}")
    if preset == "normalize_thesis":  # its export holds no list of the words that it has seen
        scores = {name: value for name, value in scores.items() if not name.endswith("seen")}
    assert json.loads(cli("evaluate", f"--model={model}", f"--input={dev}", "--json").out) == {str(dev): scores}
    (saved,) = (run / "predictions").iterdir()
    assert cli("predict", f"--model={model}", f"--input={dev}").out == saved.read_text()

    cli(
        "predict", f"--model={model}", f"--input={dev}", "--confidence", f"--output={(system := tmp_path / saved.name)}"
    )
    assert (system.stat().st_size > saved.stat().st_size) == (preset != "classify_scores")  # a score has no confidence
    scored = json.loads(cli("score", f"--task={task_of(preset)}", f"--gold={dev}", f"--system={system}", "--json").out)
    split = dict.fromkeys(("tokens", "words", "sentences") if task_of(preset) == "ud" else (), 100)
    assert scored == split | {name: value for name, value in scores.items() if not name.endswith("seen")}


@pytest.mark.parametrize(
    ("preset", "item", "expected"),
    [
        ("ner", "the Port Ellen boat", {"tag": ["O", "B-LOC", "I-LOC", "O"]}),
        ("ner_lstm", "the Port Ellen boat", {"tag": ["O", "B-LOC", "I-LOC", "O"]}),
        ("normalize", "da Boat ofa @da", {"normal": ["the", "Boat", "of a", "@da"]}),
        ("normalize_thesis", "da Boat ☃ @da", {"normal": ["the", "Boat", "☃", "@da"]}),
        ("classify", 'The boat is, "good"', {"label": "praise"}),
        ("tag", "boats sink", {"tag": ["3.PL", "stem"]}),
        ("classify_labels", "boat good .", {"label": ["boat", "good"]}),
        ("nli", ("The boat is here", "It is not so"), {"label": "contradiction"}),
        ("qa", {"question": "Who ?", "context": "we met Ben there"}, {"answer": "Ben", "start": 7, "end": 10}),
        ("qa", ("Who ?", "we met the baker there"), {"answer": "", "start": None, "end": None}),
    ],
)
def test_python_predictions_have_their_keys_and_confidences(preset, item, expected, trained):
    (found,) = glossax.load(trained(preset)).predict([item], confidence=True)
    if isinstance(found, list):
        found = {key: [word[key] for word in found] for key in found[0]}
    assert {key: found[key] for key in expected} == expected
    assert all(0.2 < confidence < 1.0001 for confidence in np.ravel(found["confidence"]))


@pytest.mark.parametrize(
    "preset", ["ner", "ner_lstm", "ud_lstm", "ud_frozen", "ner_unfrozen", "normalize", "normalize_thesis"]
)
def test_awkward_words_get_a_prediction_each(preset, trained):
    sentences = [sentence.words for number in ("01", "02", "03", "07") for sentence in conllu.read(awkward(number))]
    predicted = glossax.load(trained(preset)).predict(sentences)
    assert [[word["form"] for word in words] for words in predicted] == sentences


@pytest.mark.parametrize("preset", ["classify", "nli", "qa"])
def test_empty_and_long_texts_get_a_prediction_each(preset, trained):
    long = "the boat and " * 100
    pairs = [("", ""), (long, "\u200b"), ("a", long), (long, long)]
    labels = {"classify": {"praise", "blame"}, "nli": {"entailment", "contradiction", "neutral"}}
    items = [" ".join(pair) for pair in pairs] if preset == "classify" else pairs
    for (_, context), found in zip(pairs, glossax.load(trained(preset)).predict(items), strict=True):
        if preset != "qa":
            assert found["label"] in labels[preset]
        elif found["answer"]:
            assert context[found["start"] : found["end"]] == found["answer"]
        else:
            assert (found["start"], found["end"]) == (None, None)


def test_a_score_is_predicted_on_the_scale_of_the_data(trained):
    good, cold = glossax.load(trained("classify_scores")).predict(["The boat is here good", "The boat is here cold"])
    assert (good["label"], cold["label"]) == pytest.approx((80.5, 20.5), abs=10)


def test_an_answer_at_the_end_of_a_long_context_is_found(trained):
    context = "the baker opens her shop . " * 40 + "Tom ."
    (found,) = glossax.load(trained("qa")).predict([("Who ?", context)])
    assert found == {"answer": "Tom", "start": 1080, "end": 1083}


def test_the_thesis_system_splits_a_word_with_its_masks(trained):
    (words,) = glossax.load(trained("normalize_thesis")).predict(["she sees ofa boat ."])
    assert words[2]["normal"] == "of a"


def test_confidence_is_lower_where_the_tagger_is_wrong(finetuned):
    gold = conllu.read(SAMPLE / "dev.conllu")
    words = [word for s in glossax.load(finetuned).predict([s.words for s in gold], confidence=True) for word in s]
    right = np.array([word["upos"] for word in words]) == [tag for s in gold for tag in s.column("upos")]
    confidences = np.array([word["confidence"]["upos"] for word in words])
    assert confidences[right].mean() > confidences[~right].mean() + 0.2


def test_a_tree_is_completed_around_what_is_given(trained, tmp_path, cli):
    # Nothing that the model would choose: the first word is the root, and the second hangs from the last.
    given = conllu.read(SAMPLE / "dev.conllu")[0]
    blanks = ["_"] * (len(given) - 2)
    columns = {"head": ["0", str(len(given)), *blanks], "upos": ["SYM", "_", *blanks], "deprel": ["_", "odd", *blanks]}
    (path := tmp_path / "in.conllu").write_text(conllu.to_text([given.with_columns(columns)]))
    cli("predict", f"--model={trained('ud')}", f"--input={path}", f"--output={tmp_path / 'out.conllu'}", "--complete")
    (done,) = conllu.read(tmp_path / "out.conllu")
    assert (done.heads[:2], done.column("upos")[0], done.column("deprel")[:2]) == (
        [0, len(done)],
        "SYM",
        ["root", "odd"],
    )
    assert is_tree(done.heads)
    assert "_" not in done.column("upos") + done.column("lemma") + done.column("deprel")


@pytest.mark.parametrize("preset", ["ner", "ner_lstm"])
def test_entities_are_completed_around_what_is_given(preset, trained, tmp_path, cli):
    (path := tmp_path / "in.txt").write_text("Tom O\nsees _\nthe _\nboat I-LOC\nat _\nOban _\n")
    out = cli("predict", f"--model={trained(preset)}", f"--input={path}", "--complete").out
    assert out == "Tom O\nsees O\nthe B-LOC\nboat I-LOC\nat O\nOban B-LOC\n\n"


def test_normal_forms_and_labels_that_are_given_are_kept(trained, tmp_path, cli):
    (path := tmp_path / "in.norm").write_text("da\tthat\nda\n")
    cli(
        "predict",
        f"--model={trained('normalize')}",
        f"--input={path}",
        f"--output={tmp_path / 'out.norm'}",
        "--complete",
    )
    assert (tmp_path / "out.norm").read_text() == "da\tthat\nda\tthe\n\n"

    (path := tmp_path / "in.csv").write_text('text,label\n"It is, ""good""",other\n"It is, ""good""",\n')
    out = cli("predict", f"--model={trained('classify')}", f"--input={path}", "--complete").out
    assert out == 'text,label\n"It is, ""good""",other\n"It is, ""good""",praise\n'


@pytest.mark.parametrize("number", ["09", "10", "11"])
def test_entity_files_are_written_back_in_their_layout_with_valid_spans(number, trained, tmp_path, cli):
    cli("predict", f"--model={trained('ner')}", f"--input={awkward(number)}", f"--output={(out := tmp_path / 'out')}")
    gold, system = (
        [[row.cells for row in s.origin.rows] for s in TASKS["ner"].read(p)] for p in (awkward(number), out)
    )
    assert [[row[:-1] for row in rows] for rows in system] == [[row[:-1] for row in rows] for rows in gold]
    assert all(iob.to_iob2(tags := [row[-1] for row in rows]) == tags for rows in system)


def test_running_text_on_standard_input_is_split_like_the_training_data(finetuned, cli, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"The boat leaves, slowly. She waits.\n")))
    blocks = cli("predict", f"--model={finetuned}", "--input=-", "--raw").out.strip().split("\n\n")
    forms = [[line.split("\t")[1] for line in block.split("\n")[2:]] for block in blocks]
    assert forms == [["The", "boat", "leaves", ",", "slowly", "."], ["She", "waits", "."]]
    assert blocks[0].startswith("# sent_id = 1\n# text = The boat leaves, slowly.\n")


def test_prediction_holds_one_chunk_of_the_input_at_a_time(finetuned, tmp_path, cli, monkeypatch):
    (path := tmp_path / "in.txt").write_text("The boat leaves .\n" * 25)
    treebank, read, ahead = type(TASKS["ud"]), [], []
    read_input, write = treebank.read_input, treebank.write
    monkeypatch.setattr(predict, "_CHUNK_ITEMS", 10)
    monkeypatch.setattr(treebank, "read_input", lambda *args: (read.append(1) or one for one in read_input(*args)))
    monkeypatch.setattr(treebank, "write", lambda *args: (ahead.append(len(read) - 26) or one for one in write(*args)))
    cli("predict", f"--model={finetuned}", f"--input={path}")
    assert ahead == [10] * 10 + [20] * 10 + [25] * 5  # after a look at the format, and a pass that checks the file


@pytest.mark.parametrize("preset", ["ner_lstm", "ud_frozen"])
def test_a_frozen_encoder_stays_as_it_was(preset, pretrained, trained):
    before, after = (huggingface.load(run / "model").params["encoder"] for run in (pretrained, trained(preset)))
    np.testing.assert_equal(before, after)


def test_an_unfrozen_encoder_trains(pretrained, trained):
    runs = (pretrained, trained("ner_unfrozen"))
    before, after = (huggingface.load(run / "model").params["encoder"]["layer_1"]["mlp_in"]["kernel"] for run in runs)
    assert np.abs(after - before).max() > 1e-3


@pytest.mark.parametrize("preset", ["ud_lstm", "ud_frozen"])
def test_a_run_with_a_bilstm_resumes_exactly(preset, pretrained, trained, data, tmp_path, cli, monkeypatch):
    keys = {"train.steps": 12}
    cli(*made_up.command(preset, pretrained, data, unbroken := tmp_path / "unbroken", keys))
    command = made_up.command(preset, pretrained, data, run := tmp_path / "run", keys)
    with monkeypatch.context() as patch:
        at_step(patch, 7, lambda state: signal.raise_signal(signal.SIGINT))
        cli(*command, status=130)
    assert re.search(r"resuming from step [78]", cli(*command).err)
    assert_same_run(run, unbroken)


def test_two_tasks_and_two_treebanks_share_an_encoder(pretrained, data, tmp_path, cli):
    keys = {"joint.ner.train": data["ner"]["train"], "joint.ner.dev": data["ner"]["dev"], "joint.ner.weight": 2}
    keys |= {"joint.more.train": awkward("08b"), "joint.more.test": awkward("08a"), "train.steps": 350}
    keys["train.learning_rate"] = 2e-3
    cli(*made_up.command("ud", pretrained, data, run := tmp_path / "run", keys))
    scores = results(run)
    assert scores["dev"] == scores["dev_by_task"]["ud"]
    assert scores["dev"]["las"] > 40
    assert scores["dev_by_task"]["ner"]["f1"] > 85
    assert list(scores["test_by_task"]) == ["more"]

    cli("export", f"--model={run}", f"--output={tmp_path / 'out'}")
    model = glossax.load(tmp_path / "out")
    assert model.predict(["the Leith boat"], task="ner")[0][1]["tag"] == "B-LOC"
    assert model.predict(["The baker sings ."])[0][1]["upos"] == "NOUN"
    evaluated = cli("evaluate", f"--model={run}", f"--input={data['ner']['dev']}", "--task=ner", "--json").out
    assert list(json.loads(evaluated).values()) == [scores["dev_by_task"]["ner"]]
    assert "it has ud, ner" in cli("predict", f"--model={run}", f"--input={awkward('04')}", "--task=qa", status=2).err
