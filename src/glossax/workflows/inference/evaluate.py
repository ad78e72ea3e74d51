"""Scoring a model, or a file of predictions, against gold data."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from etils import epy

from glossax.messages import UserError, warn
from glossax.models.inference import Runner
from glossax.models.model import only_pretrain
from glossax.storage import buckets, run_layout
from glossax.tasks import unseen
from glossax.tasks.registry import find_task
from glossax.tasks.segment import segmentation
from glossax.tasks.segment.segmentation import Segmentation
from glossax.tasks.task import Scores
from glossax.tasks.ud.treebank import Treebank
from glossax.text import copies
from glossax.text.conllu import Sentence
from glossax.text.corpus import documents
from glossax.text.sources import locate
from glossax.text.splitter import Splitter
from glossax.train.folder import run_folder
from glossax.workflows import model_sources
from glossax.workflows.inference.predict import (
    Options,
    default_runner,
    load_runner,
    predict_all,
    with_checked_head,
)

with epy.lazy_imports():
    from glossax.tasks.pretraining import registry
    from glossax.text.corpus import tokenizing
    from glossax.workflows.training import texts

# Language models are scored on rows no longer than this, so that models of any row length can be compared.
_ROW_LENGTH = 128

# A file that shares examples with the training data gets extra scores. `SHARED` is the key for the number of those
# examples, and `UNSEEN` is the prefix of the scores on the other examples.
SHARED, UNSEEN = "shared_examples", "unseen_"


def evaluate(model: str, input: str, options: Options) -> dict[str, Scores]:
    """Evaluates a model, and returns its scores for each file of `input`.

    A fine-tuned model gets the scores of its task. A language model is scored on raw text.
    """
    locate.resolve(input)  # reports a missing file before any model is downloaded
    source = model_sources.find_to_run(model, options.adapter)
    if only_pretrain(source.heads):
        paths = locate.resolve_text(input)
        return _evaluate_language_model(source, model, paths, options.columns, options.precision)

    head, task = options.chosen_task(source, model)
    if options.is_raw and not isinstance(task, Treebank | Segmentation):
        raise UserError(
            f"--raw scores a treebank's model from the treebank's text, and this model's task is {task.name}"
        )
    request = dataclasses.replace(options, complete=False).request(source, task)
    gold = {str(path): task.read(path) for path in locate.resolve(input, task.suffixes)}
    for name, examples in gold.items():
        task.review(examples, name)
    known = trained_on(source, model, head)
    for name, (shared, total) in unseen.count_by_file(task, gold, known).items():
        warn(copies.warning(name, shared, total) + (", without --raw" if request.splitter and shared < total else ""))

    runner = with_checked_head(load_runner(source, options.precision).with_head(head), task, model)
    scores = {}
    for name, examples in gold.items():
        if request.splitter and isinstance(task, Treebank):
            scores[name] = task.score_aligned(examples, _from_text(task, runner, request.splitter, examples))
            continue
        system = predict_all(task, runner, examples, request)
        scores[name] = task.score(examples, system)
        overlap = unseen.describe(task, examples, system, known)
        if overlap:
            scores[name] |= _unseen_keys(overlap["shared"], overlap.get("scores", {}))
    return scores


def score(task: str, gold: str, system: str, columns: str | None = None) -> Scores:
    scorer = find_task(task, columns)
    with locate.input_file(gold) as gold_path, locate.input_file(system) as system_path:
        expected, found = scorer.read(gold_path), scorer.read_system(system_path)
    scorer.review(expected, gold)
    return (scorer.score_aligned if isinstance(scorer, Treebank) else scorer.score)(expected, found)


def _from_text(task: Treebank, runner: Runner, splitter: Splitter, gold: Sequence[Sentence]) -> list[Sentence]:
    split = segmentation.split(splitter, segmentation.passages(gold))
    return predict_all(task, runner, [task.from_sentence(one) for passage in split for one in passage.sentences])


def _evaluate_language_model(
    source: model_sources.Source, name: str, paths: list[Path], columns: str | None, precision: str
) -> dict[str, Scores]:
    for path in paths:
        documents.check_text([path], columns)
    runner = default_runner(source.load(), precision)
    model = runner.model
    if model.task is None:
        raise UserError(f"{name} has no head that glossax can evaluate; train one with `glossax finetune`")

    head, row_length = model.heads[model.task], min(model.max_length, _ROW_LENGTH)
    task = registry.find_objective(head.task)(tokenizer=model.tokenizer, labels=head.labels, tables=head.tables)
    known = trained_on(source, name, head.task)
    scores = {}
    for path in paths:
        text = tokenizing.Text(paths=[path], field=columns)
        scores[str(path)] = task.evaluate(runner, tokenizing.Tokenizing(text, model.tokenizer, row_length).load())
        counts, seen = texts.count_shared(text, known.intersection) if known else ({}, set())
        if seen:
            shared, total = counts[str(path)]
            warn(copies.warning(str(path), shared, total, "paragraphs"))
            rest = tokenizing.Tokenizing(text, model.tokenizer, row_length, without=seen).load(may_be_empty=True)
            scores[str(path)] |= _unseen_keys(shared, task.evaluate(runner, rest) if rest.row_count else {})
    return scores


def trained_on(source: model_sources.Source, name: str, head: str) -> set[int]:
    """Returns the hashes of the examples that the head was trained on.

    Only a run folder stores them, so the set is empty for any other model, such as an exported one.
    """
    if source.checkpoint:
        run, step = source.checkpoint
        return run_folder.read_fingerprints(str(run), head) if step else set()
    if buckets.is_remote(name):
        return run_folder.read_fingerprints(name.rstrip("/").removesuffix(f"/{run_layout.MODEL}"), head)
    folder = source.folder.resolve()
    return run_folder.read_fingerprints(str(folder.parent), head) if folder.name == run_layout.MODEL else set()


def _unseen_keys(shared: int, scores: Scores) -> Scores:
    return {SHARED: shared} | {UNSEEN + metric: value for metric, value in scores.items()}
