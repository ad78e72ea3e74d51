"""Fine-tuning an encoder on annotated data."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from glossax.configs import baselines
from glossax.messages import UserError, note, plural, warn
from glossax.models import huggingface
from glossax.models.inference import Runner
from glossax.models.model import NO_ENCODER, SIZES, Labels
from glossax.storage import files
from glossax.tasks import findings, growing, unseen
from glossax.tasks.heads import Heads
from glossax.tasks.task import Metric, Scores, Task, TrainingScope
from glossax.text import copies
from glossax.text.packing import Arrays
from glossax.train.folder import access
from glossax.workflows.inference.predict import predict_all
from glossax.workflows.settings import Settings
from glossax.workflows.training import datasets, encoders, recipes, resuming
from glossax.workflows.training.changes import TokenizerText
from glossax.workflows.training.datasets import ByFile, Dataset, joined
from glossax.workflows.training.run import CheckedRun, Feed, Results, Run, check_mesh, data_paths

Tasks = dict[str, Task[Any]]  # by head
Predictions = dict[str, ByFile]  # by data set

# The mean of the main dev scores of several data sets. A score for which lower is better is negated.
_MEAN = "mean"


def finetune(settings: Settings, workdir: str | os.PathLike[str]) -> Results:
    if not _has_recipes(settings):
        _check_heads(datasets.declare(settings), settings.model)
    with access.opened(workdir) as folder:
        settings = resuming.as_begun(settings, folder)
        check_mesh(settings, folder)
        declared = datasets.declare(settings)
        paths = data_paths(settings.values, {one.section: one.reader.suffixes for one in declared})
        checked = CheckedRun(settings, folder, paths)
        return checked.finished_results() or _train(checked, declared, paths)


def _train(checked: CheckedRun, declared: Sequence[datasets.Declared], paths: dict[str, list[Path]]) -> Results:
    sets, tasks = read_data(declared, paths, checked.settings)
    words = encoders.count_words(sets[0].declared.reader.text(example) for example in sets[0].train)
    is_named = bool(checked.settings.values["model"])
    if not is_named:
        may_transliterate = all(one.reader.allows_transliteration for one in declared)
        checked.choose(encoders.choose(checked.settings.values, words, may_transliterate))
    if _has_recipes(checked.settings) and checked.record is None:
        checked.choose(recipes.choose(checked.settings.values, recipes.Facts.of(checked.settings.values, sets)))
        sets, tasks = redeclared(sets, tasks, checked.settings)

    run = Run(checked, TokenizerText(data.declared.reader.text(example) for data in sets for example in data.train))
    if is_named and run.settings.model not in (*SIZES, NO_ENCODER) and not run.is_resuming:
        encoders.warn_if_unreadable(run.settings.model, words, run.tokenizer)
    tasks = {head: _fitted(head, task, sets, run) for head, task in tasks.items()}
    grown_from: dict[str, str] = {}
    trains_on = False
    if not run.is_resuming:
        tasks, grown_from, trains_on = _with_source_heads(tasks, sets, run)
    review(sets, tasks)
    tasks = {head: _precomputed(head, task, sets, run) for head, task in tasks.items()}
    feeds = [_feed(data, tasks[data.declared.head], run) for data in sets]
    tasks = {head: task.with_segments(_segments(head, feeds)) for head, task in tasks.items()}

    latest: Predictions = {}
    of_best: Predictions = {}  # empty if the best model was found before the run resumed

    def evaluate(runner: Runner) -> Scores:
        latest.update(_predictions("dev", sets, tasks, runner))
        return _dev_scores(sets, tasks, latest)

    has_dev = any(data.dev for data in sets)
    if not has_dev:
        note("with no dev data, the last model will be kept")
    main = tasks[declared[0].head]
    metric = Metric(_MEAN) if len(sets) > 1 else Metric(main.metric, main.higher_is_better)
    heads = Heads(tasks, grown_from=grown_from, trains_on=trains_on)
    trained_on = {head: _trained_on(head, task, sets) for head, task in tasks.items()}

    def on_best() -> None:
        of_best.update(latest)
        run.folder.save_fingerprints(trained_on)  # as soon as there is a model to evaluate

    run.train(heads, feeds, evaluate if has_dev else None, metric, on_best=on_best)

    runner = run.runner(huggingface.load(run.folder.model))
    predictions = {"dev": of_best or _predictions("dev", sets, tasks, runner)}
    predictions["test"] = _predictions("test", sets, tasks, runner)
    results: Results = {}
    found: Results = {}
    for split, own in predictions.items():
        scores, details = _score_split(split, sets, tasks, own, run.folder.predictions)
        results |= scores
        found |= details
    return run.finish(results, found, warns_of_chance=not main.is_control)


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


def redeclared(sets: Sequence[Dataset], tasks: Tasks, settings: Settings) -> tuple[list[Dataset], Tasks]:
    """The data and tasks of `read_data`, with the head's options of `settings`, in which a recipe has been chosen."""
    declared = datasets.declare(settings)
    _check_heads(declared, settings.model)
    readers = {one.head: one.reader for one in reversed(declared)}
    sets = [dataclasses.replace(data, declared=one) for data, one in zip(sets, declared, strict=True)]
    return sets, {head: readers[head].but(labels=task.labels) for head, task in tasks.items()}


def _has_recipes(settings: Settings) -> bool:
    return recipes.KEY in settings.values


