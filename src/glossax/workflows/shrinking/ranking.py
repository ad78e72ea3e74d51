"""Ranks a model's attention heads and MLP units for pruning, by the gradient of its loss at a gate on each."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import Array

from glossax.configs.keys.words import FROZEN, UNFROZEN
from glossax.messages import UserError, note
from glossax.models.arrays import Batch, Params
from glossax.models.config import transformer
from glossax.models.editing import pruning
from glossax.models.editing.pruning import Units
from glossax.models.inference import Runner
from glossax.models.model import MLM, Model
from glossax.tasks.heads import Heads
from glossax.tasks.pretraining.mlm import MaskedLanguageModel
from glossax.tasks.task import Objective, Task, TrainingScope
from glossax.text import packing
from glossax.text.packing import Arrays
from glossax.train.batches import Batches, Packed
from glossax.workflows.training import splits

_EXAMPLES, _BATCHES, _ROWS, _ROW_LENGTH = 1000, 32, 4, 128


def importance(runner: Runner, task: Task[Any], examples: Sequence[Any]) -> Units:
    """Returns the summed size of each gate's gradient. It depends on neither the seed nor the share to prune."""
    config = transformer(runner.model.config, "prune")
    if not config.layers:
        raise UserError("prune is for an encoder, and this model has none; a lower head.width makes a BiLSTM smaller")
    row_length = min(_ROW_LENGTH, runner.model.max_length)
    head, objective, segments = _objective(runner.model, task, splits.cap(list(examples), _EXAMPLES, 0), row_length)
    note(f"ranking attention heads and MLP units by the loss of the model's {head} head")
    model, heads = runner.model.only(head), Heads({head: objective})
    batches = Batches(
        Packed(segments, row_length, 0), functools.partial(heads.finish_row, head), batch_size=_ROWS, seed=0
    )

    @jax.jit
    def gradient(params: Params, batch: Batch) -> Units:
        def loss(gates: Units) -> Array:
            gated = params | {"encoder": pruning.gated(config, params["encoder"], gates)}
            return jax.tree.reduce(jax.numpy.add, heads.losses(model.config, gated, batch))

        return jax.grad(loss)(pruning.open_gates(config))

    rows, steps = packing.round_up(_ROWS, runner.engine.devices), range(1, min(_BATCHES, batches.steps_per_epoch) + 1)
    found = [runner.run(functools.partial(gradient, model.params), batches.at(step, rows)) for step in steps]
    return Units(*(np.abs(own).sum(axis=0) for own in zip(*found, strict=True)))


def _objective(
    model: Model, task: Task[Any], examples: Sequence[Any], row_length: int
) -> tuple[str, Objective, list[Arrays]]:
    for name, info in model.heads.items():
        if info.task == task.name:
            options = info.options | ({"recipe": UNFROZEN} if info.options.get("recipe") == FROZEN else {})
            own = task.but(labels=info.labels, tables=info.tables, options=options)
            if own.trains != TrainingScope.HEAD:
                return name, own, own.encode(examples, model.tokenizer, row_length)
    if model.task != MLM:
        raise UserError(
            f"prune needs a loss to rank by, but the model has neither a head for {task.name} over its encoder nor a "
            "masked language model's; fine-tune it first, and prune the result"
        )
    tokenizer, segments = model.tokenizer, []
    for pieces in tokenizer.encode_text(list(map(task.text, examples))):
        starts = np.isin(np.arange(len(pieces.ids)), pieces.word_starts)
        ids = tokenizer.bounded(pieces.ids)
        whole = {"ids": ids, "word_starts": packing.bounded(starts, -1, -1)}
        segments += [packing.cut(whole, window) for window in packing.windows(len(starts), row_length - 2)]
    for segment in segments:
        segment["word_starts"][1] = 1  # a window may begin inside a word
    return MLM, MaskedLanguageModel(tokenizer=tokenizer), segments
