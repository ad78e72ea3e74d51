"""`glossax distill`: trains a small student on gold data, and on raw text that a teacher has scored (thesis 9.2.1)."""

import dataclasses
import math
import os
from pathlib import Path
from typing import Any, cast

from ml_collections import ConfigDict

from glossax.configs import PRESETS
from glossax.configs.keys.words import FROZEN
from glossax.devices import allocator
from glossax.messages import UserError, each_warning_once
from glossax.models import huggingface
from glossax.models.model import NO_ENCODER
from glossax.tasks import calibration, growing
from glossax.tasks.classify.classifier import Classification
from glossax.tasks.features import static
from glossax.tasks.features.inventories import LETTERS, WORDS
from glossax.tasks.heads import Heads
from glossax.tasks.linear import fitting
from glossax.tasks.task import Task
from glossax.tasks.words import WordTask
from glossax.text.packing import Arrays
from glossax.text.sources import locate
from glossax.train.folder import access
from glossax.workflows import model_sources
from glossax.workflows.inference import predict
from glossax.workflows.settings import (
    LENGTHS,
    Settings,
    Values,
    check_one_length,
    checked_values,
    flatten,
    preset_values,
)
from glossax.workflows.shrinking import teaching
from glossax.workflows.shrinking.teaching import Teacher
from glossax.workflows.training import datasets, finetune, recipes, resuming
from glossax.workflows.training.datasets import Dataset, joined
from glossax.workflows.training.run import CheckedRun, Feed, Results, Run, check_mesh, data_paths
from glossax.workflows.training.start.changes import TokenizerText

_OWN_KEYS = ("teacher", "data.raw", "data.max_raw_words", "temperature")

_WORD_STUDENT: Values = {"model": NO_ENCODER, "head.features": "letters+words", "head.members": 1}
_TEMPERATURE = 2.0
# A model can learn little from its own probabilities, and more from its own decisions.
_OWN_STUDENT: Values = {"temperature": 0.0, "train.head_learning_rate": 4e-3, "train.weight_decay": 0.1}
_OWN_RATE_AN_EPOCH = 8e-4  # at the full rate, a short run only wins back what its first steps lose
_KEPT_LAYERS = 1 / 4  # of the teacher's encoder, in a student that classifies texts

# An epoch repeats the gold data until it has this many words for each word of raw text, up to a limit.
_GOLD_SHARE, _MOST_REPEATS = 0.5, 10
_FEWEST_EPOCHS = 3


@each_warning_once()
def distill(config: ConfigDict, workdir: str | os.PathLike[str]) -> Results:
    return train_student(read_config(config), workdir)


def train_student(given: Values, workdir: str | os.PathLike[str], with_linear: bool = False) -> Results:
    with access.opened(workdir) as folder:
        if record := folder.read_record():
            values, chosen = _as_begun(given, record, str(folder))
            teacher = None if folder.has_finished else _find_teacher(given)
        else:
            teacher = _find_teacher(given)
            values, chosen = _with_defaults(given, teacher)
        settings = Settings(values=values, given=given)
        check_mesh(settings, folder)
        (declared,) = datasets.declare(settings)
        paths = data_paths(values, {"data": declared.reader.suffixes})
        if teacher and not teacher.source.checkpoint:  # so that a run does not resume under a retrained teacher
            paths["teacher"] = teaching.weight_files(teacher)
        checked = CheckedRun(settings, folder, paths)
        if results := checked.finished_results():
            return results
        assert teacher
        if record is None:
            checked.choose(chosen)
        return _train(checked, teacher, datasets.load(declared, paths, settings), paths, with_linear)


def read_config(config: ConfigDict) -> Values:
    values = checked_values(config, "distill")
    for key, what in (("teacher", "RUN"), ("data.train", "FILE"), ("data.raw", "FILE")):
        if not values[key]:
            raise UserError(f"distill needs {key}: give --config.{key}={what}")
    check_one_length(values)
    return values


def checked_keys(config: ConfigDict) -> Values:
    """The values that a new run would have, before it reads any data."""
    given = read_config(config)
    return _with_defaults(given, _find_teacher(given))[0]


