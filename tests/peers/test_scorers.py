"""Scores against the official UD scorer, seqeval and the SQuAD metrics of torchmetrics."""

import itertools
import json
import random

import pandas
import pytest
from seqeval import metrics
from torchmetrics.functional.text import squad
from udtools import Validator, udeval

import glossax
from glossax.tasks.qa import qa_scores
from glossax.tasks.registry import TASKS
from glossax.text import conllu, running
from glossax.text.formats.words import iob
from glossax.text.formats.words.tagged import Tagged
from glossax.text.splitting import Token
from tests.samples import SAMPLE, awkward, real_data


@pytest.mark.parametrize("name", ["made up", "04", "08b", "ud/fr_sequoia/fr_sequoia-ud-test.conllu"])
def test_ud_scores_equal_the_official_scorers(name, trained, data, tmp_path, cli):
    gold = data["ud"]["dev"] if name == "made up" else real_data(name) if "/" in name else awkward(name)
    cli("predict", f"--model={trained('ud')}", f"--input={gold}", f"--output={(system := tmp_path / 'system.conllu')}")
    official = udeval.evaluate(udeval.load_conllu_file(str(gold)), udeval.load_conllu_file(str(system)))
    ours = json.loads(cli("score", "--task=ud", f"--gold={gold}", f"--system={system}", "--json").out)
    assert len(ours) >= (6 if name == "made up" else 3)
    assert ours == pytest.approx(
        {key.lower(): 100 * score.f1 for key, score in official.items() if key.lower() in ours}
    )


@pytest.mark.parametrize("kind", ["enhanced", "words", "raw"])
def test_predictions_pass_the_official_validator(kind, trained, tmp_path, cli):
    (text := tmp_path / "text.txt").write_text("The ferry left . It is late .\n\nWe wait .\n")
    given, system = awkward("04") if kind == "enhanced" else text, tmp_path / "system.conllu"
    cli("predict", f"--model={trained('ud')}", f"--input={given}", f"--output={system}", *["--raw"] * (kind == "raw"))
    state = Validator(lang="ud", level=2).validate_files([str(system)])
    assert state.passed(), str(state)


@pytest.mark.parametrize("prefixes", ["BI", "BIES"])
def test_span_scores_equal_seqevals_on_any_tags(prefixes):
    rng = random.Random(0)
    tags = ["O", "O", *(f"{prefix}-{kind}" for prefix in prefixes for kind in ("A", "B-C"))]
    gold = [rng.choices(tags, k=rng.randint(1, 9)) for _ in range(500)]
    system = [[rng.choice(tags) if rng.random() < 0.2 else tag for tag in row] for row in gold]

    def sentences(rows):
        return [Tagged(words="w" * len(r), path="", tags=iob.to_iob2(r)) for r in rows]

    report = metrics.classification_report(gold, system, output_dict=True)
    expected = {name: report["micro avg"][name] for name in ("precision", "recall")}
    expected |= {f"f1_{kind.lower()}": report[kind]["f1-score"] for kind in ("A", "B-C")}
    expected["f1"] = metrics.f1_score(gold, system)
    assert TASKS["ner"].score(sentences(gold), sentences(system)) == pytest.approx(
        {k: 100 * v for k, v in expected.items()}
    )


def test_qa_scores_equal_squads():
    rng = random.Random(0)
    words = ["The", "a", "an", "boat", "Boat,", "boat's", "1,000", "théâtre", "—", ".", "quay", "(the)"]
    for _ in range(2000):
        answer, guess = (" ".join(rng.choices(words, k=rng.randint(0, 4))) for _ in range(2))
        expected = squad({"id": "", "prediction_text": guess}, {"id": "", "answers": {"text": [answer]}})
        assert 100 * qa_scores.f1([answer], guess) == pytest.approx(float(expected["f1"]))
        assert 100 * qa_scores.exact_match([answer], guess) == expected["exact_match"]


def resplit(sentences, rng):
    """The same text with tokens joined and cut, and other multiword tokens, sentences, trees and tags."""
    tokens = []
    for token in (token for sentence in sentences for token in sentence.tokens):
        form, draw = token.form, rng.random()
        if draw < 0.05 and tokens and " " not in (form := tokens[-1].form + form):
            tokens[-1] = Token(form, [form] if rng.random() < 0.5 else [*tokens[-1].words, *token.words])
        elif draw < 0.1 and len(form := token.form) > 1 and " " not in form:
            tokens += [Token(part, [part]) for part in (form[:1], form[1:])]
        else:
            tokens.append(
                token._replace(words=[*token.words, "le"]) if draw < 0.15 and " " not in token.form else token
            )
    ends = [0, *sorted(rng.sample(range(1, len(tokens)), len(sentences))), len(tokens)]
    for start, end in itertools.pairwise(ends):
        one = conllu.Sentence.from_tokens(tokens[start:end], path="", line_number=1)
        heads = [0, *(rng.randint(max(word - 2, 1), word) for word in range(1, len(one)))]
        columns = {
            "upos": rng.choices(["NOUN", "DET"], k=len(one)),
            "deprel": rng.choices(["det", "obj:x"], k=len(one)),
        }
        yield one.with_columns(columns | {"head": list(map(str, heads))})


def official_scores(gold, system):
    scores = udeval.evaluate(udeval.load_conllu_file(str(gold)), udeval.load_conllu_file(str(system)))
    return {key.lower(): 100 * score.f1 for key, score in scores.items()}


@pytest.mark.parametrize("seed", range(10))
def test_scores_of_another_tokenisation_equal_the_official_scorers(seed, tmp_path):
    sentences, rng = conllu.read(SAMPLE / "train.conllu") + conllu.read(awkward("04")), random.Random(seed)
    for name in ("gold", "system"):
        (tmp_path / name).write_text(conllu.to_text(resplit(sentences, rng)))
    ours = glossax.score("ud", tmp_path / "gold", tmp_path / "system")
    official = official_scores(tmp_path / "gold", tmp_path / "system")
    assert ours == pytest.approx(
        {name: official[name] for name in ("tokens", "words", "sentences", "upos", "uas", "las")}
    )
    assert 0 < ours["las"] < ours["words"] < 100


def test_scores_from_text_equal_the_official_scorers_on_what_predict_writes(trained, data, tmp_path):
    gold, system = data["ud"]["dev"], tmp_path / "system.conllu"
    (text := tmp_path / "text.txt").write_text("\n\n".join(running.texts(conllu.read(gold))))
    glossax.predict(trained("ud"), text, system, raw=True, confidence=True)
    (ours,) = glossax.evaluate(trained("ud"), gold, raw=True).values()
    assert (len(ours), ours) == (9, pytest.approx({name: official_scores(gold, system)[name] for name in ours}))
    assert Validator(lang="ud", level=2).validate_files([str(system)]).passed()


def test_a_document_is_a_data_frame_and_a_data_frame_is_data(trained):
    frame = glossax.load(trained("ud"))("The boat leaves. We wait.").to_pandas()
    assert list(zip(frame["sentence"], frame["form"], frame["start"], strict=True))[3:5] == [
        (1, ".", 15),
        (2, "We", 17),
    ]
    assert frame["confidence_upos"].between(0, 1).all()
    reviews = pandas.DataFrame({"text": ['The boat , "good"', 'The boat , "cold"'], "label": ["praise", "praise"]})
    assert glossax.evaluate(trained("classify"), reviews)["input"]["accuracy"] == 50
