"""Locks, buckets, and checkpoints that have come to harm."""

import contextlib
import shutil
import signal
import subprocess
import sys

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
import pytest

from glossax.messages import UserError
from glossax.storage import buckets
from glossax.storage.buckets import Store
from glossax.text.sources import locate
from glossax.train import checkpoints
from glossax.train.folder import locks
from glossax.train.step import State
from tests import bucket
from tests.samples import SAMPLE, finetune_command, losses, pretrain_command, snapshot
from tests.train.following import assert_same_run, at_step

HOLDER = """
import sys, pathlib, glossax.train.folder.locks as l
with l.file_lock(pathlib.Path(sys.argv[1])): print(); input()
"""


def test_a_living_process_keeps_others_out_and_a_dead_one_does_not(cli, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", HOLDER, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        assert "another process is working" in cli(*pretrain_command(tmp_path), status=2).err
        holder.kill()
    with locks.file_lock(tmp_path):
        assert [path.name for path in tmp_path.iterdir()] == [".lock"]
    assert not list(tmp_path.iterdir())


def test_a_lease_holds_while_it_is_renewed_and_lapses_when_it_is_not(tmp_path, monkeypatch):
    bucket.install(tmp_path, monkeypatch)
    monkeypatch.setattr(locks, "RENEWAL_SECONDS", 0.3)
    store = Store("bucket://b/run")
    with locks.lease(store) as check:
        with pytest.raises(UserError, match="another process, on"), locks.lease(store):
            pass
        check()
    store.write(".lock", b"a-host-that-has-died 3f2504e0-4f89-41d3-9a0c-0305e82c3301 17.5")
    with locks.lease(store) as check:
        store.write(".lock", b"another that took over")
        with pytest.raises(OSError, match="taken over"):
            check()
    assert store.read(".lock") == b"another that took over"


@pytest.mark.parametrize("content", [b"", b"mine"])
def test_a_users_file_with_the_locks_name_stays(content, tmp_path, monkeypatch):
    (own := tmp_path / ".lock").write_bytes(content)
    with locks.file_lock(tmp_path), pytest.raises(UserError, match="another process"), locks.file_lock(tmp_path):
        pass
    assert own.read_bytes() == content

    bucket.install(tmp_path, monkeypatch)
    (store := Store("bucket://b/run")).write(".lock", content)
    with pytest.raises(UserError, match="not written by glossax"), locks.lease(store):
        pass
    assert store.read(".lock") == content


def test_data_in_a_bucket_is_fetched_once_and_again_when_it_changes(tmp_path, monkeypatch, capsys):
    bucket.install(tmp_path, monkeypatch)
    store = Store("bucket://b/text")
    for name in ("a.txt", "b.txt", "sub/c.md"):
        store.write(name, name.encode())

    def read(source):
        return [path.read_text() for path in locate.resolve(source)]

    assert read("bucket://b/text/") == ["a.txt", "b.txt", "sub/c.md"]
    assert read("bucket://b/text/*.txt, bucket://b/text/sub") == ["a.txt", "b.txt", "sub/c.md"]
    capsys.readouterr()
    assert read("bucket://b/text/a.txt") == ["a.txt"]
    assert capsys.readouterr().err == ""
    store.write("a.txt", b"changed")
    assert read("bucket://b/text/a.txt") == ["changed"]
    with pytest.raises(UserError, match="bucket://b/other: no such file"):
        read("bucket://b/other")


def test_a_run_in_a_bucket_resumes_and_is_a_model_source(pretrained, finetuned, cli, tmp_path, monkeypatch):
    written = bucket.install(tmp_path, monkeypatch)
    shutil.copytree(pretrained, tmp_path / "b" / "pretrained")
    shutil.copytree(SAMPLE, tmp_path / "b" / "data")
    keys = {f"data.{split}": f"bucket://b/data/{split}.conllu" for split in ("train", "dev")}
    command = finetune_command("bucket://b/pretrained", "bucket://b/run", keys)
    with monkeypatch.context() as patch:
        at_step(patch, 27, lambda state: signal.raise_signal(signal.SIGTERM))
        cli(*command, status=130)
    outcome = cli(*command)
    assert "resuming from step 27" in outcome.err
    assert "report: bucket://b/run/report.html" in outcome.err

    assert_same_run(run := tmp_path / "b" / "run", finetuned)
    assert [name for name in written if ".lock" not in name][-1] == "b/run/results.json"
    assert {path.name for path in run.iterdir()} == {path.name for path in finetuned.iterdir()}
    assert "bucket://b/run has already finished" in cli(*command).err
    assert "--workdir=bucket://b/run-2" in cli(*command, "--config.seed=1", status=2).err
    for at in ("", "@0", "@40"):
        ours, theirs = (
            cli("evaluate", f"--model={source}{at}", f"--input={SAMPLE / 'dev.conllu'}").out
            for source in ("bucket://b/run", finetuned)
        )
        assert ours == theirs


def small_state(value):
    return State({"head": jnp.full(4, value, jnp.float32)}, {"count": jnp.zeros(1)})


@pytest.mark.parametrize("in_bucket", [True, False])
def test_opening_the_checkpoints_deletes_unfinished_ones_and_nothing_else(in_bucket, tmp_path, monkeypatch):
    bucket.install(tmp_path, monkeypatch)
    folder = tmp_path / "b" / "checkpoints"
    place = buckets.for_orbax("bucket://b/checkpoints") if in_bucket else folder
    with contextlib.closing(checkpoints.Checkpoints(place, None)) as kept:
        for step in (10, 20, 30):
            kept.save(step, small_state(step))
        kept.wait()
    unfinished = "40" if in_bucket else "40.orbax-checkpoint-tmp"
    for name in ("initial", "my-notes", "deleted-by-me", unfinished):
        (folder / name / "params").mkdir(parents=True)
        (folder / name / "params" / "file").touch()

    with contextlib.closing(checkpoints.Checkpoints(place, None)) as kept:
        step, state = kept.restore_latest(small_state(0))
    assert (step, state.params["head"].tolist()) == (30, [30] * 4)
    assert {path.name for path in folder.iterdir()} == {"20", "30", "initial", "my-notes", "deleted-by-me"}


@pytest.mark.parametrize("in_bucket", [True, False])
def test_pruning_a_checkpoint_spares_a_users_file_in_its_folder(in_bucket, tmp_path, monkeypatch):
    bucket.install(tmp_path, monkeypatch)
    folder = tmp_path / "b" / "checkpoints"
    place = buckets.for_orbax("bucket://b/checkpoints") if in_bucket else folder
    with contextlib.closing(checkpoints.Checkpoints(place, None)) as kept:
        kept.save(10, small_state(10))
        kept.wait()
        (folder / "10" / "notes.txt").write_text("mine")
        for step in (20, 30, 40):
            kept.save(step, small_state(step))
        kept.wait()
    (own,) = folder.rglob("notes.txt")
    assert [path.read_text() for path in own.parent.iterdir()] == ["mine"]
    assert checkpoints.kept_steps(place) == [30, 40]


def test_a_checkpoint_is_not_given_up_because_memory_ran_out_in_reading_it(tmp_path, monkeypatch):
    restore = ocp.PyTreeCheckpointHandler.restore

    def failing(self, path, args):
        if path.parent.name == "20":
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 16 bytes.")
        return restore(self, path, args=args)

    with contextlib.closing(checkpoints.Checkpoints(tmp_path, None)) as kept:
        for step in (10, 20):
            kept.save(step, small_state(step))
        kept.wait()
        monkeypatch.setattr(ocp.PyTreeCheckpointHandler, "restore", failing)
        with pytest.raises(jax.errors.JaxRuntimeError):
            kept.restore_latest(small_state(0))
    assert checkpoints.kept_steps(tmp_path) == [10, 20]


def test_a_torn_checkpoint_falls_back_and_never_to_zero(pretrained, finetuned, cli, tmp_path):
    run = shutil.copytree(finetuned, tmp_path / "run")
    (run / "results.json").unlink()

    def tear(folder):
        largest = max((path for path in folder.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)
        largest.write_bytes(largest.read_bytes()[:100])

    tear(run / "checkpoints" / "60")
    assert "going back to step 40" in cli(*finetune_command(pretrained, run)).err
    assert_same_run(run, finetuned)

    (run / "results.json").unlink()
    for step in (20, 40, 60):
        tear(run / "checkpoints" / str(step))
    before = snapshot(run)
    assert "no earlier one that can" in cli(*finetune_command(pretrained, run), status=2).err
    assert snapshot(run) == before


def test_a_full_disk_is_named_and_timed_checkpoints_let_the_run_go_on(pretrained, cli, tmp_path, monkeypatch):
    command, save = pretrain_command(tmp_path), checkpoints.Checkpoints.save

    def filling(self, step, state, **options):
        if step == 3:
            raise ValueError("RESOURCE_EXHAUSTED: Error writing local file [OS error 28: No space left on device]")
        save(self, step, state, **options)

    with monkeypatch.context() as patch:
        patch.setattr(checkpoints.Checkpoints, "save", filling)
        assert "the disk filled up" in cli(*command, "--config.train.checkpoint_minutes=1e-9", status=1).err
    assert "resuming from step 2" in cli(*command).err
    assert losses(tmp_path) == losses(pretrained)