def _find_teacher(given: Values) -> Teacher:
    source = model_sources.find_model(given["teacher"])
    head, task = predict.choose_task(source.heads, given["teacher"], given["task"], given["data.columns"])
    has_student = isinstance(task, WordTask) and task.has_decoder and recipes.KEY in _usual(task)
    if not (has_student or isinstance(task, Classification)):
        raise UserError(
            f"distill serves taggers, parsers and classifiers of texts, but the teacher's task is {task.name}"
        )
    return Teacher(source, head, task)


def _usual(task: Task[Any]) -> Values:
    return preset_values(task.name) if task.name in PRESETS else {}


def _with_defaults(given: Values, teacher: Teacher) -> tuple[Values, Values]:
    """Returns the run's values, and those of them that the user left to be chosen."""
    task = teacher.task
    usual = _usual(task) | {key: given[key] for key in ("preset", *_OWN_KEYS)}
    usual["temperature"] = _TEMPERATURE
    if foreign := [key for key, value in given.items() if value is not None and key not in usual]:
        raise UserError(f"the task {task.name} has no key {foreign[0]}")
    if isinstance(task, Classification) and (given["model"] == NO_ENCODER or (task.is_linear and not given["model"])):
        raise UserError("a student that classifies needs an encoder; name one as model")
    if _is_own_student(given, task):
        usual |= {key: task.options[key.removeprefix("head.")] for key in (recipes.KEY, *recipes.NETWORK)}
        usual |= _OWN_STUDENT
        if epochs := given["train.epochs"]:
            usual["train.head_learning_rate"] = min(usual["train.head_learning_rate"], epochs * _OWN_RATE_AN_EPOCH)
    elif isinstance(task, WordTask):
        usual |= _WORD_STUDENT if given["model"] in (None, NO_ENCODER) else {"head.members": 1}
        if given["data.vectors"] and usual["head.features"]:
            usual["head.features"] += f"+{static.NAME}"
    elif given["model"] is None:
        layers = huggingface.load_config(teacher.source.folder).layers
        kept = math.ceil(layers * _KEPT_LAYERS)
        usual |= {"model": given["teacher"], "vocab.trim": given["data.raw"]}
        usual["drop_layers"] = f"{kept + 1}-{layers}" if kept < layers else None
    usual = {key: value for key, value in usual.items() if key in given}
    if any(given[key] for key in LENGTHS):
        usual |= dict.fromkeys(LENGTHS)
    chosen = {key: value for key, value in usual.items() if value is not None and given.get(key) is None}
    return usual | {key: value for key, value in given.items() if value is not None} | {"task": task.name}, chosen


def _is_own_student(values: Values, task: Task[Any]) -> bool:
    """Whether the teacher itself trains on. Under dropout, it then learns to agree with what it says without."""
    has_same_network = isinstance(task, WordTask) and task.options.get("recipe") == FROZEN
    has_same_network = has_same_network and all(
        values[key] in (None, task.options[key.removeprefix("head.")]) for key in (recipes.KEY, *recipes.NETWORK)
    )
    return has_same_network and values["model"] == values["teacher"] and values["grow_head"] is not False


def _as_begun(given: Values, record: dict[str, Any], folder: str) -> tuple[Values, Values]:
    stored = resuming.stored_values(record)
    if stored["preset"] != given["preset"]:
        raise UserError(f"{folder} holds a run of {stored['preset']}; choose another --workdir")
    chosen = {key: stored[key] for key in record["chosen"] if given.get(key) is None}
    keys = [*flatten(record["config"]), *(key for key, value in given.items() if value is not None)]
    return {key: given.get(key) for key in keys} | chosen | {"task": stored["task"]}, chosen


def gold_repeats(gold_words: int, raw_words: int) -> int:
    return min(max(round(_GOLD_SHARE * raw_words / gold_words), 1), _MOST_REPEATS)


