"""Trains a preset for as many steps as fit a time, so that models whose steps differ in cost can be compared."""

import json
import statistics
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

import glossax
from glossax.configs import PRESETS

_TIMED_STEPS = 60


def config_of(preset: str, keys: dict[str, Any]) -> ConfigDict:
    config = glossax.config(preset)
    config.update_from_flattened_dict(keys)
    return config


def train(preset: str, keys: dict[str, Any], minutes: float, workdir: Path) -> dict[str, Any]:
    """Returns the run's results, with its `steps`. The minutes leave out compiling and evaluating."""
    run = glossax.pretrain if PRESETS[preset] == "pretrain" else glossax.finetune
    timed = workdir.with_name(f"{workdir.name}-timed")
    run(config_of(preset, keys | {"train.steps": _TIMED_STEPS, "train.eval_every": _TIMED_STEPS}), timed)
    lines = [json.loads(line) for line in (timed / "metrics.jsonl").read_text().splitlines()]
    steps = round(60 * minutes * statistics.median(line["steps_per_second"] for line in lines[1:]))
    return run(config_of(preset, keys | {"train.steps": steps, "train.eval_every": -(-steps // 5)}), workdir) | {
        "steps": steps
    }
