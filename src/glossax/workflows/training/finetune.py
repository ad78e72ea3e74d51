"""Fine-tuning an encoder on annotated data."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

from glossax.configs import baselines
from glossax.configs.keys.words import LINEAR
from glossax.embeddings import table
from glossax.messages import UserError, note, plural, warn
from glossax.models import huggingface
from glossax.models.inference import Runner
from glossax.models.model import NO_ENCODER, Labels
from glossax.tasks import calibration, growing, unseen
from glossax.tasks.features import static
from glossax.tasks.heads import Heads
from glossax.tasks.task import Metric, Scores, Task, TrainingScope
from glossax.text import copies
from glossax.text.packing import Arrays
from glossax.text.sources import locate
from glossax.train.folder import access
from glossax.workflows.settings import Settings
from glossax.workflows.shrinking import ranking
from glossax.workflows.training import datasets, encoders, recipes, resuming, scoring, segmenters
from glossax.workflows.training.datasets import Dataset, joined
from glossax.workflows.training.run import CheckedRun, Feed, Results, Run, check_mesh, data_paths
from glossax.workflows.training.scoring import Predictions, Tasks
from glossax.workflows.training.start.changes import TokenizerText


def finetune(settings: Settings, workdir: str | os.PathLike[str], with_linear: bool = False) -> Results:
    """`with_linear` also fits the task's linear model, for the report to compare with."""
    if not _has_recipes(settings):
        check_heads(datasets.declare(settings), settings.model)
    with access.opened(workdir) as folder:
        settings = resuming.as_begun(settings, folder)
        check_mesh(settings, folder)
        declared = datasets.declare(settings)
        paths = data_paths(settings.values, {one.section: one.reader.suffixes for one in declared})
        checked = CheckedRun(settings, folder, paths)
        return checked.finished_results() or _train(checked, declared, paths, with_linear)


def _train(
    checked: CheckedRun, declared: Sequence[datasets.Declared], paths: dict[str, list[Path]], with_linear: bool
) -> Results:
    sets, tasks = read_data(declared, paths, checked.settings)
    tables = given_tables(checked.settings, paths)
    words = encoders.count_words(sets[0].declared.reader.text(example) for example in sets[0].train)
    is_named = bool(checked.settings.values["model"])
    if not is_named and recipes.needs_no_encoder(checked.settings.values):
        checked.choose({"model": NO_ENCODER})
    elif not is_named:
        may_transliterate = all(one.reader.allows_transliteration for one in declared)
        checked.choose(encoders.choose(checked.settings.values, words, may_transliterate))
    if _has_recipes(checked.settings) and checked.record is None:
        checked.choose(recipes.choose(checked.settings.values, recipes.Facts.of(checked.settings.values, sets)))
        sets, tasks = redeclared(sets, tasks, checked.settings)

    run = Run(
        checked, TokenizerText(data.declared.reader.vocabulary_text(example) for data in sets for example in data.train)
    )
    if is_named and run.has_pretrained_encoder and not run.is_resuming:
        encoders.warn_if_unreadable(run.settings.model, words, run.tokenizer)
    if not run.is_resuming and any(head.options.get("recipe") == LINEAR for head in run.source_heads().values()):
        raise UserError(
            f"{run.settings.model} is a linear model, which cannot be trained on; fit a new one to all data"
        )
    tasks = {head: _fitted(head, task, sets, run, tables) for head, task in tasks.items()}
    grown_from: dict[str, str] = {}
    trains_on = False
    if not run.is_resuming:
        tasks, grown_from, trains_on = _with_source_heads(tasks, sets, run)
        tasks = {
            head: _with_calibration(task, run, grown_from.get(head) if trains_on else None)
            for head, task in tasks.items()
        }
    review(sets, tasks)
    if not tasks[declared[0].head].needs_training:
        return train_and_score(run, sets, tasks, Heads(tasks), [])
    if not run.is_resuming:
        rules, earlier = (
            tasks[declared[0].head].tables.get("splitting", {}),
            run.source_segmenter() if trains_on else None,
        )
        run.segmenter = segmenters.for_run(run.settings.values, str(run.folder), sets[0], rules, earlier, finetune)
        if run.settings.values["prune"]:
            run.rank(functools.partial(ranking.importance, task=sets[0].declared.reader, examples=sets[0].train))
    tasks = {head: _precomputed(head, task, sets, run) for head, task in tasks.items()}
    feeds = [one for data in sets for one in feeds_of(data, tasks[data.declared.head], run)]
    tasks = {head: task.with_segments(_segments(head, feeds)) for head, task in tasks.items()}
    heads = Heads(tasks, grown_from=grown_from, trains_on=trains_on)
    return train_and_score(run, sets, tasks, heads, feeds, with_linear)


def given_tables(settings: Settings, paths: dict[str, list[Path]]) -> dict[str, Any]:
    """The tables that come from the user's files, and not from the training data."""
    if not paths.get("data.vectors"):
        return {}
    if recipes.KEY not in settings.values and settings.values.get("head.lstm") is False:
        raise UserError(f"data.vectors is for a BiLSTM, and the preset {settings.values['preset']} has none")
    return {static.TABLE: static.stored(table.read(locate.one_file(settings.values["data.vectors"])))}


