"""The record that a model keeps of each run that made it. It is shared with the weights, so it names no folders."""

import hashlib
import importlib.metadata
from pathlib import PurePath
from typing import Any

from glossax.configs import PRESETS, keys
from glossax.configs.keys.key import Kind
from glossax.models.model import NO_ENCODER, SIZES, Stage
from glossax.text.sources import locate
from glossax.workflows.settings import Values, named_defaults, preset_values
from glossax.workflows.training.resuming import affects_result


def stage(values: Values, record: dict[str, Any]) -> Stage:
    """The history entry of a run that is starting. `record` is what its `config.json` will hold."""
    defaults = preset_values(values["preset"]) | named_defaults(values, "joint")
    config = {key: value for key, value in values.items() if value not in (None, "") and affects_result(key)}
    data = {key: list(by_file.values()) for key, by_file in record["data_checksums"].items() if by_file}
    config |= {key: ",".join(map(_short, locate.entries(config[key]))) for key in data}
    if not record["model_revision"] and config["model"] not in (*SIZES, NO_ENCODER):
        config["model"] = f"./{_short(config['model'])}"
    config |= {key: _short(config[key]) for key in keys.of_kind(config, Kind.MODEL) if key != "model"}
    return {
        "command": PRESETS[values["preset"]],
        "preset": values["preset"],
        "config": config,
        "changed": [key for key, value in config.items() if value != defaults.get(key)],
        "model_revision": record["model_revision"],
        "precision": record["precision"],
        "data": {key: {"files": len(own), "checksum": _joined(own)} for key, own in data.items()},
        "version": importlib.metadata.version("glossax"),
    }


def outcome(results: dict[str, Any]) -> dict[str, Any]:
    """The fields that are added to a run's history entry when it finishes."""
    scores: dict[str, Any] = {}
    for split in ("dev", "test"):
        if by_task := results.get(f"{split}_by_task"):
            scores |= {f"{name} {split}": own for name, own in by_task.items()}
        elif split in results:
            scores[split] = results[split]
    return {"step": results["best_step"], "scores": scores}


def _short(source: str) -> str:
    return source if locate.is_named(source) else PurePath(source).name or "."


def _joined(checksums: list[str]) -> str:
    return checksums[0] if len(checksums) == 1 else hashlib.sha256("".join(checksums).encode()).hexdigest()
