"""A missing device, and memory running out."""

import json
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from glossax import UserError, load
from glossax.devices import hardware, hosts
from glossax.studies.cells import worker
from glossax.workflows.inference import predict
from glossax.workflows.training import pretrain
from tests.models.test_hub import CONFIG
from tests.samples import SAMPLE, finetune_command, pretrain_command

PREDICT = ["predict", "--model=owner/model", f"--input={SAMPLE / 'dev.conllu'}"]
TOO_MANY_BYTES = 2**60  # more than any address space


def on_the_host(*_):
    np.empty(TOO_MANY_BYTES, np.uint8)


def on_the_device(*_):
    jnp.zeros(TOO_MANY_BYTES // 4).block_until_ready()


def behind_another_error(*_):
    try:
        on_the_host()
    except Exception as error:
        raise UserError(f"the file cannot be read: {error}") from None


@pytest.mark.parametrize("allocate", [on_the_host, on_the_device, behind_another_error])
def test_memory_running_out_is_one_line_with_a_remedy_that_suits_the_command(allocate, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(pretrain, "pretrain", allocate)
    monkeypatch.setattr(predict, "predict", allocate)
    (training,) = cli(*pretrain_command(tmp_path), status=1).err.splitlines()
    (predicting,) = cli(*PREDICT, status=1).err.splitlines()
    for line in (training, predicting):
        assert line.startswith("error: memory ran out (")
    assert ("train.accumulation" in training, "train.accumulation" in predicting) == (True, False)


def test_another_failure_of_xla_is_not_taken_for_memory(cli, monkeypatch):
    def fail(*_):
        raise jax.errors.JaxRuntimeError("INTERNAL: something else")

    monkeypatch.setattr(predict, "predict", fail)
    with pytest.raises(jax.errors.JaxRuntimeError):
        cli(*PREDICT)


@pytest.mark.parametrize("allocate", [on_the_host, on_the_device])
def test_a_cell_that_runs_out_of_memory_leaves_the_same_line(allocate, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(worker, "_execute", allocate)
    job = worker.Job(str(tmp_path), "cell", {}, [], False)
    job.failure.parent.mkdir()
    worker.execute(job)
    (line,) = job.failure.read_text().splitlines()
    assert line.startswith("memory ran out (") and "train.accumulation" in line
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "error",
    [
        AssertionError(),  # what JAX raises for CUDA on a machine with no GPU
        RuntimeError(
            "Unable to initialize backend 'cuda': no supported devices found\nand more (set JAX_PLATFORMS='')"
        ),
    ],
)
def test_a_missing_device_is_one_line_before_any_download(error, cli, tmp_path, tmp_path_factory, monkeypatch):
    def no_devices():
        raise error

    monkeypatch.setenv("JAX_PLATFORMS", "cuda")
    monkeypatch.setattr(jax, "devices", no_devices)
    # Only its config is fetched, which says whether it is an ONNX export and so needs no device.
    (config := tmp_path_factory.mktemp("hub") / "config.json").write_text(json.dumps(CONFIG))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: config)
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: pytest.fail("a model was downloaded"))
    monkeypatch.setattr("glossax.text.sources.treebanks.download", lambda *_: pytest.fail("data was downloaded"))
    hosts.start.cache_clear()
    for command in (PREDICT, finetune_command("owner/model", tmp_path / "run", {"data.train": "ud:wo_wtb/train"})):
        (line,) = cli(*command, status=2).err.splitlines()
        assert "JAX_PLATFORMS=cuda asks for" in line and "set JAX_PLATFORMS=cpu" in line
    assert not list(tmp_path.iterdir())
    with pytest.raises(UserError, match="JAX_PLATFORMS=cuda asks for"):
        load("owner/model")


def test_a_mesh_that_cannot_be_made_is_refused_before_any_download(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("glossax.text.sources.treebanks.download", lambda *_: pytest.fail("data was downloaded"))
    keys = {"data.train": "ud:wo_wtb/train", "mesh.fsdp": 7}
    for command in (pretrain_command(tmp_path, keys), finetune_command("owner/model", tmp_path, keys)):
        assert "must divide the number of devices" in cli(*command, status=2).err


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="an accelerator refuses a step by itself")
@pytest.mark.slow
def test_a_step_that_the_machine_cannot_hold_is_not_begun(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "_host_memory", lambda: 1000)
    assert "memory ran out (a step needs" in cli(*pretrain_command(tmp_path), status=1).err
    assert not (tmp_path / "metrics.jsonl").exists()


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="this machine has the device")
def test_jax_itself_is_asked_in_another_process_for_the_device_of_a_study(study, tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cuda")
    (line,) = study("grid", tmp_path, {"model": "owner/model"}, status=2).err.splitlines()
    assert "JAX_PLATFORMS=cuda asks for" in line


def test_only_training_takes_most_of_a_gpu_at_once(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {"JAX_PLATFORMS": "cpu"})
    seen = []
    for module, name in ((pretrain, "pretrain"), (predict, "predict")):
        monkeypatch.setattr(module, name, lambda *_: seen.append(os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE")) or {})
    cli(*pretrain_command(tmp_path))
    cli(*PREDICT)
    assert seen == [None, "false"]
