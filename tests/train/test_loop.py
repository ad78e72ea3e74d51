import dataclasses
import json
import os
import signal
import subprocess
import sys

import pytest
from tensorboardX.proto.event_pb2 import Event

from glossax.tasks.ud.treebank import Treebank
from glossax.train import loop
from glossax.train.checkpoints import Checkpoints
from glossax.train.log import Log
from tests.samples import SAMPLE, finetune_command, losses, metrics, pretrain_command, results, snapshot
from tests.train.following import assert_close_losses, assert_same_run, at_step

# Runs a command, and has the kernel kill it at the given call of a function.
KILLER = """
import importlib, os, signal, sys
module, owner, name, call = sys.argv[1].split(":")
owner = getattr(importlib.import_module(module), owner)
original, calls = getattr(owner, name), []
def fatal(*args, **kwargs):
    calls.append(None)
    if len(calls) == int(call):
        os.kill(os.getpid(), signal.SIGKILL)
    return original(*args, **kwargs)
setattr(owner, name, fatal)
from glossax.cli import main
main(sys.argv[2:])
"""


def test_a_run_killed_several_times_ends_like_an_unbroken_one(pretrained, finetuned, tmp_path, cli):
    command = finetune_command(pretrained, run := tmp_path / "run")

    def kill(where):
        process = subprocess.run([sys.executable, "-c", KILLER, where, *command], capture_output=True, text=True)
        assert process.returncode == -signal.SIGKILL, process.stderr

    kill("glossax.train.batches:Batches:at:16")
    kill("orbax.checkpoint:PyTreeCheckpointHandler:finalize:4")  # the arrays of step 30 are written, not committed
    assert [path for path in (run / "checkpoints").iterdir() if path.name.startswith("30.")]
    kill("glossax.train.folder.run_folder:files:write_json:1")  # between the best weights and the record of them
    with (run / "metrics.jsonl").open("a") as file:
        file.write('{"step": 4')

    assert "resuming from step 30" in cli(*command).err
    assert_same_run(run, finetuned)
    assert sorted(path.name for path in (run / "checkpoints").iterdir()) == ["20", "40", "60", "initial"]


def test_ctrl_c_saves_and_the_same_command_goes_on(pretrained, tmp_path, cli, monkeypatch):
    command, handler = pretrain_command(run := tmp_path / "run"), signal.getsignal(signal.SIGINT)
    with monkeypatch.context() as patch:
        at_step(patch, 27, lambda state: signal.raise_signal(signal.SIGINT))
        assert "saved step 27" in cli(*command, status=130).err
    assert signal.getsignal(signal.SIGINT) is handler
    assert "resuming from step 27" in cli(*command, "--config.train.checkpoint_every=50").err
    assert_same_run(run, pretrained)