def _check_heads(declared: Sequence[datasets.Declared], model: str) -> None:
    is_frozen = any(one.reader.trains == TrainingScope.HEAD for one in declared)
    if is_frozen and len({one.head for one in declared}) > 1:
        raise UserError("several heads share only their encoder, which is frozen here; train them in separate runs")
    if model == NO_ENCODER and all(one.reader.needs_encoder for one in declared):
        presets = " or ".join(dict.fromkeys(baselines().values()))
        raise UserError(f"model={NO_ENCODER} needs a BiLSTM in place of the encoder: use the preset {presets}")


def review(sets: Sequence[Dataset], tasks: Tasks) -> None:
    """Say how the data was divided, and warn of anything that would make its scores misleading."""
    for data in sets:
        for message in data.notes:
            note(message)
        for message in data.warnings:
            warn(message)
        task = tasks[data.declared.head]
        trained_on = _trained_on(data.declared.head, task, sets)
        for by_file in (data.dev, data.test):
            for path, examples in by_file.items():
                task.review(examples, str(path))
            for name, (shared, total) in unseen.count_by_file(task, by_file, trained_on).items():
                warn(copies.warning(name, shared, total))


def _training_examples(head: str, sets: Sequence[Dataset]) -> list[Any]:
    return [example for data in sets if data.declared.head == head for example in data.train]


def _trained_on(head: str, task: Task[Any], sets: Sequence[Dataset]) -> set[int]:
    return set(unseen.fingerprints(task, _training_examples(head, sets)))


def _fitted(head: str, task: Task[Any], sets: Sequence[Dataset], run: Run) -> Task[Any]:
    """The task with the labels and tables of its head. A run that resumes takes the stored ones."""
    if run.is_resuming:
        stored = run.source_heads()[head]
        return task.but(labels=stored.labels, tables=stored.tables)
    return task.fit(_training_examples(head, sets), run.tokenizer)


def _with_source_heads(tasks: Tasks, sets: Sequence[Dataset], run: Run) -> tuple[Tasks, dict[str, str], bool]:
    """Adapt the tasks to the heads that the source model has. Also returns `grown_from` and `trains_on` for `Heads`."""
    tasks, grown_from, known = dict(tasks), {}, set()
    earlier = run.source_heads()
    for head, task in tasks.items():
        examples = _training_examples(head, sets)
        name = growing.find_earlier(head, task.info, earlier)
        if name is None:
            continue
        if not run.settings.values["grow_head"]:
            # A head from elsewhere may list the same labels in another order.
            if _as_sets(earlier[name].labels) == _as_sets(task.labels):
                tasks[head] = task.but(labels=earlier[name].labels)
        elif grown := task.grow(earlier[name], examples):
            tasks[head], grown_from[head] = grown, name
            if task.is_known_to(earlier[name], examples):
                known.add(head)
            added = sum(len(set(own) - set(earlier[name].labels.get(kind, ()))) for kind, own in grown.labels.items())
            note(f"keeping the {task.name} head of {run.settings.model}, and adding {plural(added, 'label')} to it")
    return tasks, grown_from, known == set(tasks)


def _precomputed(head: str, task: Task[Any], sets: Sequence[Dataset], run: Run) -> Task[Any]:
    dev = [example for data in sets if data.declared.head == head for example in joined(data.dev)]
    return task.precompute(lambda: run.runner(run.source_model()), _training_examples(head, sets) + dev)


def _as_sets(labels: Labels) -> dict[str, set[str]]:
    return {name: set(listed) for name, listed in labels.items()}


def _feed(data: Dataset, task: Task[Any], run: Run) -> Feed:
    segments = task.encode(data.train, run.tokenizer, run.settings.row_length)
    if not segments:
        raise UserError(f"{data.declared.section}.train has nothing to train on")
    return Feed(data.declared.head, segments, data.declared.weight)


def _segments(head: str, feeds: Sequence[Feed]) -> list[Arrays]:
    return [segment for feed in feeds if feed.head == head for segment in cast(Sequence[Arrays], feed.data)]


def _predictions(split: str, sets: Sequence[Dataset], tasks: Tasks, runner: Runner) -> Predictions:
    return {
        data.declared.name: {
            path: predict_all(tasks[data.declared.head], runner.with_head(data.declared.head), examples)
            for path, examples in (data.dev if split == "dev" else data.test).items()
        }
        for data in sets
    }


def _dev_scores(sets: Sequence[Dataset], tasks: Tasks, predictions: Predictions) -> Scores:
    """All scores of the main data set, and the main score of each other set."""
    scores: Scores = {}
    mains = []
    for data in sets:
        if gold := joined(data.dev):
            task = tasks[data.declared.head]
            own = task.score(gold, joined(predictions[data.declared.name]))
            scores |= own if data is sets[0] else {f"{data.declared.name}_{task.metric}": own[task.metric]}
            mains.append(own[task.metric] if task.higher_is_better else -own[task.metric])
    return scores | {_MEAN: float(np.mean(mains))} if len(sets) > 1 else scores


def _score_split(
    split: str, sets: Sequence[Dataset], tasks: Tasks, predictions: Predictions, folder: Path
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
                draft.write_bytes("".join(task.write(system[path])).encode())
        found[prefix] = findings.gather(task, joined(gold), joined(system))
        by_task[data.declared.name] = found[prefix]["scores"]
        trained_on = _trained_on(data.declared.head, task, sets)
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


def _distinct_names(paths: list[Path]) -> list[str]:
    """The name of each file. If two files share a name, all are numbered: `1-NAME`, `2-NAME`."""
    names = [files.plain_name(path) for path in paths]
    is_ambiguous = len({Path(name).stem for name in names}) < len(names)
    return [f"{number}-{name}" for number, name in enumerate(names, start=1)] if is_ambiguous else names
