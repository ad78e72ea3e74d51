"""Scores against the official UD scorer, seqeval and the SQuAD metrics of torchmetrics."""

import json
import random

import pytest
from seqeval import metrics
from torchmetrics.functional.text import squad
from udtools import Validator, udeval

from glossax.tasks.qa import qa_scores
from glossax.tasks.registry import TASKS
from glossax.text.formats.words import iob
from glossax.text.formats.words.tagged import Tagged
from tests.samples import awkward, real_data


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
