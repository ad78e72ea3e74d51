"""The launcher and its worker script, against a made-up cloud."""

import contextlib
import io
import json
import shlex
import shutil
import subprocess
import tomllib

import pytest

from glossax.cli import main
from glossax.tpu import bundle, launch
from glossax.tpu.gcloud import Slice
from tests.samples import PACKAGE

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("flock"), reason="the workers' script needs Linux")]

WHERE = ["--name=slice", "--zone=zone-a", "--project=p"]
NEW = ["--type=v6e-8", "--spot"]
AWKWARD = 'gs://b/it\'s $(touch hacked) `x`; "text"*.txt'
RUN = ["--", "pretrain", "--config=tiny", f"--config.data.train={AWKWARD}", "--workdir=gs://b/run"]


class Cloud:
    def __init__(self, folder):
        self.folder = folder

    def set(self, name, text=""):
        (self.folder / name).write_text(text)

    def lines(self, name):
        return (self.folder / name).read_text().splitlines() if (self.folder / name).exists() else []

    @property
    def resources(self):
        return sorted(path.stem for path in self.folder.glob("*.json"))

    def create_by_hand(self):
        flags = ["--labels=owner=me", "--version=any", "--accelerator-type=v6e-8"]
        subprocess.run(["gcloud", "compute", "tpus", "tpu-vm", "create", "slice", *flags], check=True)


