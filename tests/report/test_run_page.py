import csv
import json
import shutil

import pytest

from glossax.text import conllu
from tests import made_up
from tests.samples import SAMPLE, finetune_command, pretrain_command, results

pytestmark = pytest.mark.draws


def table(run, name):
    with (run / "report" / f"{name}.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("preset", [name for name in made_up.RUNS if name != "classify_scores"])  # a score is no count
def test_the_tallies_of_each_task_add_up_to_its_scores_and_beat_its_baseline(preset, trained):
    rows = [row for row in table(trained(preset), "scores-of-the-best-model") if row["value low"]]
    assert rows
    for row in rows:
        assert float(row["value"]) == pytest.approx(results(trained(preset))["dev"][row["score"]], abs=1e-5)
        assert float(row["value low"]) <= float(row["value"]) <= float(row["value high"])
        assert float(row["gain low"]) > 0
    html = (trained(preset) / "report.html").read_text()
    assert 'class="sample"' in html
    assert "at chance" not in html


def test_baselines_and_counts_by_label_are_those_of_the_files(finetuned):
    gold, system = conllu.read(SAMPLE / "dev.conllu"), conllu.read(finetuned / "predictions/dev-dev.conllu")
    answers, guesses = ([tag for sentence in side for tag in sentence.column("upos")] for side in (gold, system))
    left = sum(head == index for sentence in gold for index, head in enumerate(sentence.heads))
    baselines = {row["score"]: float(row["baseline"]) for row in table(finetuned, "scores-of-the-best-model")}
    assert baselines["upos"] == pytest.approx(100 * max(map(answers.count, answers)) / len(answers))
    assert baselines["uas"] == pytest.approx(100 * left / len(answers))

    pairs = list(zip(answers, guesses, strict=True))
    for row in table(finetuned, "upos-on-dev-by-label"):
        assert (int(row["gold"]), int(row["predicted"])) == (answers.count(row["label"]), guesses.count(row["label"]))
    for row in table(finetuned, "upos-on-dev-confusions"):
        assert all(int(row[guess]) == pairs.count((row["gold"], guess)) for guess in list(row)[1:])


def test_a_run_that_learned_nothing_is_flagged(pretrained, tmp_path, cli):
    still = {"train.learning_rate": 0, "train.head_learning_rate": 0, "train.steps": 1}
    said = cli(*finetune_command(pretrained, tmp_path, still, "pos_plain")).err
    assert "stayed at chance on dev" in said
    assert "Try more steps" in said
    assert '<p class="warning">this run stayed at chance' in (tmp_path / "report.html").read_text()


def test_only_a_new_model_is_told_that_it_stopped_on_the_plateau(pretrained, tmp_path, cli):
    short = {"train.steps": 2}
    assert "architecture=modernbert, which gets past it" in cli(*pretrain_command(tmp_path / "new", short)).err
    assert "plateau" not in cli(*pretrain_command(tmp_path / "tuned", short | {"model": pretrained})).err


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pretrained", "finetuned"])
def test_a_report_is_drawn_again_from_the_folder_finished_or_not(name, request, tmp_path, cli):
    original = request.getfixturevalue(name)
    run = shutil.copytree(original, tmp_path / name, ignore=shutil.ignore_patterns("report*", "model", "checkpoints"))
    assert cli("report", f"--workdir={run}").out == f"{run / 'report.html'}\n"
    assert (run / "report.html").read_bytes() == (original / "report.html").read_bytes()

    (run / "results.json").unlink()
    with (run / "metrics.jsonl").open("a") as file:
        file.write(json.dumps({"step": 61})[:-3])
    cli("report", f"--workdir={run}")
    assert "has not finished" in (run / "report.html").read_text()
    assert (run / "report/loss.pdf").exists()
    assert "not the folder of a run" in cli("report", f"--workdir={tmp_path}", status=2).err
