"""Which scored examples a model has also trained on, and its scores on the others."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from glossax.tasks.task import Task
from glossax.text.composing import folded


def fingerprint(text: str) -> str:
    """The same for two texts that differ only in case, in spacing, or in how their accents are encoded."""
    plain = "".join(folded(text).split())
    return hashlib.blake2b(plain.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def fingerprints(task: Task[Any], examples: Iterable[Any]) -> list[str]:
    return [fingerprint(task.text(example)) for example in examples]


def describe(
    task: Task[Any], gold: Sequence[Any], system: Sequence[Any], trained_on: Collection[str]
) -> dict[str, Any]:
    """How many examples are `shared` with training, and the `scores` on the rest. It is empty if none is shared."""
    unseen = [index for index, mark in enumerate(fingerprints(task, gold)) if mark not in trained_on]
    if len(unseen) == len(gold):
        return {}
    found: dict[str, Any] = {"shared": len(gold) - len(unseen), "examples": len(gold)}
    answers, guesses = [gold[index] for index in unseen], [system[index] for index in unseen]
    if answers and task.can_score(answers):
        found["scores"] = task.score(answers, guesses)
    return found


def warning(name: str, shared: int, examples: int) -> str:
    advice = "see also the scores on the unseen ones" if shared < examples else "it has no unseen part to score"
    return (
        f"{name}: {shared:,} of its {examples:,} examples are also in the training data, "
        f"which flatters its scores; {advice}"
    )