@pytest.fixture
def cloud(programs, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOSSAX_GRACE_SECONDS", "0.5")
    monkeypatch.setattr(launch, "POLL_SECONDS", 0.1)

    def config_values(arguments):
        with contextlib.redirect_stdout(io.StringIO()) as out:
            assert main([*arguments, "--dry_run"]) == 0
        return json.loads(out.getvalue())

    monkeypatch.setattr(bundle, "_config_values", config_values)  # the same, without importing JAX again
    monkeypatch.setattr(bundle, "check_fit", lambda *_: None)  # it compiles, so only its own test has it
    yield Cloud(tmp_path)
    (tmp_path / "go").touch()


@pytest.mark.parametrize("kind", ["tpu-vm", "queued-resources"])
def test_a_preempted_slice_is_recreated_and_worker_0_deletes_it_at_the_end(kind, cloud, cli):
    cloud.set("fates", "preempted finish")
    cloud.set("refuse-1", "There is no more capacity in the zone")
    outcome = cli("tpu", "launch", *WHERE, *NEW, *["--queued"] * (kind != "tpu-vm"), *RUN)
    assert "finished: gs://b/run" in outcome.err
    assert cloud.lines("events") == [f"create {kind}", f"delete {kind} launcher", f"create {kind}", f"delete {kind} 0"]
    assert cloud.resources == []
    for worker in (0, 1):
        assert list(map(json.loads, cloud.lines(f"starts-{worker}"))) == [["-P", "-m", "glossax", *RUN[1:]]] * 2
    assert not list(cloud.folder.rglob("hacked"))
    assert "worker 0 meets the fate finish" in cloud.lines("objects/b/run/logs/last.log")


def test_a_run_that_fails_shows_its_log_and_leaves_nothing_running(cloud, cli):
    cloud.set("fates", "interrupted fail")
    outcome = cli("tpu", "launch", *WHERE, *NEW, *RUN, status=1)
    assert "meets the fate fail" in outcome.err
    assert (cloud.lines("events"), cloud.resources) == (["create tpu-vm", "delete tpu-vm 0"], [])


@pytest.mark.parametrize("has_passphrase", [False, True])
def test_the_code_is_copied_whatever_other_keys_the_ssh_agent_holds(has_passphrase, cloud, tmp_path, monkeypatch):
    key = "ssh-rsa GCLOUD-KEY me@laptop\n"
    (tmp_path / ".ssh").mkdir()
    cloud.set(".ssh/google_compute_engine.pub", key)
    cloud.set("agent", "ssh-rsa OTHER-KEY me@laptop\n" + key * has_passphrase)
    if has_passphrase:
        cloud.set("passphrase")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("SSH_AUTH_SOCK", str(tmp_path / "agent"))
    cloud.create_by_hand()
    cloud.set("code", "sent")
    Slice(name="slice", zone="zone-a", project="p").copy(tmp_path / "code")
    assert cloud.lines("worker-0/code") == cloud.lines("worker-1/code") == ["sent"]


def test_exhausted_quota_is_named(cloud, cli):
    cloud.set("refuse-1", "Quota limit 'TPUV6EPerProjectPerZone' has been exceeded")
    assert "no quota left" in cli("tpu", "launch", *WHERE, *NEW, *RUN, status=1).err
    assert cloud.lines("events") == []


def test_a_slice_that_could_not_delete_itself_is_deleted_before_the_run_starts(cloud, cli):
    cloud.set("no-permission")
    assert "TPU Admin" in cli("tpu", "launch", *WHERE, *NEW, *RUN, status=1).err
    assert (cloud.lines("starts-0"), cloud.resources) == ([], [])


def test_a_detached_run_is_looked_at_left_alone_and_deleted(cloud, cli):
    cloud.set("fates", "wait")
    command = ["tpu", "launch", *WHERE, *NEW, "--detach", *RUN]
    cli(*command)
    assert "already going" in cli(*command).err
    assert "another --name" in cli(*command[:-1], "--workdir=gs://b/other", status=2).err
    assert cli("tpu", "status", *WHERE).out == "slice: READY, v6e-8, 2 workers, created by glossax\nrun: running\n"
    assert "glossax 'pretrain'" in cli("tpu", "logs", *WHERE, "--worker=1").out
    cli("tpu", "delete", *WHERE)
    assert (len(cloud.lines("starts-1")), cloud.resources) == (1, [])


def test_a_slice_from_elsewhere_is_used_and_never_deleted(cloud, cli, tmp_path):
    cloud.create_by_hand()
    cloud.set("fates", "finish preempted")
    (config := tmp_path / "my.py").write_text("import glossax\nget_config = lambda: glossax.config('tiny')\n")
    command = [
        "tpu",
        "launch",
        *WHERE,
        "--",
        "pretrain",
        "--config",
        config,
        "--config.data.train=text",
        "--workdir=run",
    ]
    cli(*command)
    sent = cloud.folder / "worker-1" / bundle.HOME
    assert (sent / "config.py").read_text() == config.read_text()
    assert (sent / "source/glossax/train/loop.py").read_bytes() == (PACKAGE / "train/loop.py").read_bytes()
    assert (sent / "source/glossax/report/render/page.html").is_file()
    dependencies = tomllib.loads((sent / "source/pyproject.toml").read_text())["project"]["dependencies"]
    assert any(one.startswith("jax[tpu]==") for one in dependencies)

    assert "did not create" in cli(*command, status=2).err
    assert "did not create" in cli("tpu", "delete", *WHERE, status=2).err
    assert cloud.lines("events") == ["create tpu-vm"]


def test_a_slice_that_is_busy_with_another_run_is_left_alone(cloud, cli):
    cloud.create_by_hand()
    cloud.set("fates", "wait")
    cli("tpu", "launch", *WHERE, "--detach", *RUN)
    assert "busy with the run in gs://b/run" in cli("tpu", "launch", *WHERE, *RUN[:-1], "--workdir=other", status=2).err


def test_a_dry_run_prints_every_command_and_runs_none(cloud, cli):
    commands = list(map(shlex.split, cli("tpu", "launch", *WHERE, *NEW, "--dry_run", *RUN).out.splitlines()))
    assert [words[4] for words in commands if words[1] == "compute"] == [
        *["describe"] * 2,
        "create",
        "scp",
        *["ssh"] * 3,
    ]
    assert cloud.lines("events") == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([*NEW, *RUN[:-1], "--workdir=run"], "must be a gs:// folder"),
        ([*NEW, *RUN, "--config.data.dev=dev.txt"], "the workers will not have dev.txt"),
        (["--type=v9-8", *RUN], "give its --runtime"),
        (RUN, "give its --type"),
        (NEW, "give the command to run"),
    ],
)
def test_mistakes_create_nothing(arguments, message, cloud, cli):
    assert message in cli("tpu", "launch", *WHERE, *arguments, status=2).err
    assert cloud.lines("events") == []


def test_the_startup_script_deletes_a_slice_only_after_an_idle_hour(cloud, tmp_path):
    """A minute passes at once. The 100th ends the run, and the 160th, when the slice is gone, the script."""
    lock, minutes = tmp_path / "run.lock", tmp_path / "minutes"
    cloud.set(
        "bin/sleep",
        f"#!/bin/sh\necho >>{minutes}; n=$(wc -l <{minutes})\n[ $n != 100 ] || rm {lock}\n[ $n -lt 160 ]\n",
    )
    (tmp_path / "bin/sleep").chmod(0o755)
    script = launch._GUARD.format(deletion=f"wc -l <{minutes}").replace("/tmp/glossax-run.lock", str(lock))
    script = script.replace("setsid nohup bash -c guard </dev/null >/dev/null 2>&1 &", "bash -c guard")
    assert subprocess.check_output(["flock", "--close", lock, "bash", "-c", script], text=True) == "159\n"


def test_the_config_is_checked_here_first(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "did you mean 'train.steps'" in cli("tpu", "launch", *WHERE, *NEW, *RUN, "--config.steps=1", status=2).err
