import itertools
import json

import numpy as np
import pytest

import glossax
from glossax.tasks import calibration
from glossax.tasks.calibration import Claim
from glossax.tasks.registry import TASKS
from glossax.tasks.task import Request
from glossax.tasks.ud import mst
from glossax.text import conllu
from glossax.workflows.inference import predict
from tests import made_up
from tests.samples import SAMPLE, finetune_command, is_tree


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_the_marginal_of_an_arc_is_its_share_of_all_trees(count):
    scores = np.random.default_rng(count).normal(0, 3, (count, count + 1))
    expected = np.zeros_like(scores)
    for heads in filter(is_tree, itertools.product(range(count + 1), repeat=count)):
        expected[range(count), heads] += np.exp(scores[range(count), heads].sum())
    np.testing.assert_allclose(mst.marginals(scores), expected / expected[0].sum(), atol=1e-6)


def test_marginals_survive_best_arcs_that_form_cycles():
    scores = np.random.default_rng(0).normal(0, 1, (200, 201))
    scores[np.arange(200), 1 + (np.arange(200) ^ 1)] = 1000
    np.testing.assert_allclose(mst.marginals(scores).sum(axis=1), 1, atol=1e-3)


@pytest.mark.parametrize("sharpness", [0.5, 1, 4])
def test_calibration_recovers_the_true_probabilities(sharpness):
    rng = np.random.default_rng(0)
    logits = rng.normal(1, 1, 5000)
    truth, stated = (1 / (1 + np.exp(-scale * logits)) for scale in (1, sharpness))
    fitted = calibration.fit(Claim("x", p, right) for p, right in zip(stated, rng.random(5000) < truth, strict=True))
    assert np.abs(calibration.apply(fitted, "x", stated) - truth).mean() < 0.015


def test_a_few_right_claims_do_not_make_a_model_sure():
    fitted = calibration.fit([Claim("x", 0.6, True)] * 2)
    assert 0.6 < calibration.apply(fitted, "x", 0.6) < 0.9


def test_the_expected_error_of_a_worked_example():
    # One bin is 0.4 too sure of two claims, and another 0.25 too unsure of two.
    assert calibration.expected_error([0.9, 0.9, 0.75, 0.75], [True, False, True, True]) == pytest.approx(0.325)


@pytest.mark.parametrize("preset", ["ud", "ner", "tag", "nli", "qa", "normalize", "classify_labels"])
def test_on_dev_data_confidence_is_as_high_as_accuracy(preset, trained, data):
    run, dev = trained(preset), data[made_up.RUNS[preset][0]]["dev"]
    with predict.opened(str(run), str(dev), None, predict.Options(confidence=True)) as job:
        gold = job.task.read(dev)
        claims = [claim for pair in zip(gold, job.predict(gold), strict=True) for claim in job.task.claims(*pair)]
    reported = json.loads((run / "findings.json").read_text())["dev"]["calibration"]
    assert set(reported) == set(job.task.tables["calibration"]) == {claim.kind for claim in claims} != set()
    for kind, (count, _, error) in reported.items():
        confidences, is_right = np.array([claim[1:3] for claim in claims if claim.kind == kind]).T
        # The fit makes the two sums equal, but for its prior.
        assert abs(confidences.sum() - is_right.sum()) < 3
        assert (len(is_right), calibration.expected_error(confidences, is_right)) == pytest.approx(
            (count, error), abs=0.01
        )
    assert "onfidence" not in next(run.glob("predictions/dev-*")).read_text()


@pytest.mark.parametrize(("tables", "expected"), [({}, 3 / 4), ({"calibration": {}}, 9 / 10)])
def test_only_a_head_of_the_first_release_scores_each_arc_alone(tables, expected):
    # Two words have two trees, with the weights 3 * 3 and 1 * 1.
    scores = {"heads": np.log([[3.0, 1, 1], [1, 3, 1]]), "relations": np.zeros((2, 2))}
    labels = {"relations": ["dep", "root"], "root_relations": ["root"], "root_only_relations": ["root"]}
    task = TASKS["parse"].but(labels=labels, tables=tables)
    sentence = conllu.Sentence.from_words(["a", "b"], path="", line_number=1)
    (parsed,) = task.decode(lambda *_: iter([(0, scores)]), [sentence], Request(confidence=True))
    assert parsed.confidences["head"] == pytest.approx([expected] * 2)
    assert parsed.confidences["deprel"] == pytest.approx([expected if tables else 1] * 2)


def test_the_report_finds_tags_that_were_changed_on_purpose(pretrained, cli, tmp_path):
    sentences, changed = conllu.read(SAMPLE / "dev.conllu"), []
    for index in range(0, 40, 8):
        tags = sentences[index].column("upos")
        changed.append((index, word := tags.index("DET")))
        sentences[index] = sentences[index].with_columns({"upos": [*tags[:word], "VERB", *tags[word + 1 :]]})
    (dev := tmp_path / "dev.conllu").write_text(conllu.to_text(sentences))
    cli(*finetune_command(pretrained, tmp_path / "run", {"data.dev": dev, "train.steps": 120}, "pos"))

    suspects = json.loads((tmp_path / "run/findings.json").read_text())["dev"]["suspects"]["UPOS"]
    lines = dev.read_text().splitlines()
    planted = [one for one in suspects if (one["gold"], one["system"]) == ("VERB", "DET")]
    assert len(planted) == 5
    for one in planted:
        fields = lines[int(one["place"].removeprefix(f"{dev}:")) - 1].split("\t")
        assert (fields[3], f"[{fields[1]}]" in one["text"]) == ("VERB", True)
    assert planted[0]["place"] in glossax.write_report(tmp_path / "run").read_text()
