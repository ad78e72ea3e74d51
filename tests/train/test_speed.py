import itertools
import types

import pytest

import glossax
from glossax.devices import sharding
from glossax.models.config import EncoderConfig
from glossax.train import speed
from glossax.workflows.settings import read_settings


def test_slow_first_steps_do_not_set_the_speed(monkeypatch):
    compiling, steps = 3, itertools.chain([0.5, 0.3, 0.3, 0.1, 0.3, 0.3, 0.3], itertools.repeat(0.1))
    readings = (reading for seconds in itertools.chain([compiling], steps) for reading in (0, seconds))
    monkeypatch.setattr(speed, "time", types.SimpleNamespace(perf_counter=readings.__next__))
    config = glossax.config("ud_plain")
    config.data.train = "unread"
    model = EncoderConfig(vocab_size=128, width=8, layers=1, heads=1, mlp_width=8, position_count=8)

    measured = speed.measure(model, read_settings(config, "finetune").train, 8, sharding.make_mesh())
    assert measured == pytest.approx((4 * 8 * model.training_flops(8) / 0.1, compiling))
