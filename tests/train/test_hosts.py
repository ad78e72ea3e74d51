"""Two real processes, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from glossax.devices import compilation_cache, hosts
from glossax.messages import UserError
from glossax.train.folder import access
from tests import made_up
from tests.samples import SAMPLE, finetune_command, losses, metrics, pretrain_command, results
from tests.train.following import assert_close_losses


@pytest.fixture
def two():
    started = []

    def start(*arguments):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        shared = os.environ | {"JAX_PLATFORMS": "cpu", hosts.COUNT: "2", hosts.COORDINATOR: address}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command = [sys.executable, "-m", "glossax", *map(str, arguments)]
        started.extend(subprocess.Popen(command, env=shared | {hosts.NUMBER: n}, **options) for n in "01")
        return started[-2:]

    yield start
    for process in started:
        process.kill()
        process.wait()


def finish(processes, status=0):
    outputs = [process.communicate(timeout=600) for process in processes]
    assert [process.returncode for process in processes] == [status] * 2, outputs
    return outputs


def wait_for_step(step, run, processes):
    while not (run / "metrics.jsonl").exists() or (run / "metrics.jsonl").read_text().count("\n") < step:
        assert all(process.poll() is None for process in processes), [one.communicate() for one in processes]
        time.sleep(0.02)


def test_two_hosts_stop_at_one_step_survive_a_kill_and_follow_one_host(pretrained, two, cli, tmp_path):
    command = pretrain_command(run := tmp_path / "run", {"mesh.fsdp": 2, "train.accumulation": 2})
    wait_for_step(5, run, processes := two(*command))
    processes[1].send_signal(signal.SIGTERM)
    (_, leader), (_, follower) = finish(processes, status=130)
    assert "2 x cpu on 2 hosts" in leader
    assert "devices" not in follower
    assert metrics(run)[0]["state_bytes_per_device"] < 0.55 * metrics(pretrained)[0]["state_bytes_per_device"]

    wait_for_step(25, run, processes := two(*command))
    processes[1].kill()
    assert processes[0].wait(timeout=300) != 0
    assert "resuming from step" in cli(*pretrain_command(run)).err
    assert_close_losses(run, pretrained)
    assert [line["sequences"] for line in metrics(run)] == [line["sequences"] for line in metrics(pretrained)]
    assert results(run)["dev"] == pytest.approx(results(pretrained)["dev"], rel=0.01)


def test_two_hosts_train_a_segmenter_within_their_run(pretrained, two, tmp_path):
    keys = {"train.steps": 2, "segmenter.train": None, "segmenter.steps": 2, "data.dev": "none"}
    (train := tmp_path / "train.conllu").write_text(made_up.UNSPACED)
    finish(two(*finetune_command(pretrained, tmp_path / "run", keys | {"data.train": train}, "pos")))
    assert results(tmp_path / "run/segmenter")["best_step"] == 2
    assert "渡船" in json.loads((tmp_path / "run/model/glossax.json").read_text())["segmenter"]["tables"]["tokens"]


def test_two_hosts_fine_tune_evaluate_and_analyse_as_one_does(pretrained, two, cli, tmp_path):
    keys = {"train.steps": 12, "train.batch_size": 7}  # so that the hosts get unequal shares
    cli(*finetune_command(pretrained, one := tmp_path / "one", keys))
    (out, _), (nothing, _) = finish(two(*finetune_command(pretrained, run := tmp_path / "two", keys)))
    assert ("dev: upos" in out, "dev" in nothing) == (True, False)
    assert [loss for _, loss in losses(run)] == pytest.approx([loss for _, loss in losses(one)], abs=1e-3)
    assert results(run)["dev"] == pytest.approx(results(one)["dev"], abs=0.7)

    dev = SAMPLE / "dev.conllu"
    other = made_up.in_georgian(dev, tmp_path)
    arguments = ["similarity", f"--model={run}@12", f"--source={dev}", f"--target={other}", "--json"]
    (out, _), _ = finish(two(*arguments))
    on_one_host = json.loads(cli(*arguments).out)[str(other)]
    assert max(on_one_host) < 0.99
    assert json.loads(out.splitlines()[-1]) == {str(other): pytest.approx(on_one_host, abs=1e-4)}


@pytest.mark.parametrize(
    ("environment", "method"),
    [
        ({}, None),
        ({"SLURM_NTASKS": "4"}, None),
        ({"SLURM_NTASKS": "1", "SLURM_STEP_NODELIST": "a"}, None),
        ({"SLURM_NTASKS": "4", "SLURM_STEP_NODELIST": "a"}, "slurm"),
        ({"SLURM_NTASKS": "4", "SLURM_STEP_NODELIST": "a", hosts.COUNT: "1"}, None),
    ],
)
def test_the_distributed_runtime_is_wanted_only_where_there_are_several_processes(environment, method, monkeypatch):
    monkeypatch.setattr(os, "environ", environment | {"JAX_PLATFORMS": "cpu"})
    wanted = hosts.wanted()
    assert (wanted and wanted["cluster_detection_method"]) == method


@pytest.mark.parametrize(
    ("flags", "tasks_per_node", "visible", "expected"),
    [
        ("--ntasks-per-node=4 --gpus-per-node=4", "4(x2)", "0,1,2,3", [[0], [1], [2], [3]]),
        ("--ntasks-per-node=4 --gpus-per-task=1", "4(x2)", "0", [[0]] * 4),
        ("--ntasks-per-node=2 --gpus-per-task=2", "2(x2)", "2,3", [[0, 1]] * 2),
        ("--ntasks-per-node=1 --gpus-per-node=4", "1(x2)", "4,5,6,7", [[0, 1, 2, 3]]),
        ("--ntasks=5 --gpus-per-node=4", "3,2", "0,1,2,3", [[0, 1], [2, 3]]),
    ],
)
def test_the_slurm_tasks_of_a_node_share_out_its_gpus(flags, tasks_per_node, visible, expected, monkeypatch):
    """On the second of two nodes. JAX numbers a task's GPUs among those that it sees."""
    environment = {"SLURM_NTASKS": "8", "SLURM_STEP_NODELIST": "n[1-2]", "SLURM_NODEID": "1"}
    environment |= {"SLURM_STEP_TASKS_PER_NODE": tasks_per_node, "CUDA_VISIBLE_DEVICES": visible}
    if "--gpus-per-task" in flags:
        environment["SLURM_GPUS_PER_TASK"] = flags[-1]
    for task, own in enumerate(expected):
        monkeypatch.setattr(os, "environ", environment | {"SLURM_LOCALID": str(task)})
        assert hosts.wanted()["local_device_ids"] == own


def test_several_hosts_keep_compiled_programs_where_all_of_them_look(tmp_path, monkeypatch):
    settings = {"jax_compilation_cache_dir": None}
    monkeypatch.setattr(
        compilation_cache, "jax", SimpleNamespace(config=SimpleNamespace(values=settings, update=settings.__setitem__))
    )
    monkeypatch.setattr(hosts, "are_several", lambda: True)
    compilation_cache.keep()
    assert settings == {"jax_compilation_cache_dir": None}  # a command with no run folder
    with access.opened(tmp_path / "run"):
        compilation_cache.keep()
    assert settings["jax_compilation_cache_dir"].startswith(f"{tmp_path}/run/cache/compiled/")


def test_half_of_the_settings_is_a_mistake(monkeypatch):
    monkeypatch.setenv(hosts.COUNT, "2")
    with pytest.raises(UserError, match=hosts.COORDINATOR):
        hosts.wanted()
