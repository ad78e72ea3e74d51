"""Fine-tuning an encoder on annotated data."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from glossax.models import huggingface
from glossax.models.inference import Runner
from glossax.models.model import NO_ENCODER
from glossax.tasks import findings
from glossax.tasks.joint import Heads
from glossax.tasks.task import Scores, Task, Trains
from glossax.text import files
from glossax.text.messages import UserError, note, warn
from glossax.train import access
from glossax.workflows import datasets
from glossax.workflows.changes import Lesson
from glossax.workflows.datasets import ByFile, Dataset, joined
from glossax.workflows.predict import predict_all
from glossax.workflows.run import Feed, Results, Run, data_paths
from glossax.workflows.settings import Settings, read_settings

Tasks = dict[str, Task[Any]]  # by head
Predictions = dict[str, ByFile]  # by data set

_MEAN = "mean"  # of the main dev scores of several data sets


def finetune(config: ConfigDict, workdir: str | os.PathLike[str]) -> Results:
    settings = read_settings(config, "finetune")
    declared = datasets.declare(settings)
    _check_heads(declared, settings.model)
    with access.opened(workdir) as folder:
        paths = data_paths(settings.values, {one.section: one.reader.suffixes for one in declared})
        run = Run(settings, folder, paths)
        return run.finished_results() or _train(run, declared, paths)


def _train(run: Run, declared: Sequence[datasets.Declared], paths: dict[str, list[Path]]) -> Results:
    sets, tasks = read_data(declared, paths, run.settings)
    run.prepare(Lesson(data.declared.reader.text(example) for data in sets for example in data.train))
    for data in sets:
        review(data, tasks[data.declared.head])
    tasks = {head: _fitted(task, [d for d in sets if d.declared.head == head], run) for head, task in tasks.items()}
    feeds = [_feed(data, tasks[data.declared.head], run) for data in sets]

    latest: Predictions = {}
    of_best: Predictions = {}  # empty if the best model was found before the run resumed

    def evaluate(runner: Runner) -> Scores:
        latest.update(_predictions("dev", sets, tasks, runner))
        return _dev_scores(sets, tasks, latest)

    has_dev = any(data.dev for data in sets)
    if not has_dev:
        note("with no dev data, the last model will be kept")
    metric = _MEAN if len(sets) > 1 else declared[0].reader.metric
    run.train(Heads(tasks), feeds, evaluate if has_dev else None, metric, on_best=lambda: of_best.update(latest))

    runner = run.runner(huggingface.load(run.folder.model))
    predictions = {"dev": of_best or _predictions("dev", sets, tasks, runner)}
    predictions["test"] = _predictions("test", sets, tasks, runner)
    results: Results = {}
    found: Results = {}
    for split, own in predictions.items():
        scores, details = _judge(split, sets, tasks, own, run.folder.predictions)
        results |= scores
        found |= details
    return run.finish(results, found)


def read_data(
    declared: Sequence[datasets.Declared], paths: dict[str, list[Path]], settings: Settings
) -> tuple[list[Dataset], Tasks]:
    sets = [datasets.load(one, paths, settings) for one in declared]
    tasks: Tasks = {}
    for one in declared:
        if one.head not in tasks:
            given = [example for data in sets if data.declared.head == one.head for example in data.given]
            tasks[one.head] = one.reader.but(labels=one.reader.learn_labels(given))
    return sets, tasks


def _check_heads(declared: Sequence[datasets.Declared], model: str) -> None:
    is_frozen = any(one.reader.trains == Trains.HEAD for one in declared)
    if is_frozen and len({one.head for one in declared}) > 1:
        raise UserError("several heads share only their encoder, which is frozen here; train them in separate runs")
    if model == NO_ENCODER and not any(one.reader.options.get("lstm") for one in declared):
        raise UserError(
            f"model={NO_ENCODER} needs a BiLSTM in place of the encoder: use the preset ud_lstm or ner_lstm"
        )


def review(data: Dataset, task: Task[Any]) -> None:
    for message in data.notes:
        note(message)
    for message in data.warnings:
        warn(message)
    seen, section = set(map(task.text, data.train)), data.declared.section
    for split, by_file in (("dev", data.dev), ("test", data.test)):
        for path, examples in by_file.items():
            task.review(examples, str(path))
            if seen.issuperset(map(task.text, examples)):
                warn(f"{path} is in both {section}.train and {section}.{split}, so its scores will flatter the model")


def _fitted(task: Task[Any], sets: Sequence[Dataset], run: Run) -> Task[Any]:
    train = [example for data in sets for example in data.train]
    task = task.fit(train, run.tokenizer)
    # A head from elsewhere may list the same labels in another order.
    for other in run.source_heads():
        if other.task == task.name and _as_sets(other.labels) == _as_sets(task.labels):
            task = task.but(labels=other.labels)
    dev = [example for data in sets for example in joined(data.dev)]
    return task.precompute(lambda: run.runner(run.source_model()), train + dev)


def _as_sets(labels: dict[str, list[str]]) -> dict[str, set[str]]:
    return {name: set(listed) for name, listed in labels.items()}


def _feed(data: Dataset, task: Task[Any], run: Run) -> Feed:
    segments = task.encode(data.train, run.tokenizer, run.settings.row_length)
    if not segments:
        raise UserError(f"{data.declared.section}.train has nothing to train on")
    return Feed(data.declared.head, segments, data.declared.weight)


def _predictions(split: str, sets: Sequence[Dataset], tasks: Tasks, runner: Runner) -> Predictions:
    return {
        data.declared.name: {
            path: predict_all(tasks[data.declared.head], runner.with_head(data.declared.head), examples)
            for path, examples in (data.dev if split == "dev" else data.test).items()
        }
        for data in sets
    }


def _dev_scores(sets: Sequence[Dataset], tasks: Tasks, predictions: Predictions) -> Scores:
    """All the scores of the main set; of each other one, its main score."""
    scores: Scores = {}
    mains = []
    for data in sets:
        if gold := joined(data.dev):
            task = tasks[data.declared.head]
            own = task.score(gold, joined(predictions[data.declared.name]))
            scores |= own if data is sets[0] else {f"{data.declared.name}_{task.metric}": own[task.metric]}
            mains.append(own[task.metric])
    return scores | {_MEAN: float(np.mean(mains))} if len(sets) > 1 else scores


def _judge(
    split: str, sets: Sequence[Dataset], tasks: Tasks, predictions: Predictions, folder: Path
) -> tuple[Results, Results]:
    """Write the predictions for a split, and return its part of the results and of the findings."""
    found = {}
    by_task: dict[str, Scores] = {}
    by_file: dict[str, Scores] = {}
    for data in sets:
        if not (gold := data.dev if split == "dev" else data.test):
            continue
        task, system = tasks[data.declared.head], predictions[data.declared.name]
        prefix = split if data is sets[0] else f"{data.declared.name}-{split}"
        for path, name in zip(gold, _distinct_names(list(gold)), strict=True):
            with files.replacing(folder / f"{prefix}-{task.output_name(name)}") as draft:
                draft.write_bytes("".join(task.write(system[path])).encode())
        found[prefix] = findings.gather(task, joined(gold), joined(system))
        by_task[data.declared.name] = found[prefix]["scores"]
        if len(gold) > 1:
            by_file |= {str(path): task.score(gold[path], system[path]) for path in gold}
    results = {
        split: by_task.get(sets[0].declared.name),
        f"{split}_by_file": by_file,
        f"{split}_by_task": by_task if len(sets) > 1 else None,
    }
    return {name: scores for name, scores in results.items() if scores}, found


def _distinct_names(paths: list[Path]) -> list[str]:
    """`NAME`, or `2-NAME` if files in different folders share a name."""
    names = [files.plain_name(path) for path in paths]
    is_ambiguous = len({Path(name).stem for name in names}) < len(names)
    return [f"{number}-{name}" for number, name in enumerate(names, start=1)] if is_ambiguous else names
