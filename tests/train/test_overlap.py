"""What a run does beside its steps on an accelerator. A CPU is made to do the same."""

import threading
import types

import jax
import pytest

from glossax.devices import hardware
from glossax.train import ahead, checkpoints, loop, saving
from glossax.train.folder.run_folder import RunFolder
from glossax.train.meter import Meter
from glossax.train.step import Stepper
from tests.samples import metrics, pretrain_command
from tests.train.following import assert_close_losses, assert_same_run, at_step


@pytest.fixture
def in_background(monkeypatch):
    monkeypatch.setattr(saving, "hardware", types.SimpleNamespace(is_accelerator=lambda: True))


def test_no_step_waits_for_metrics_batches_or_files(in_background, pretrained, tmp_path, cli, monkeypatch):
    events, has_gone_on, seen = [], threading.Event(), {}
    save_best, read = RunFolder.save_best, Meter._read

    def slow_save(run, model, best):
        assert has_gone_on.wait(120)
        save_best(run, model, best)

    def go_on(state):
        seen["committed"] = checkpoints.kept_steps(tmp_path / "checkpoints")
        has_gone_on.set()

    def compile_and_note(self, *examples, compile_step=Stepper.compile):
        advance = compile_step(self, *examples)

        def noted(state, batch):
            events.append("step")
            with jax.transfer_guard_device_to_host("disallow_explicit"):
                return advance(state, batch)

        return noted

    monkeypatch.setattr(Stepper, "compile", compile_and_note)
    at_step(monkeypatch, 35, go_on)
    monkeypatch.setattr(Meter, "_read", lambda meter, pending: (events.append(pending.step), read(meter, pending))[1])
    monkeypatch.setattr(RunFolder, "save_best", slow_save)
    monkeypatch.setattr(ahead, "worker_count", lambda pieces: 1)
    cli(*pretrain_command(tmp_path, {"train.checkpoint_every": 20}))

    assert events[:6] == ["step", "step", 1, "step", 2, "step"]
    assert seen == {"committed": []}  # fifteen steps after its own, the checkpoint still waited for the best model
    assert_same_run(tmp_path, pretrained)


def test_a_checkpoint_is_not_committed_if_its_best_model_fails(in_background, pretrained, tmp_path, cli, monkeypatch):
    command, save_best = pretrain_command(tmp_path, {"train.checkpoint_every": 20}), RunFolder.save_best

    def failing(run, model, best):
        if best.step == 60:
            raise OSError("No space left on device")
        save_best(run, model, best)

    with monkeypatch.context() as patch:
        patch.setattr(RunFolder, "save_best", failing)
        assert "the disk filled up" in cli(*command, status=1).err
    assert "resuming from step 40" in cli(*command).err
    assert_same_run(tmp_path, pretrained)


def test_the_best_model_is_written_once_if_no_checkpoint_is_due(pretrained, tmp_path, cli, monkeypatch):
    written, save_best = [], RunFolder.save_best
    monkeypatch.setattr(loop, "_SECONDS_WORTH_SAVING", float("inf"))
    monkeypatch.setattr(RunFolder, "save_best", lambda *both: (written.append(both[2].step), save_best(*both)))
    cli(*pretrain_command(tmp_path))
    assert len(written) == 1
    assert_same_run(tmp_path, pretrained)


def test_a_step_that_does_not_fit_is_split_until_it_does(pretrained, tmp_path, cli, monkeypatch):
    sizes, needed = [], Stepper.bytes_needed
    monkeypatch.setattr(Stepper, "bytes_needed", lambda *both: (sizes.append(needed(*both)), sizes[-1])[1])
    monkeypatch.setattr(hardware, "memory_limit", lambda: sizes[0] - 1)
    monkeypatch.setattr(hardware, "peak_flops", lambda mesh: 1e12)
    outcome = cli(*pretrain_command(tmp_path))
    assert f"accumulated over {2 ** (len(sizes) - 1)} passes" in outcome.err
    assert_close_losses(tmp_path, pretrained)  # with dropout on

    # Two layers of 12 x 128^2 weights, attention over 32 pieces, and a head at 15% of them, with 400 pieces to choose.
    flops, line = 2 * (6 * 12 * 128**2 + 12 * 128 * 32) + 6 * 0.15 * 128 * (128 + 400), metrics(tmp_path)[5]
    assert line["mfu"] == pytest.approx(100 * line["tokens_per_second"] * flops / 1e12)
    assert "MFU" in outcome.err
