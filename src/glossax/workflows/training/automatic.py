"""The values that a run chooses for the keys that its config leaves unset. It stores them, and never chooses again."""

import math

from jax.sharding import Mesh

from glossax.configs.keys.words import FROZEN
from glossax.devices import hardware, sharding
from glossax.models.backbone import Backbone
from glossax.models.model import SIZES
from glossax.tasks.pretraining.registry import OBJECTIVES
from glossax.tasks.registry import find_task
from glossax.workflows.settings import Values

# In small pretrained models, ModernBERT's block has scored better. The larger sizes follow the thesis.
_SMALL_SIZES = ("tiny", "small")

# The presets' rates are for 12 layers of width 768.
_BASE_SIZE = 12 * 768
_HIGHEST_RATE = 1e-3

# On an accelerator, a batch grows only while the run keeps enough steps to learn as well. A shorter run takes a minute
# or two anyway. It stops growing when each device is busy, or at so many times the size that the recipe was tuned at.
_ENOUGH_STEPS = 5000
_BUSY_PIECES = 8192
_MOST_GROWTH = 16

# The evaluations of a run that `auto.min_steps` has lengthened, or of the frozen recipe. Both have short epochs.
EVALUATIONS = 5

# Adam's first steps move every weight by the whole rate, which undoes some of what a trained model has learned.
_GENTLE_WARMUP = 100


def architecture(values: Values) -> Values:
    if values["architecture"] or values["model"] not in SIZES:
        return {}
    if values["task"] not in OBJECTIVES:
        return {"architecture": find_task(values["task"]).architecture}
    small, large = OBJECTIVES[values["task"]].architectures
    return {"architecture": small if values["model"] in _SMALL_SIZES else large}


def batch_size(values: Values, rows_in_epoch: float, mesh: Mesh) -> Values:
    """`auto.batch_size`, doubled on an accelerator while that saves time. Steps or a rate that are given keep it."""
    if values["train.batch_size"]:
        return {}
    size = usual = values["auto.batch_size"]
    if hardware.is_accelerator() and not (values["train.steps"] or values["train.learning_rate"]):
        rows = (values["train.epochs"] or values["auto.epochs"]) * rows_in_epoch
        busy = _BUSY_PIECES * sharding.row_shards(mesh) / values["data.max_length"]
        while 2 * size <= min(rows / _ENOUGH_STEPS, busy, _MOST_GROWTH * usual):
            size *= 2
    return {"train.batch_size": size}


def learning_rate(values: Values, encoder: Backbone, stretch: float = 1.0, growth: float = 1.0) -> Values:
    """A rate in inverse proportion to layers times width. Adapters and LoRA always get a small model's rate.

    `stretch` is the factor by which `auto.min_steps` has lengthened the run. It lowers the rate, since at the full rate
    a large model would only memorise so few examples. `growth` is the factor by which the run has enlarged its batch.
    The rate rises with its square root, as suits Adam (Malladi et al. 2022).
    """
    if values["train.learning_rate"] is not None:
        return {}
    base_rate = values["auto.learning_rate"]
    highest = max(_HIGHEST_RATE, base_rate)
    if values["adapter.width"] or values["lora.rank"] or not encoder.layers:
        return {"train.learning_rate": highest}
    rate = base_rate * _BASE_SIZE / (encoder.layers * encoder.width) * math.sqrt(growth / stretch)
    return {"train.learning_rate": float(f"{min(rate, highest):.3g}")}


def length(values: Values, steps_per_epoch: int, trains_on: bool = False) -> Values:
    """`auto.epochs`, or `auto.min_steps` if that is longer.

    A model that already knows the task (`trains_on`) gets no minimum: many steps on little data would make it forget.
    """
    if values["train.steps"] or values["train.epochs"]:
        return {}
    steps = values["auto.min_steps"]
    if trains_on or values["auto.epochs"] * steps_per_epoch >= steps:
        return {"train.epochs": values["auto.epochs"]}
    if values["train.eval_every"] or values["train.patience"] or values.get("fast"):
        return {"train.steps": steps}
    return {"train.steps": steps, "train.eval_every": max(math.ceil(steps / EVALUATIONS), steps_per_epoch)}


def evaluations(values: Values, steps_per_epoch: int) -> Values:
    """The frozen recipe's epochs are many and short, so it evaluates only a few times."""
    if values.get("head.recipe") != FROZEN or values["train.eval_every"] or values["train.patience"]:
        return {}
    steps = values["train.steps"] or values["train.epochs"] * steps_per_epoch
    return {"train.eval_every": max(math.ceil(steps / EVALUATIONS), 10)}


def warmup(values: Values, trains_on: bool) -> Values:
    return {"train.min_warmup_steps": _GENTLE_WARMUP} if trains_on and values["train.min_warmup_steps"] is None else {}
