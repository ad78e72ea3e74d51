"""Predicts and scores the dev and test data of a fine-tuning run, and calibrates its heads."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from glossax.models.inference import Runner
from glossax.storage import files
from glossax.tasks import calibration, findings, unseen
from glossax.tasks.task import Request, Scores, Task
from glossax.tasks.words import WordTask
from glossax.text.inputs.inputs import Inputs
from glossax.workflows.inference.predict import predict_all
from glossax.workflows.training import splits
from glossax.workflows.training.datasets import ByFile, Dataset, joined
from glossax.workflows.training.run import Results

Tasks = dict[str, Task[Any]]  # by head
Predictions = dict[str, ByFile]  # by data set

# The mean of the main dev scores of several data sets. A score for which lower is better is negated.
MEAN = "mean"

# The most that a linear baseline learns from, as characters times labels.
_LINEAR_WORK = 10_000_000


def training_examples(head: str, sets: Sequence[Dataset]) -> list[Any]:
    return [example for data in sets if data.declared.head == head for example in data.train]


def fingerprints(head: str, task: Task[Any], sets: Sequence[Dataset]) -> set[int]:
    return set(unseen.fingerprints(task, training_examples(head, sets)))


def _uncalibrated(task: Task[Any]) -> Task[Any]:
    return task.but(tables=task.tables | {calibration.TABLE: {}}) if task.tables.get(calibration.TABLE) else task


def fit_calibrations(sets: Sequence[Dataset], tasks: Tasks, dev: Predictions) -> dict[str, calibration.Calibration]:
    """The calibration of each head, fitted on the first of its data sets that has dev data."""
    found = {head: task.tables[calibration.TABLE] for head, task in tasks.items() if calibration.TABLE in task.tables}
    for data in reversed(sets):
        if (head := data.declared.head) in found and data.dev:
            found[head] = calibration.fit(_claims(tasks[head], joined(data.dev), joined(dev[data.declared.name])))
    return found


def _claims(task: Task[Any], gold: Sequence[Any], system: Sequence[Any]) -> list[calibration.Claim]:
    return [claim for pair in zip(task.answers(gold), system, strict=True) for claim in task.claims(*pair)]


def predict(split: str, sets: Sequence[Dataset], tasks: Tasks, runner: Runner) -> Predictions:
    """Predictions with the model's own probabilities, which calibration is then fitted to."""
    found = {}
    for data in sets:
        task, own = _uncalibrated(tasks[data.declared.head]), runner.with_head(data.declared.head)
        by_file, request = data.dev if split == "dev" else data.test, Request(confidence=task.makes_claims)
        found[data.declared.name] = {path: predict_all(task, own, gold, request) for path, gold in by_file.items()}
    return found


def dev_scores(sets: Sequence[Dataset], tasks: Tasks, predictions: Predictions) -> Scores:
    """All scores of the main data set, and the main score of each other set."""
    scores: Scores = {}
    mains = []
    for data in sets:
        if gold := joined(data.dev):
            task = tasks[data.declared.head]
            own = task.score(gold, joined(predictions[data.declared.name]))
            scores |= own if data is sets[0] else {f"{data.declared.name}_{task.metric}": own[task.metric]}
            mains.append(own[task.metric] if task.higher_is_better else -own[task.metric])
    return scores | {MEAN: float(np.mean(mains))} if len(sets) > 1 else scores


def score_split(
    split: str,
    sets: Sequence[Dataset],
    tasks: Tasks,
    predictions: Predictions,
    calibrations: dict[str, calibration.Calibration],
    folder: Path,
) -> tuple[Results, Results]:
    """Write the predictions for a split, and return its part of the results and of the findings."""
    found = {}
    by_task: dict[str, Scores] = {}
    by_file: dict[str, Scores] = {}
    unseen_by_task: dict[str, Scores] = {}
    shared: dict[str, int] = {}
    for data in sets:
        if not (gold := data.dev if split == "dev" else data.test):
            continue
        task, system = tasks[data.declared.head], predictions[data.declared.name]
        prefix = split if data is sets[0] else f"{data.declared.name}-{split}"
        for path, name in zip(gold, _distinct_names(list(gold)), strict=True):
            with files.replacing(folder / f"{prefix}-{task.output_name(name)}") as draft:
                draft.write_bytes("".join(task.write(map(task.without_confidence, system[path]))).encode())
        found[prefix] = findings.gather(task, joined(gold), joined(system))
        claims = _claims(task, joined(gold), joined(system))
        found[prefix] |= calibration.summary(claims, calibrations.get(data.declared.head, {}))
        by_task[data.declared.name] = found[prefix]["scores"]
        trained_on = fingerprints(data.declared.head, task, sets)
        if overlap := unseen.describe(task, joined(gold), joined(system), trained_on):
            counts = unseen.count_by_file(task, gold, trained_on)
            found[prefix]["unseen"] = overlap | {"files": counts}
            shared |= {name: count for name, (count, _) in counts.items()}
            if "scores" in overlap:
                unseen_by_task[data.declared.name] = overlap["scores"]
        if len(gold) > 1:
            by_file |= {str(path): task.score(gold[path], system[path]) for path in gold}
    results = {
        split: by_task.get(sets[0].declared.name),
        f"{split}_unseen": unseen_by_task.get(sets[0].declared.name),
        f"{split}_shared": shared,
        f"{split}_by_file": by_file,
        f"{split}_by_task": by_task if len(sets) > 1 else None,
        f"{split}_unseen_by_task": unseen_by_task if len(sets) > 1 else None,
    }
    return {name: scores for name, scores in results.items() if scores}, found


def linear_baseline(task: Task[Any], data: Dataset, tokenizer: Inputs) -> Results:
    """By split, the name and the tallies of the task's linear model. It takes seconds, so much data is sampled."""
    scored = {split: joined(own) for split, own in (("dev", data.dev), ("test", data.test)) if own}
    linear = task.as_linear()
    if not (linear and scored and linear.compare(data.train[0], data.train[0]).tallies):
        return {}
    name, outputs = "a CRF" if isinstance(task, WordTask) else "TF-IDF", max(map(len, linear.labels.values()))
    size = sum(len(task.text(example)) for example in data.train) * max(outputs, 20) / _LINEAR_WORK
    train = splits.cap(data.train, math.ceil(len(data.train) / size), 0)
    if len(train) < len(data.train):
        name += f" on {len(train):,} of the examples"
    linear, found = linear.fit(train, tokenizer), {}
    for split, gold in scored.items():
        system = predict_all(linear, cast(Runner, None), gold)
        found[split] = {"name": name, "tallies": findings.tallies(list(map(linear.compare, gold, system)))}
    return found


def _distinct_names(paths: list[Path]) -> list[str]:
    """The name of each file. If two files share a name, all are numbered: `1-NAME`, `2-NAME`."""
    names = [files.plain_name(path) for path in paths]
    is_ambiguous = len({Path(name).stem for name in names}) < len(names)
    return [f"{number}-{name}" for number, name in enumerate(names, start=1)] if is_ambiguous else names
