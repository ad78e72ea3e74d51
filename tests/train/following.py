"""Comparing a run with an unbroken one, and breaking it."""

import pytest

from glossax.train.step import Stepper
from tests.samples import losses, results


def assert_same_run(run, unbroken):
    assert (run / "model/model.safetensors").read_bytes() == (unbroken / "model/model.safetensors").read_bytes()
    assert losses(run) == losses(unbroken)
    assert results(run) == results(unbroken)


def assert_close_losses(run, expected):
    assert [loss for _, loss in losses(run)] == pytest.approx([loss for _, loss in losses(expected)], abs=1e-3)


def at_step(monkeypatch, step, action):
    """Lets `action` change the state just before a step."""
    compile_step = Stepper.compile

    def compile_with_action(self, *examples):
        advance, calls = compile_step(self, *examples), []

        def wrapped(state, batch):
            calls.append(None)
            return advance((action(state) or state) if len(calls) == step else state, batch)

        return wrapped

    monkeypatch.setattr(Stepper, "compile", compile_with_action)
