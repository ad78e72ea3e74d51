"""Scoring a model, or a file of predictions, against gold data."""

from pathlib import Path

from glossax.models.portable import MLM
from glossax.tasks.mlm import MaskedLanguageModel
from glossax.tasks.table import find_task
from glossax.tasks.task import Scores
from glossax.text import documents, files
from glossax.text.messages import UserError
from glossax.text.tokenizing import Text, Tokenizing
from glossax.workflows import sources
from glossax.workflows.predict import checked, choose_task, default_runner, predict_all

# Masked language models are scored on rows no longer than this, so that models of any row length can be compared.
_MLM_ROW_LENGTH = 128


def evaluate(
    model: str,
    input: str,
    head: str | None = None,
    columns: str | None = None,
    adapter: str | None = None,
    precision: str = "auto",
) -> dict[str, Scores]:
    """Scores by file: those of the model's task, or for a masked language model its loss on raw text."""
    files.resolve(input)  # a missing file is found before any download
    source = sources.find_model(model, adapter)
    if set(source.heads) <= {MLM}:
        return _evaluate_language_model(source, model, files.resolve(input), precision)

    head, task = choose_task(source.heads, model, head, columns)
    gold = {str(path): task.read(path) for path in files.resolve(input, task.suffixes)}
    for name, examples in gold.items():
        task.review(examples, name)
    runner = checked(default_runner(source.load(), precision).with_head(head), task, model)
    return {name: task.score(examples, predict_all(task, runner, examples)) for name, examples in gold.items()}


def score(task: str, gold: str, system: str, columns: str | None = None) -> Scores:
    scorer = find_task(task, columns)
    with files.input_file(gold) as gold_path, files.input_file(system) as system_path:
        expected, found = scorer.read(gold_path), scorer.read_system(system_path)
    scorer.review(expected, gold)
    return scorer.score(expected, found)


def _evaluate_language_model(source: sources.Source, name: str, paths: list[Path], precision: str) -> dict[str, Scores]:
    for path in paths:
        documents.check_text([path])
    runner = default_runner(source.load(), precision)
    model = runner.model
    if model.task != MLM:
        raise UserError(f"{name} has no head that glossax can evaluate; train one with `glossax finetune`")

    task, row_length = MaskedLanguageModel(tokenizer=model.tokenizer), min(model.max_length, _MLM_ROW_LENGTH)
    scores = {}
    for path in paths:
        scores[str(path)] = task.evaluate(runner, Tokenizing(Text(paths=[path]), model.tokenizer, row_length).load())
    return scores
