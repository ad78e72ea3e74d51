import itertools

import numpy as np
import pytest
from scipy import special

import glossax
from glossax.storage import files
from glossax.tasks.linear import crf
from glossax.text.packing import IGNORE
from glossax.workflows.training import scoring
from tests import made_up
from tests.conftest import LINEAR_BASELINE
from tests.samples import SAMPLE, command, results


def test_forward_backward_equals_a_sum_over_all_paths():
    rng, lengths = np.random.default_rng(0), [2, 4, 1, 3]
    emissions, transitions = rng.normal(size=(10, 3)), rng.normal(size=(3, 3))
    emissions[3, 1:] = -np.inf
    total, marginals, counts = 0, np.zeros((10, 3)), np.zeros((3, 3))
    for start, end in itertools.pairwise(np.cumsum([0, *lengths])):
        paths, words = np.array(list(itertools.product(range(3), repeat=end - start))), np.arange(start, end)
        scores = emissions[words, paths].sum(1) + transitions[paths[:, :-1], paths[:, 1:]].sum(1)
        total += special.logsumexp(scores)
        for path, share in zip(paths, special.softmax(scores), strict=True):
            marginals[words, path] += share
            np.add.at(counts, (path[:-1], path[1:]), share)
    chains = crf.Chains(lengths)
    found = chains.marginals(emissions[chains.order], transitions)
    for own, expected in zip(found, (total, marginals[chains.order], counts), strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-9)


def test_a_crf_learns_what_only_the_chain_shows_and_from_partial_tags():
    words, tags = ["a", *"x" * 7], np.arange(8) % 2
    gold = [tags, np.where(np.arange(8) == 4, IGNORE, tags)] * 20
    (found,) = crf.log_marginals(crf.fit([words] * 40, gold, 2), [["a", *"x" * 11]])
    assert found.argmax(1).tolist() == [0, 1] * 6


CASES = {
    "pos": ("ud", "upos", 90),
    "ner": ("ner", "f1", 95),
    "classify": ("classify", "accuracy", 99),
    "nli": ("nli", "accuracy", 95),
    "labels": ("labels", "f1", 99),
    "scores": ("scores", "pearson", 90),
}


@pytest.mark.parametrize("case", CASES)
def test_a_linear_model_is_a_run_like_any_other(case, data, cli, tmp_path):
    (name, metric, least), preset, run = CASES[case], made_up.TASK_OF.get(case, case), tmp_path / "run"
    keys = {"data.train": data[name]["train"], "data.dev": data[name]["dev"]}
    keys |= {"head.recipe": "linear"} if case in ("pos", "ner") else {"model": "none"}
    cli(*command("finetune", preset, run, keys))
    assert (score := results(run)["dev"][metric]) > least
    (run / "results.json").unlink()
    cli(*command("finetune", preset, run, keys))
    for format in ("huggingface", "onnx"):
        exported = glossax.export(run, tmp_path / format, format=format)
        assert [own[metric] for own in glossax.evaluate(exported, data[name]["dev"]).values()] == [score]
    again = command("finetune", preset, tmp_path / "again", keys | {"model": run})
    assert "recipe linear starts from no model" in (error := cli(*again, status=2).err) or "be trained on" in error


def test_a_report_has_the_linear_model_beside_the_network(pretrained, data, cli, monkeypatch, tmp_path):
    monkeypatch.setattr(scoring, "linear_baseline", LINEAR_BASELINE)
    cli(*made_up.command("classify", pretrained, data, tmp_path / "run", {"train.steps": 1}))
    tallies = files.read_json(tmp_path / "run/findings.json")["dev"]["linear"]["tallies"]["accuracy"]
    assert np.mean(tallies) == 1
    assert "accuracy, against TF-IDF" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    ("preset", "keys", "message"),
    [
        ("ud", {"head.recipe": "linear"}, "is for the tasks pos, ner, tag"),
        ("pos", {"head.recipe": "linear", "head.members": 2}, "but head.recipe is linear"),
        ("pos", {"head.features": "letters+vectors"}, "needs data.vectors"),
        ("ud", {"head.features": "tags"}, "is for `parse`"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(preset, keys, message, cli, tmp_path):
    keys = keys | {"data.train": SAMPLE / "dev.conllu"}
    assert message in cli(*command("finetune", preset, tmp_path / "run", keys), status=2).err
