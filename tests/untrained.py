"""Models with random heads, for tests in which it does not matter what a model predicts. They take no training."""

import dataclasses

import jax
import numpy as np

from glossax.models import huggingface
from glossax.models.model import new_model
from glossax.tasks import calibration
from glossax.tasks.registry import find_task


def model_for(names, tokenizer, data, architecture="camembert"):
    """`names` are the tasks of its heads."""
    model = new_model("tiny", tokenizer, 64, jax.random.key(0), architecture)
    infos, heads, rng = {}, {}, np.random.default_rng(0)
    for name in names:
        task = find_task(name).but(options={"morphology": True})
        examples = task.read(data[name]["train"])
        task = task.but(labels=task.learn_labels(examples)).fit(examples, tokenizer)
        infos[name] = dataclasses.replace(task.info, tables=task.tables | {calibration.TABLE: {}})
        shapes = jax.eval_shape(lambda task=task: task.init_head(model.config, jax.random.key(0)))
        heads[name] = jax.tree.map(lambda leaf: rng.normal(0, 0.2, leaf.shape).astype(np.float32), shapes)
    return huggingface.with_heads(model, infos, heads if len(heads) > 1 else heads[names[0]])
