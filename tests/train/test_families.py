"""Every backbone and objective trains in the one loop, and so resumes and shards."""

import json
import os
import signal
import subprocess
import sys

import pytest

from glossax.models import model
from tests.backbones import RUNS
from tests.samples import ROOT, SAMPLE, command
from tests.train.following import assert_close_losses, assert_same_run, at_step

pytestmark = pytest.mark.slow

SIZE = (1, 32, 4)  # compiling is the cost, and it grows with the layers

ON_EIGHT_DEVICES = f"""
import json, sys
from glossax.cli import main
from glossax.models import model
from glossax.report.render import page
model.SIZES["tiny"], page.write = {SIZE}, lambda *_: None
sys.exit(max(main([*one, "--config.mesh.fsdp=2", "--config.mesh.tensor=2"]) for one in json.loads(sys.argv[1])))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("families")


def pretrain(preset, family, workdir, dev):
    keys = {"architecture": family, "vocab.size": 200, "data.max_length": 32, "data.dev": dev, "train.log_every": 1}
    keys |= {"data.train": SAMPLE / "raw.txt", "train.batch_size": 8, "train.steps": 4}
    if family == "xmod":
        keys |= {"data.train": f"{SAMPLE / 'raw.txt'},{SAMPLE / 'dev.conllu'}"}
    return command("pretrain", preset, workdir, keys)


@pytest.fixture(scope="module")
def sharded(folder):
    commands = [pretrain(*run, folder / f"sharded-{'-'.join(run)}", "none") for run in RUNS]
    flags = f"{os.environ['XLA_FLAGS']} --xla_force_host_platform_device_count=8"
    environment = os.environ | {"XLA_FLAGS": flags, "JAX_PLATFORMS": "cpu"}
    done = subprocess.run(
        [sys.executable, "-c", ON_EIGHT_DEVICES, json.dumps(commands)],
        env=environment,
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize(("preset", "family"), RUNS)
def test_a_resumed_run_and_one_on_eight_devices_equal_an_unbroken_one(
    preset, family, folder, sharded, cli, monkeypatch
):
    monkeypatch.setitem(model.SIZES, "tiny", SIZE)
    unbroken, resumed = (folder / f"{name}-{preset}-{family}" for name in ("unbroken", "resumed"))
    cli(*pretrain(preset, family, unbroken, "none"))
    with monkeypatch.context() as patch:
        at_step(patch, 2, lambda state: signal.raise_signal(signal.SIGINT))
        cli(*pretrain(preset, family, resumed, "none"), status=130)
    assert "resuming from step" in cli(*pretrain(preset, family, resumed, "none")).err
    assert_same_run(resumed, unbroken)
    assert_close_losses(folder / f"sharded-{preset}-{family}", unbroken)
