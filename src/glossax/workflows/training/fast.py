"""What the key `fast` does: half of the layers, at twice the learning rates, with less dropout and evaluation."""

import dataclasses
import math

from glossax.configs.keys.training import TrainOptions
from glossax.train.loop import Plan

DEEP = 12  # layers; a shallower model has too few to spare
_EVALUATIONS = 3


def upper_half(layers: int) -> str | None:
    """The upper half of the layers as a value for `drop_layers`, or None if the model is too shallow."""
    return f"{layers // 2 + 1}-{layers}" if layers >= DEEP else None


def without_attention_dropout(options: TrainOptions) -> TrainOptions:
    is_given = options.dropout is not None or options.attention_dropout is not None
    return options if is_given else dataclasses.replace(options, attention_dropout=0.0)


def with_fast_schedule(options: TrainOptions, usual: Plan) -> TrainOptions:
    """Double the rates and evaluate less often. Patience counts evaluations, so a run that has it keeps them all."""
    longer_interval = max(usual.eval_every, math.ceil(usual.steps / _EVALUATIONS))
    return dataclasses.replace(
        options,
        learning_rate=2 * options.learning_rate,
        head_learning_rate=options.head_learning_rate and 2 * options.head_learning_rate,
        eval_every=options.eval_every or (None if options.patience else longer_interval),
    )
