"""Predicting with a fine-tuned model."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import jax
from tqdm import tqdm

from glossax.models import huggingface
from glossax.models.encoder import default_dtype
from glossax.models.inference import Runner
from glossax.models.model import Model
from glossax.tasks.table import find_task
from glossax.tasks.task import Task
from glossax.text import files
from glossax.text.messages import UserError
from glossax.train import sharding
from glossax.workflows import sources
from glossax.workflows.run import make_runner

Example = TypeVar("Example")

# Word vectors are held for this many examples at a time.
_CHUNK = 1000


def predict(model: str, input: str, output: str | None) -> None:
    path = files.one_file(input)
    target = None if output is None else files.output_file(output)
    source = sources.find_model(model)
    examples = task_of(source.task, model).read_input(path)

    runner = default_runner(source.load())
    task = fitted_task(runner.model, model)
    text = task.to_text(predict_all(task, runner, examples)).encode()
    if target is None:
        sys.stdout.buffer.write(text)
    else:
        with files.replacing(target) as draft:
            draft.write_bytes(text)


def default_runner(model: Model) -> Runner:
    return make_runner(model, sharding.make_mesh(), default_dtype())


def task_of(task: str | None, name: str) -> Task:
    if task is None or task == huggingface.MLM:
        raise UserError(f"{name} has no head that glossax can predict with; train one with `glossax finetune`")
    return find_task(task)


def fitted_task(model: Model, name: str) -> Task:
    """The task that the model was fine-tuned on, with its labels."""
    task = task_of(model.task, name).configured(model.labels)
    expected = jax.eval_shape(lambda: task.init_head(model.config, jax.random.key(0)))
    if jax.tree.map(jax.numpy.shape, expected) != jax.tree.map(jax.numpy.shape, model.params.get("head")):
        raise UserError(f"{name}: the head's weights do not fit the task and labels in {huggingface.OURS}")
    return task


def predict_all(task: Task, runner: Runner, examples: Sequence[Any]) -> list[Any]:
    return [predicted for chunk in chunks(examples) for predicted in task.predict(runner, chunk)]


def chunks(examples: Sequence[Example]) -> Iterator[Sequence[Example]]:
    with tqdm(total=len(examples), unit=" examples", leave=False, disable=len(examples) <= _CHUNK or None) as bar:
        for start in range(0, len(examples), _CHUNK):
            yield (chunk := examples[start : start + _CHUNK])
            bar.update(len(chunk))