def _train(
    checked: CheckedRun, teacher: Teacher, gold: Dataset, paths: dict[str, list[Path]], with_linear: bool
) -> Results:
    values = checked.settings.values
    texts = locate.without_notes(paths["data.raw"], values["data.raw"])
    raw = teaching.read_raw(teacher, texts, gold, values["data.max_raw_words"])
    gold_words, raw_words = (teaching.count_words(teacher.task, own) for own in (gold.train, raw))
    repeats = gold_repeats(gold_words, raw_words)
    trains_on = _is_own_student(values, teacher.task)
    if checked.record is None and isinstance(teacher.task, WordTask):
        checked.choose(_recipe(values, gold, raw, repeats * gold_words + raw_words, trains_on))
    (declared,) = datasets.declare(checked.settings)
    finetune.check_heads([declared], checked.settings.model)
    if declared.reader.is_linear:
        raise UserError("a student is a network; leave out head.recipe")
    gold = dataclasses.replace(gold, declared=declared)

    run = Run(checked, TokenizerText(map(teacher.task.text, [*gold.train, *raw])))
    if run.is_resuming:
        stored = run.source_heads()[declared.head]
        task = declared.reader.but(labels=stored.labels, tables=stored.tables)
    else:
        task = _student(declared.reader, teacher.task, gold, raw, run, finetune.given_tables(run.settings, paths))
        if trains_on:
            labels = growing.joined_labels(teacher.task.labels, task.labels, task.label_key)
            task = task.but(labels=labels, tables=teacher.task.tables | task.tables)
        run.segmenter = teacher.source.segmenter()
    finetune.review([gold], {declared.head: task})

    task = task.but(temperature=run.settings.values["temperature"])
    taught = _taught(task, teacher, raw, run, trains_on)
    allocator.release()
    task = task.precompute(lambda: run.runner(run.source_model()), [*gold.train, *joined(gold.dev)])
    of_gold = finetune.feeds_of(gold, task, run)
    tasks = {declared.head: task.with_segments(cast(list[Arrays], of_gold[0].data))}
    feeds = [*(feed._replace(weight=repeats / len(of_gold)) for feed in of_gold), Feed(declared.head, taught)]
    heads = Heads(tasks, grown_from={declared.head: teacher.head} if trains_on else {}, trains_on=trains_on)
    return finetune.train_and_score(run, [gold], tasks, heads, feeds, with_linear)


def _taught(task: Task[Any], teacher: Teacher, raw: list[Any], run: Run, trains_on: bool) -> list[Arrays]:
    """Returns the segments of the raw text. They have copies of a frozen encoder's vectors, so no task keeps those."""
    task = task.precompute(lambda: run.runner(run.source_model()), raw)
    if trains_on and isinstance(task, WordTask):  # the two have one encoder, which need not read the text again
        teacher = teacher._replace(task=teacher.task.but(vectors=task.vectors))
    scores = teaching.scores(teacher, raw)
    allocator.release()
    return task.encode_taught(raw, scores, run.tokenizer, run.settings.row_length)


def _recipe(values: Values, gold: Dataset, raw: list[Any], words: int, trains_on: bool) -> Values:
    as_task = values | {"preset": values["task"]}
    facts = recipes.Facts.of(as_task, [dataclasses.replace(gold, train=[*gold.train, *raw])])
    facts = facts._replace(words=words, earlier=facts.earlier if trains_on else None, is_known=False)
    return recipes.choose(as_task, facts, _FEWEST_EPOCHS)


def _student(
    reader: Task[Any], teacher: Task[Any], gold: Dataset, raw: list[Any], run: Run, given: dict[str, Any]
) -> Task[Any]:
    """Returns the task with the teacher's labels and tables, and with embeddings for the words of all its text."""
    labels = {name: own for name, own in teacher.labels.items() if name not in (WORDS, LETTERS)}
    task = reader.but(labels=labels).fit(gold.train, run.tokenizer)
    if isinstance(task, WordTask):
        labels |= task.states.learn_labels([word for example in (*gold.train, *raw) for word in task.words(example)])
    own = {name: table for name, table in task.tables.items() if name != "standardised"}
    taught = {name: table for name, table in teacher.tables.items() if name not in (static.TABLE, fitting.TABLE)}
    tables: dict[str, Any] = own | taught | given | ({calibration.TABLE: {}} if task.makes_claims else {})
    return task.but(labels=labels, tables=tables)
