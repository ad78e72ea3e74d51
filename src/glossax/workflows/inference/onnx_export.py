"""Writes a model as ONNX, and scores the result beside the model itself."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from glossax import messages
from glossax.configs import keys
from glossax.configs.keys.key import Kind
from glossax.devices import sharding
from glossax.messages import UserError, note, warn
from glossax.models import huggingface, jax_engine
from glossax.models.inference import Runner
from glossax.models.model import Model, only_pretrain
from glossax.models.onnx import engine, layout, saving
from glossax.storage import files, run_layout
from glossax.storage.run_layout import RunLayout
from glossax.tasks.segment import segmentation
from glossax.tasks.segment.segmenter import Segmenter
from glossax.tasks.task import Request, Task
from glossax.tasks.writing.conditional import Conditional
from glossax.text.conllu import Sentence
from glossax.text.sources import locate
from glossax.workflows.inference import predict
from glossax.workflows.model_sources import Source
from glossax.workflows.settings import Settings
from glossax.workflows.training import datasets, resuming, splits
from glossax.workflows.training.run import data_paths

_SAMPLE = "A short text ."
_MOST_DEV_EXAMPLES = 2000
_LARGE_LOSS = 1.0  # points of the main score

Dev = dict[str, list[Any]]  # by head


def find_dev(source: Source, name: str, given: str | None) -> Dev:
    """Returns the examples of the files `given`, for the first head, or else the dev data of the model's run."""
    if given:
        head, task = predict.choose_task(source.heads, name, next(iter(source.heads), None))
        examples = [example for path in locate.resolve(given, task.suffixes) for example in task.read(path)]
        task.review(examples, given)
        return {head: examples}
    folder = source.folder.resolve()
    record = RunLayout(folder.parent).read_record() if folder.name == run_layout.MODEL else None
    if record is None or only_pretrain(source.heads):
        return {}
    values = resuming.stored_values(record)
    values |= dict.fromkeys(keys.of_kind(values, Kind.DATA, Kind.SCHEME))  # the dev data needs none of those files
    settings = Settings(values=values, given=values)
    declared = datasets.declare(settings)
    try:
        paths = data_paths(values, {one.section: one.reader.suffixes for one in declared})
    except UserError:  # the data has moved
        return {}
    if resuming.differences(values, values, record["data_checksums"], resuming.checksums_of(paths)):
        return {}
    with messages.silenced():
        sets = [datasets.load(one, paths, settings) for one in declared]
    return {data.declared.head: datasets.joined(data.dev) for data in reversed(sets) if data.dev}


def save(model: Model, name: str, folder: Path, quantize: str | None, dev: Dev) -> dict[str, Any]:
    """Writes a new folder, and returns what its `config.json` says of the export."""
    runner = jax_engine.make_runner(model, sharding.make_mesh(), "float32")
    tasks = {
        head: predict.choose_task(model.heads, name, head)[1]
        for head, info in model.heads.items()
        if not info.is_pretraining
    }
    if refused := [task.name for task in tasks.values() if isinstance(task, Conditional)]:
        raise UserError(f"the task {refused[0]} decodes with a cache, which has no ONNX form; export it as huggingface")
    calls = _calls(runner, tasks, name)
    if model.segmenter is None:  # a model that is a segmenter can be borrowed as one
        own = (head for head, info in model.heads.items() if info.task == segmentation.NAME)
        model = dataclasses.replace(model, segmenter=next(map(model.attached, own), None))
    if model.segmenter:
        recorder = saving.Recorder(jax_engine.on_one_device(model.segmenter.params), calls, layout.SEGMENTER)
        Segmenter(model.segmenter.info, recorder)([_SAMPLE])

    huggingface.save_without_weights(model, folder)
    saving.save(calls, folder, quantizes=bool(quantize))
    exported = engine.make_runner(folder)
    scores = {head: _compared(tasks[head], head, examples, runner, exported) for head, examples in dev.items()}
    if quantize and tasks and not dev:
        warn(f"what {quantize} costs this model is not measured, since its dev data is not at hand; give it as --dev")
    facts = {"precision": quantize or "float32", "scores": scores}
    files.write_json(folder / huggingface.CONFIG, files.read_json(folder / huggingface.CONFIG) | {layout.KEY: facts})
    return facts


def _calls(runner: Runner, tasks: dict[str, Task[Any]], name: str) -> dict[str, saving.Call]:
    model = runner.model
    assert isinstance(runner.engine, jax_engine.JaxEngine)
    calls = {layout.ENCODER: saving.encoder_call(model.config, model.params)} if model.config.layers else {}
    recording = Runner(model, saving.Recorder(runner.engine, calls, ""))
    for head, task in tasks.items():
        task.predict(predict.with_checked_head(recording.with_head(head), task, name), [_example(task)], Request())
    return calls


def _example(task: Task[Any]) -> Any:
    try:
        example = task.from_python(_SAMPLE, 1, Request())
    except UserError:
        return task.from_python((_SAMPLE, _SAMPLE), 1, Request())
    # A delexicalised parser reads tags.
    return example.with_columns({"upos": ["X"] * len(example)}) if isinstance(example, Sentence) else example


def _compared(task: Task[Any], head: str, dev: Sequence[Any], original: Runner, exported: Runner) -> dict[str, Any]:
    gold = splits.cap(list(dev), _MOST_DEV_EXAMPLES, 0)
    before, after = (
        task.score(gold, predict.predict_all(task, runner.with_head(head), gold))[task.metric]
        for runner in (original, exported)
    )
    found = f"{head}: {task.metric} is {after:.2f} as exported and {before:.2f} in JAX, on {len(gold):,} dev examples"
    if (before - after if task.higher_is_better else after - before) > _LARGE_LOSS:
        warn(f"{found}; float32 would lose nothing")
    else:
        note(found)
    return {"metric": task.metric, "examples": len(gold), "jax": before, "onnx": after}
