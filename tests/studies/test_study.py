"""The mechanism under every study."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import glossax
from glossax.cli.config_flags import parse_config
from glossax.configs import common
from glossax.studies.cells import plan, worker
from glossax.train.log import Log
from glossax.workflows.defaults import Defaults
from glossax.workflows.settings import checked_values, flatten
from tests.samples import SAMPLE, awkward, finetune_command, results, snapshot, study_command

FAST = {"task": "pos", "train.steps": 10, "train.eval_every": 10}


def test_a_grid_is_tuned_on_dev_survives_a_failure_and_is_extended(pretrained, study, tmp_path, cli):
    keys = FAST | {"model": pretrained, "data.test": awkward("04"), "train.learning_rate": None}
    keys |= {"train.head_learning_rate": 1e-3, "tune.train.learning_rate": "1e30,0,1e-3"}
    outcome = study("grid", tmp_path, keys, status=1)
    assert "\n3 runs, 3 to do:\n" in outcome.err
    assert "1 run failed" in outcome.err
    assert "training diverged" in results(tmp_path)["warnings"][0]
    _, *finished = cells = results(tmp_path)["cells"]
    assert [cell["status"] for cell in cells] == ["failed", "finished", "finished"]
    best = max(finished, key=lambda cell: cell["dev"]["upos"])
    (row,) = results(tmp_path)["tables"]["scores"]
    assert float(row["chosen train.learning_rate"]) == best["tuned"]["train.learning_rate"] == 1e-3

    # It is an ordinary run folder, with predictions and without weights.
    run = tmp_path / "cells" / best["name"]
    assert results(run)["test"] == best["test"]
    assert len(list((run / "predictions").iterdir())) == 2
    assert "weights of the run" in cli("export", f"--model={run}", f"--output={tmp_path / 'out'}", status=2).err

    before = snapshot(run)
    keys |= {"tune.train.learning_rate": None, "train.learning_rate": 1e-3, "seeds": 2, "keep_weights": True}
    assert "\n2 runs, 1 to do:\n" in study("grid", tmp_path, keys).err
    assert snapshot(run) == before
    scores = [cell["dev"]["upos"] for cell in results(tmp_path)["cells"]]
    (row,) = results(tmp_path)["tables"]["scores"]
    assert (row["dev upos"], row["dev upos sd"]) == pytest.approx((np.mean(scores), abs(np.diff(scores)[0]) / 2**0.5))
    assert glossax.load(tmp_path / "cells" / results(tmp_path)["cells"][1]["name"]).predict(["a"])

    before = snapshot(tmp_path)
    assert "train.steps: was 10, now 11" in study("grid", tmp_path, keys | {"train.steps": 11}, status=2).err
    assert "holds a study" in cli(*finetune_command(pretrained, tmp_path), status=2).err
    assert snapshot(tmp_path) == before


def test_shards_share_out_a_few_shot_curve_and_its_differences_are_paired(pretrained, study, tmp_path):
    keys = FAST | {"model": pretrained, "vary.data.max_examples": "2,1e3"}
    assert "the tables lack 1 unfinished run" in study("grid", tmp_path, keys, "--shard=1/2").err
    assert [cell["status"] for cell in results(tmp_path)["cells"]] == ["unfinished", "finished"]
    study("grid", tmp_path, keys, "--shard=0/2")
    few, many = results(tmp_path)["tables"]["scores"]
    gain = "upos against the first row"
    assert many[gain] == pytest.approx(many["dev upos"] - few["dev upos"], abs=1e-4)
    assert 0 < many[f"{gain} low"] < many[gain] < many[f"{gain} high"]
    (finding,) = results(tmp_path)["findings"]
    assert f"Its dev upos is {many['dev upos']:.2f}" in finding
    assert f"which is {many[gain]:+.2f} [" in finding
    assert (tmp_path / "report/upos-against-data-max-examples.pdf").exists()
    config = parse_config("grid", study_command("grid", tmp_path, keys)[3:])
    assert glossax.study(config, tmp_path) == results(tmp_path)


def test_a_study_knows_its_model_by_content(pretrained, finetuned, study, tmp_path, monkeypatch):
    first, second = tmp_path / "first", tmp_path / "second"
    shutil.copytree(pretrained, first / "model")
    keys = FAST | {"seeds": 2}

    def interrupt(log, step, values):
        if step == 5 and list(first.glob("study/cells/*/results.json")):
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Log, "advance", interrupt)
        study("grid", first / "study", keys | {"model": first / "model"}, status=130)
    first.rename(second)
    outcome = study("grid", second / "study", keys := keys | {"model": second / "model"})
    assert "\n2 runs, 1 to do:\n" in outcome.err
    assert "resuming from step" in outcome.err

    shutil.rmtree(second / "model")
    shutil.copytree(finetuned, second / "model")
    assert "model: its files have changed" in study("grid", second / "study", keys, status=2).err


def test_a_study_saves_on_sigterm_survives_a_killed_cell_and_resumes(pretrained, study, tmp_path):
    keys = {"model": pretrained, "task": "pos", "train.steps": 200, "train.eval_every": 200, "train.log_every": 1}
    command = [sys.executable, "-m", "glossax", *study_command("grid", tmp_path, keys)]

    def started(condition):
        process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        while not condition(process):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        return process

    def children(process):
        return subprocess.run(["pgrep", "-P", str(process.pid), "-f", worker.__name__], capture_output=True).stdout

    process = started(children)
    os.kill(int(children(process)), signal.SIGKILL)
    assert "failed: its process ended with status -9" in process.communicate()[1]
    assert process.returncode == 1

    process = started(lambda _: any(path.stat().st_size for path in tmp_path.glob("cells/*/metrics.jsonl")))
    (run,) = tmp_path.glob("cells/pos-*")
    assert worker.Job(str(tmp_path), run.name, {}, [], False).lock(wait=False) is None
    process.terminate()
    assert "the same command resumes the study" in process.communicate()[1]
    assert "resuming from step" in study("grid", tmp_path, keys).err
    assert results(tmp_path)["finished"] == 1


@pytest.mark.parametrize(
    ("preset", "keys", "message"),
    [
        ("grid", {"task": "pos,poetry"}, "unknown task 'poetry'"),
        ("grid", {"task": "pos,ner"}, "train.conllu: no word has a gold tag"),
        ("grid", {"model": "tiny,no/such/model"}, "unknown model"),
        ("grid", {"vary.train.warmup": "0.1,7"}, "train.warmup must be"),
        ("grid", {"vary.data.max_examples": "1,many"}, "'many' is not of type int"),
        ("grid", {"vary.train.steps": "1,2"}, "train.steps is given twice"),
        ("grid", {"vary.train.epoch": "1"}, "did you mean 'vary.train.epochs'"),
        ("grid", {"head.crf": True}, "no task of this study has the key head.crf"),
        ("grid", {"pretrain.train.steps": 5}, "needs pretrain.preset"),
        ("grid", {"pretrain.preset": "tiny"}, "under pretrain: no training data"),
        ("grid", {"seeds": 10**6}, "the limit is 10,000"),
        ("transfer", {}, "no targets"),
        ("transfer", {"targets.x.test": awkward("04"), "targets.x.parallel": awkward("01")}, "are not parallel"),
        ("random_init", {"data.test": awkward("04"), "layers": "1,3"}, "'3' is no layer"),
        ("checkpoints", {}, "tiny is no run folder"),
        ("probe", {"layers": "0-3"}, "from 0 to 2"),
    ],
)
def test_a_mistake_in_any_cell_is_refused_before_the_first(preset, keys, message, study, tmp_path):
    parallel = {"data.parallel": SAMPLE / "dev.conllu"} if preset == "transfer" else {}
    assert message in study(preset, tmp_path, {"model": "tiny"} | parallel | keys, status=2).err
    assert not list(tmp_path.iterdir())


def test_chapter_7_plans_its_runs(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    paths = {value for value in flatten(glossax.config("chapter7").to_dict()).values() if "/" in str(value)}
    for number, path in enumerate(map(tmp_path.joinpath, sorted(paths))):
        path.parent.mkdir(parents=True, exist_ok=True)
        sample = awkward("11" if "wikiann" in path.parts else "05").read_text()
        path.write_text(sample + "\n" * number)
    lines = cli("study", "--config=chapter7", "--config.model=base", "--workdir=run", "--dry_run").out.splitlines()
    assert len(lines) == (4 * 2 + 3) * 7 * 3
    assert "task=ner source=ar_wikiann model=base random_init=11-12" in json.dumps(lines)
    assert not (tmp_path / "run").exists()


def test_an_extended_study_keeps_the_defaults_that_it_began_with(pretrained, study, tmp_path, monkeypatch):
    keys, finetuning = FAST | {"model": pretrained}, common.finetuning
    study("grid", tmp_path, keys)

    def improved(*arguments, **head):
        config = finetuning(*arguments, **head)
        config.train.warmup = 0.5
        return config

    monkeypatch.setattr(common, "finetuning", improved)
    assert "\n2 runs, 1 to do:\n" in study("grid", tmp_path, keys | {"seeds": 2}).err
    configs = [json.loads(path.read_text())["config"] for path in tmp_path.glob("cells/*/config.json")]
    assert [config["train"]["warmup"] for config in configs] == [0.1, 0.1]

    # Release 0.1.0 stored no defaults, so a change to a preset of the user's own can only be found in the runs.
    record = json.loads((tmp_path / "config.json").read_text())
    record["defaults"]["pos"]["train.warmup"] = 0.5
    (tmp_path / "config.json").write_text(json.dumps(record))
    assert "train.warmup: was 0.1, now 0.5" in study("grid", tmp_path, keys | {"seeds": 3}, status=2).err


def test_a_study_of_little_data_holds_some_out_only_if_it_needs_dev_scores(pretrained, tmp_path):
    def dev_shares(*flags):
        config = parse_config("grid", [f"--config.model={pretrained}", f"--config.data.train={few}", *flags])
        cells = plan.Planner(checked_values(config, "study"), tmp_path, Defaults()).cells()
        return {cell.values["data.dev_share"] for cell in cells}

    few, test = SAMPLE / "dev.conllu", f"--config.data.test={SAMPLE / 'train.conllu'}"
    assert dev_shares(test) == {None}
    assert dev_shares() == dev_shares(test, "--config.tune.train.warmup=0.1,0.2") == {0.3}
