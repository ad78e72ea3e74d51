"""Finds the scored examples that also occur in the training data, and scores a model on the others."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from glossax.tasks.task import Task
from glossax.text import copies


def fingerprints(task: Task[Any], examples: Iterable[Any]) -> list[int]:
    return [copies.fingerprint(task.text(example)) for example in examples]


def describe(
    task: Task[Any], gold: Sequence[Any], system: Sequence[Any], trained_on: Collection[int]
) -> dict[str, Any]:
    """Returns the overlap of `gold` with the training data, whose hashes are `trained_on`; or {} if there is none.

    `shared` counts the examples that were trained on, `examples` counts all, and `scores` are those on the rest.
    """
    unseen = [index for index, mark in enumerate(fingerprints(task, gold)) if mark not in trained_on]
    if len(unseen) == len(gold):
        return {}
    found: dict[str, Any] = {"shared": len(gold) - len(unseen), "examples": len(gold)}
    answers, guesses = [gold[index] for index in unseen], [system[index] for index in unseen]
    if answers and task.can_score(answers):
        found["scores"] = task.score(answers, guesses)
    return found


def count_by_file(
    task: Task[Any], gold: Mapping[Any, Sequence[Any]], trained_on: Collection[int]
) -> dict[str, list[int]]:
    """Returns [shared examples, all examples] for each file that shares examples with the training data."""
    counts = {name: sum(mark in trained_on for mark in fingerprints(task, own)) for name, own in gold.items()}
    return {str(name): [count, len(gold[name])] for name, count in counts.items() if count}
