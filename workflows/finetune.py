"""Fine-tuning an encoder on annotated data."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from glossax.models import huggingface
from glossax.models.inference import Runner
from glossax.tasks.table import find_task
from glossax.tasks.task import Scores, Task
from glossax.text import files, packing
from glossax.text.messages import UserError, note, plural
from glossax.workflows import splits
from glossax.workflows.predict import predict_all
from glossax.workflows.run import Results, Run
from glossax.workflows.settings import Settings, read_settings

ByFile = dict[Path, list[Any]]


def finetune(config: ConfigDict, workdir: str | os.PathLike[str]) -> Results:
    settings = read_settings(config, "finetune")
    task = find_task(settings.values["task"])
    run = Run(settings, workdir, task.suffix)
    if (results := run.finished_results()) is not None:
        return results

    data = {split: {path: task.read(path) for path in paths} for split, paths in run.paths.items()}
    # Labels come from all of data.train, so that every fold and every cap has the same head.
    task = task.configured(task.learn_labels(_joined(data["train"])), settings.values["train.head_dropout"])
    train, dev, test, notes = _divide(data, settings, task)

    run.prepare(task.text(example) for example in train)
    for message in notes:
        note(message)
    for path, examples in (*dev.items(), *test.items()):
        task.review(examples, str(path))
    segments = task.encode(train, run.tokenizer, settings.row_length)

    def evaluate(runner: Runner) -> Scores:
        return task.score(_joined(dev), predict_all(task, runner, _joined(dev)))

    run.train(task, segments, np.array([packing.length_of(segment) for segment in segments]), evaluate if dev else None)

    runner = run.runner(huggingface.load(run.folder.model))
    results = {}
    for split, gold in (("dev", dev), ("test", test)):
        if not gold:
            continue
        system = {path: predict_all(task, runner, examples) for path, examples in gold.items()}
        for path, name in _prediction_names(split, list(gold)).items():
            with files.replacing(run.folder.predictions / name) as draft:
                draft.write_bytes(task.to_text(system[path]).encode())
        results[split] = task.score(_joined(gold), _joined(system))
        if len(gold) > 1:
            results[f"{split}_by_file"] = {str(path): task.score(gold[path], system[path]) for path in gold}
    return run.finish(results)


def _divide(data: dict[str, ByFile], settings: Settings, task: Task) -> tuple[list[Any], ByFile, ByFile, list[str]]:
    """Training examples, dev and test examples by file, and what the user should know of how they were chosen."""
    train, dev, test = _joined(data["train"]), data["dev"], data["test"]
    folds, fold, max_examples = (settings.values[f"data.{key}"] for key in ("folds", "fold", "max_examples"))
    notes = []

    if folds:
        if test:
            raise UserError("with data.folds, a fold of data.train is the test set; leave data.test out")
        train, tested = splits.take_fold(train, folds, fold)
        test = {Path(f"fold-{fold}{task.suffix}"): tested}
        notes.append(f"testing on fold {fold} of {folds}: {plural(len(tested), 'example')}")
    elif fold:
        raise UserError("data.fold needs data.folds")

    if dev and not task.can_score(_joined(dev)):
        raise UserError(f"data.dev lacks the annotation for {task.metric}, which chooses the best model")
    if not dev:
        rest, held_out = splits.hold_out(train)
        if task.can_score(held_out):
            notes.append(f"no data.dev: holding out {len(held_out):,} of {plural(len(train), 'training example')}")
            train, dev = rest, {Path(f"held-out{task.suffix}"): held_out}
        else:
            notes.append("no data.dev, and too few annotated examples to hold any out: the last model will be kept")

    if max_examples:
        notes.append(f"training on {min(max_examples, len(train)):,} of {plural(len(train), 'example')}")
        train = splits.cap(train, max_examples, settings.seed)
    return train, dev, test, notes


def _joined(by_file: ByFile) -> list[Any]:
    return [example for examples in by_file.values() for example in examples]


def _prediction_names(split: str, paths: list[Path]) -> dict[Path, str]:
    """`test-NAME`, or `test-2-NAME` if files in different folders share a name."""
    names = [files.plain_name(path) for path in paths]
    if len(set(names)) < len(names):
        names = [f"{number}-{name}" for number, name in enumerate(names, start=1)]
    return {path: f"{split}-{name}" for path, name in zip(paths, names, strict=True)}
