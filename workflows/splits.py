"""Dividing annotated examples: cross-validation folds, a held-out dev set, and a cap on training data."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from glossax.text.messages import UserError, plural

Example = TypeVar("Example")


def take_fold(examples: Sequence[Example], folds: int, fold: int) -> tuple[list[Example], list[Example]]:
    """The rest, and the fold. Folds are consecutive stretches, so that few documents lie on both sides."""
    if fold >= folds:
        raise UserError(f"data.fold counts from 0, so it must be below data.folds={folds}, not {fold}")
    if len(examples) < folds:
        raise UserError(f"{plural(len(examples), 'example')} cannot make {folds} folds")
    start, end = (len(examples) * edge // folds for edge in (fold, fold + 1))
    return [*examples[:start], *examples[end:]], list(examples[start:end])


def hold_out(examples: Sequence[Example]) -> tuple[list[Example], list[Example]]:
    """The rest, and a random tenth of at most 2,000, which is the same whatever the run's seed."""
    return _draw(examples, min(len(examples) // 10, 2000), seed=0)


def cap(examples: Sequence[Example], count: int, seed: int) -> list[Example]:
    """A random sample. Under one seed, a smaller sample is part of a larger one."""
    return _draw(examples, count, seed)[1]


def _draw(examples: Sequence[Example], count: int, seed: int) -> tuple[list[Example], list[Example]]:
    order = np.random.default_rng(seed).permutation(len(examples))
    return [examples[i] for i in np.sort(order[count:])], [examples[i] for i in np.sort(order[:count])]
