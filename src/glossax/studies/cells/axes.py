"""The axes of a study. An axis is a config key, with the list of values that the study's runs give it.

The user lists some under `vary` and `tune`, and some kinds of study add their own.
"""

import math
from collections.abc import Sequence
from typing import Any

from glossax.configs import keys
from glossax.messages import UserError
from glossax.models import huggingface
from glossax.models.model import NO_ENCODER, SIZES
from glossax.storage import files
from glossax.studies.cells.corpora import listed
from glossax.train import checkpoints
from glossax.train.folder.run_folder import RunFolder
from glossax.workflows import model_sources, settings
from glossax.workflows.settings import Values

Axes = dict[str, Sequence[Any]]

STEP = "step"


def given(values: Values, section: str) -> Axes:
    """Returns the values that the user listed for each key of `section`, which is `vary` or `tune`.

    Each value is converted to its key's type: `vary.data.max_examples=10,100` gives `{"data.max_examples": [10, 100]}`.
    """
    config, axes = settings.preset(values["preset"]), {}
    for key, text in settings.section_of(values, section).items():
        if not listed(text):
            continue
        if values[key] is not None or (section == "tune" and values[f"vary.{key}"]):
            raise UserError(f"{key} is given twice: under {section}, and {'vary' if values[key] is None else 'alone'}")
        owner, _, leaf = key.rpartition(".")
        kind = (config[owner] if owner else config).get_type(leaf)
        axes[key] = list(dict.fromkeys(_typed(item, kind, key, section) for item in listed(text)))
    return dict(axes)


def of_kind(values: Values, model: str, count: int, pretraining: Values | None) -> Axes:
    """Returns the axes that this kind of study adds by itself, such as the layers to probe or the checkpoints to use.

    `count` is the number of layers of `model`. `pretraining` is the config of the pretraining run that the study does
    before fine-tuning, or None if it does none.
    """
    kind = values["study"]
    if kind == "random_init":
        pairs = [f"{first}-{first + 1}" if first < count else str(first) for first in range(1, count + 1, 2)]
        return {"random_init": [None, *(listed(values["layers"]) or pairs)]}
    if kind == "probe":
        layers = settings.layer_numbers(values["layers"], "layers", 0, count) if values["layers"] else range(count + 1)
        return {"head.layer": layers, "head.control": [False, True]}
    if kind == "checkpoints":
        return {STEP: _steps(values["steps"], model, pretraining)}
    return {}


def layer_count(model: str) -> int:
    if model in SIZES or model == NO_ENCODER:
        return SIZES[model][0] if model in SIZES else 0
    return huggingface.load_config(model_sources.find_model(model).folder).layers


def _steps(text: str | None, model: str, pretraining: Values | None) -> list[int]:
    wanted = sorted({_typed(item, int, "steps", "") or 0 for item in listed(text)})
    if pretraining is None:
        run = RunFolder(files.local_path(model))
        if run.read_record() is None:
            raise UserError(f"{model} is no run folder with checkpoints; give one as model, or give pretrain.preset")
        for step in wanted:
            run.check_step(step)
        return wanted or [0, *checkpoints.kept_steps(run.checkpoints)]

    last, every = pretraining["train.steps"], pretraining["train.keep_every"]
    if not last:
        raise UserError("a study of checkpoints needs pretrain.train.steps, not epochs")
    if missing := [step for step in wanted if not 0 <= step <= last or (step % every and step != last)]:
        raise UserError(f"pretraining will not keep step {missing[0]}: pretrain.train.keep_every is {every}, of {last}")
    return wanted or [*range(0, last, every), last]


def _typed(text: str, kind: type, key: str, section: str) -> Any:
    if text.lower() == "none" and (kind is not str or keys.find(key.removeprefix("pretrain.")).none_unsets):
        return None
    try:
        if kind is bool:
            return {"true": True, "false": False}[text.lower()]
        if kind is int and not (math.isfinite(float(text)) and float(text).is_integer()):
            raise ValueError
        return int(float(text)) if kind is int else kind(text)
    except (KeyError, ValueError):
        name = f"{section}.{key}" if section else key
        raise UserError(f"{name}: {text!r} is not of type {kind.__name__}") from None