@pytest.mark.slow
def test_ctrl_c_during_an_evaluation_takes_no_further_step(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(Log, "write", lambda log, step, values, dev: dev and signal.raise_signal(signal.SIGINT))
    assert "saved step 20;" in cli(*pretrain_command(tmp_path), status=130).err


def test_a_non_finite_loss_stops_the_run_and_replaces_nothing(pretrained, tmp_path, cli, monkeypatch):
    run, good = tmp_path / "run", {}

    def poison(state):
        good.update(snapshot(run / "checkpoints") | snapshot(run / "model"))
        state.params["head"]["tagger"]["bias"] *= float("nan")

    at_step(monkeypatch, 30, poison)  # a step that would be saved
    outcome = cli(*finetune_command(pretrained, run), status=1)
    assert "non-finite loss (nan) at step 30" in outcome.err
    assert f"{run}@20 is the last checkpoint" in outcome.err
    assert snapshot(run / "checkpoints") | snapshot(run / "model") == good
    assert not (run / "results.json").exists()


def test_the_best_model_is_kept_and_patience_stops_the_run(pretrained, tmp_path, cli, monkeypatch):
    train, scores = loop.train, iter([1.0, 3.0, 3.0, 2.0, 9.0])

    def train_with_scores(job, *rest):
        train(dataclasses.replace(job, evaluate=lambda model: {"las": next(scores)}), *rest)

    monkeypatch.setattr(loop, "train", train_with_scores)
    changes = {"train.eval_every": 10, "train.patience": 2}
    outcome = cli(*finetune_command(pretrained, run := tmp_path / "run", changes))
    assert "stopped early at step 40" in outcome.err
    assert (results(run)["best_step"], metrics(run)[-1]["step"]) == (20, 40)
    cli("export", f"--model={run}@20", f"--output={tmp_path / 'at20'}")
    assert (tmp_path / "at20/model.safetensors").read_bytes() == (run / "model/model.safetensors").read_bytes()


def test_an_evaluation_saves_if_the_last_checkpoint_is_old(pretrained, tmp_path, cli, monkeypatch):
    saved, save = [], Checkpoints.save
    monkeypatch.setattr(loop, "_SECONDS_WORTH_SAVING", 0)
    monkeypatch.setattr(
        Checkpoints, "save", lambda self, step, *a, **k: (saved.append(step), save(self, step, *a, **k))
    )
    cli(*pretrain_command(tmp_path))
    assert saved == [20, 40, 60]
    assert_same_run(tmp_path, pretrained)


@pytest.mark.parametrize("stop", [None, 25])
def test_dev_results_are_those_of_the_best_model_and_not_the_last(stop, pretrained, tmp_path, cli, monkeypatch):
    train, scores = loop.train, iter([3.0, 2.0, 1.0])

    def train_with_scores(job, *rest):
        train(dataclasses.replace(job, evaluate=lambda model: job.evaluate(model) | {"las": next(scores)}), *rest)

    monkeypatch.setattr(loop, "train", train_with_scores)
    command = finetune_command(pretrained, run := tmp_path / "run")
    if stop:
        with monkeypatch.context() as patch:
            at_step(patch, stop, lambda state: signal.raise_signal(signal.SIGINT))
            cli(*command, status=130)
    cli(*command)
    (written,) = (run / "predictions").iterdir()
    first, last = (cli("predict", f"--model={run}@{step}", f"--input={SAMPLE / 'dev.conllu'}").out for step in (20, 60))
    assert written.read_text() == first != last


@pytest.mark.parametrize(
    ("task", "mesh", "most_bytes"),
    [
        ("mlm", {"mesh.fsdp": 8}, 0.14),
        ("ud", {"mesh.fsdp": 2, "mesh.tensor": 2}, 0.5),
        ("ensemble", {"mesh.fsdp": 4}, 0.5),
    ],
)
def test_eight_devices_equal_one(task, mesh, most_bytes, pretrained, tmp_path, cli):
    run = tmp_path / "run"
    if task == "mlm":
        one, command = pretrained, pretrain_command(run, mesh)
    else:
        # Rounding sooner or later puts a unit of the parser on the other side of its LeakyReLU's kink. From there the
        # runs drift apart, to 0.01 in 40 steps (with GELU instead, they stay within 2e-6), so this one is short.
        short = {"train.steps": 12}
        if task == "ensemble":
            short |= {"train.learning_rate": None, "head.width": 16, "head.members": 2, "train.steps": 6}
        preset = "pos" if task == "ensemble" else "ud"
        cli(*finetune_command(pretrained, one := tmp_path / "one", short, preset))
        command = finetune_command(pretrained, run, short | mesh, preset)
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "8"}
    process = subprocess.run(
        [sys.executable, "-m", "glossax", *command], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert "devices: 8 x cpu" in process.stderr
    assert_close_losses(run, one)
    assert results(run)["dev"] == pytest.approx(results(one)["dev"], rel=0.01)
    assert metrics(run)[0]["state_bytes_per_device"] < most_bytes * metrics(one)[0]["state_bytes_per_device"]


@pytest.mark.slow
def test_a_log_leaves_an_installed_torch_unimported_and_importable(tmp_path):
    (tmp_path / "torch.py").write_text("print('imported'); Tensor = None")
    program = (
        "import pathlib; from glossax.train import log; from glossax.train.folder import run_folder;"
        "log.Log(run_folder.RunFolder(pathlib.Path('run')), done=0, steps=1).close(); print('logged'); import torch"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "logged\nimported\n"


def test_tensorboard_has_the_logged_losses(finetuned):
    (path,) = (finetuned / "tensorboard").iterdir()
    data, logged = path.read_bytes(), []
    while data:
        # A record is its length, a checksum, the event and another checksum.
        size = int.from_bytes(data[:8], "little")
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        logged += [value.simple_value for value in event.summary.value if value.tag == "train/loss"]
    assert logged == pytest.approx([loss for _, loss in losses(finetuned)])


@pytest.mark.parametrize(("higher_is_better", "best_step"), [(True, 4), (False, 6)])
def test_a_task_says_which_way_is_better_and_a_tie_goes_to_the_later_model(
    higher_is_better, best_step, pretrained, tmp_path, cli, monkeypatch
):
    train, scores = loop.train, iter([3.0, 3.0, 2.0])

    def train_with_scores(job, *rest):
        train(dataclasses.replace(job, evaluate=lambda model: {"las": next(scores)}), *rest)

    monkeypatch.setattr(loop, "train", train_with_scores)
    monkeypatch.setattr(Treebank, "higher_is_better", higher_is_better)
    cli(*finetune_command(pretrained, tmp_path, {"train.steps": 6, "train.eval_every": 2}))
    assert results(tmp_path)["best_step"] == best_step


def test_the_best_model_agrees_with_the_log_if_a_repeat_scores_otherwise(pretrained, tmp_path, cli, monkeypatch):
    """As on a GPU, where a run that goes back to a checkpoint does not take quite the same steps again."""
    train, scores = loop.train, iter([5.0, 4.0])

    def train_with_scores(job, *rest):
        train(dataclasses.replace(job, evaluate=lambda model: {"las": next(scores)}), *rest)

    monkeypatch.setattr(loop, "train", train_with_scores)
    command = finetune_command(pretrained, run := tmp_path / "run", {"train.steps": 2})
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Checkpoints, "save", lambda *_, **__: sys.exit("killed after the best model was written"))
        cli(*command)
    cli(*command)
    assert json.loads((run / "model/best.json").read_text())["score"] == metrics(run)[-1]["dev"]["las"] == 4.0