def train_and_score(
    run: Run, sets: Sequence[Dataset], tasks: Tasks, heads: Heads, feeds: Sequence[Feed], with_linear: bool = False
) -> Results:
    """Trains on `feeds`, chooses and calibrates the best model by the dev data of `sets`, and finishes the run."""
    latest: Predictions = {}
    of_best: Predictions = {}  # empty if the best model was found before the run resumed

    def evaluate(runner: Runner) -> Scores:
        latest.update(scoring.predict("dev", sets, tasks, runner))
        return scoring.dev_scores(sets, tasks, latest)

    has_dev = any(data.dev for data in sets)
    main = tasks[sets[0].declared.head]
    metric = Metric(scoring.MEAN) if len(sets) > 1 else Metric(main.metric, main.higher_is_better)

    def fingerprints() -> dict[str, set[int]]:
        return {head: scoring.fingerprints(head, task, sets) for head, task in tasks.items()}

    if not main.needs_training:
        run.store(heads, fingerprints)
    else:
        if not has_dev:
            note("with no dev data, the last model will be kept")
        dev = evaluate if has_dev else None
        run.train(heads, feeds, dev, metric, fingerprints, on_best=lambda: of_best.update(latest))

    @functools.cache
    def best() -> Runner:
        return run.runner(huggingface.load(run.folder.model))

    predictions = {"dev": of_best or (scoring.predict("dev", sets, tasks, best()) if has_dev else {})}
    if any(data.test for data in sets):
        predictions["test"] = scoring.predict("test", sets, tasks, best())
    calibrations = scoring.fit_calibrations(sets, tasks, predictions["dev"])
    huggingface.amend_tables(run.folder.model, {head: {calibration.TABLE: own} for head, own in calibrations.items()})
    results: Results = {}
    found: Results = {}
    for split, own in predictions.items():
        scores, details = scoring.score_split(split, sets, tasks, own, calibrations, run.folder.predictions)
        results |= scores
        found |= details
    if with_linear:
        for split, own in scoring.linear_baseline(main, sets[0], run.tokenizer).items():
            found[split]["linear"] = own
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
    check_heads(declared, settings.model)
    readers = {one.head: one.reader for one in reversed(declared)}
    sets = [dataclasses.replace(data, declared=one) for data, one in zip(sets, declared, strict=True)]
    return sets, {head: readers[head].but(labels=task.labels) for head, task in tasks.items()}


def _has_recipes(settings: Settings) -> bool:
    return recipes.KEY in settings.values


def check_heads(declared: Sequence[datasets.Declared], model: str) -> None:
    is_frozen = any(one.reader.trains == TrainingScope.HEAD or one.reader.only_trains for one in declared)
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
        trained_on = scoring.fingerprints(data.declared.head, task, sets)
        for by_file in (data.dev, data.test):
            for path, examples in by_file.items():
                task.review(examples, str(path))
            for name, (shared, total) in unseen.count_by_file(task, by_file, trained_on).items():
                warn(copies.warning(name, shared, total))


def _fitted(head: str, task: Task[Any], sets: Sequence[Dataset], run: Run, given: dict[str, Any]) -> Task[Any]:
    """The task with the labels and tables of its head. A run that resumes takes the stored ones."""
    if run.is_resuming:
        stored = run.source_heads()[head]
        return task.but(labels=stored.labels, tables=stored.tables)
    fitted = task.fit(scoring.training_examples(head, sets), run.tokenizer).on(run.config)
    return fitted.but(tables=fitted.tables | given) if head == sets[0].declared.head else fitted


def _with_source_heads(tasks: Tasks, sets: Sequence[Dataset], run: Run) -> tuple[Tasks, dict[str, str], bool]:
    """Adapt the tasks to the heads that the source model has. Also returns `grown_from` and `trains_on` for `Heads`."""
    tasks, grown_from, known = dict(tasks), {}, set()
    earlier = run.source_heads()
    for head, task in tasks.items():
        examples = scoring.training_examples(head, sets)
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


def _with_calibration(task: Task[Any], run: Run, earlier: str | None) -> Task[Any]:
    """A head that trains on keeps its calibration, unless there is dev data to fit a new one."""
    if not task.makes_claims:
        return task
    kept = run.source_tables(earlier).get(calibration.TABLE, {}) if earlier else {}
    return task.but(tables=task.tables | {calibration.TABLE: kept})


def _precomputed(head: str, task: Task[Any], sets: Sequence[Dataset], run: Run) -> Task[Any]:
    dev = [example for data in sets if data.declared.head == head for example in joined(data.dev)]
    return task.precompute(lambda: run.runner(run.source_model()), scoring.training_examples(head, sets) + dev)


def _as_sets(labels: Labels) -> dict[str, set[str]]:
    return {name: set(listed) for name, listed in labels.items()}


def feeds_of(data: Dataset, task: Task[Any], run: Run) -> list[Feed]:
    """One feed, or one for each random segmentation, which share the data set's weight."""
    encoded = [task.encode(data.train, tokenizer, run.settings.row_length) for tokenizer in run.samplers()]
    if not encoded[0]:
        raise UserError(f"{data.declared.section}.train has nothing to train on")
    return [Feed(data.declared.head, segments, data.declared.weight / len(encoded)) for segments in encoded]


def _segments(head: str, feeds: Sequence[Feed]) -> list[Arrays]:
    return [segment for feed in feeds if feed.head == head for segment in cast(Sequence[Arrays], feed.data)]
