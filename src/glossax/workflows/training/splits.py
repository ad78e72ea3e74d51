"""Dividing annotated examples: cross-validation folds, a held-out dev set, and a cap on training data.

`groups` has a key for each example. Examples with equal keys, such as copies of one text, stay on one side.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np

from glossax.messages import UserError, plural

Example = TypeVar("Example")

_MOST_HELD_OUT = 2000


def take_fold(
    examples: Sequence[Example], groups: Sequence[Hashable], folds: int, fold: int
) -> tuple[list[Example], list[Example]]:
    """Returns the other examples, and the fold. Folds are consecutive, so that few documents are split."""
    if fold >= folds:
        raise UserError(f"data.fold counts from 0, so it must be below data.folds={folds}, not {fold}")
    members = list(_members(groups).values())
    if len(members) < folds:
        raise UserError(f"{plural(len(members), 'distinct example')} cannot make {folds} folds")
    start, end = (len(members) * edge // folds for edge in (fold, fold + 1))
    return _divide(examples, {index for group in members[start:end] for index in group})


def hold_out(
    examples: Sequence[Example], groups: Sequence[Hashable], share: float
) -> tuple[list[Example], list[Example]]:
    """Returns the other examples, and a random share of about 2,000 at most. The share ignores the run's seed."""
    wanted = min(int(round(share * len(examples), 6)), _MOST_HELD_OUT)
    most = min(2 * wanted, len(examples) // 2)
    members = _members(groups)
    chosen: set[int] = set()
    for index in np.random.default_rng(0).permutation(len(examples)):
        if len(chosen) >= wanted:
            break
        group = members.pop(groups[index], [])
        if len(chosen) + len(group) <= most:
            chosen.update(group)
    return _divide(examples, chosen)


def cap(examples: Sequence[Example], count: int, seed: int) -> list[Example]:
    """A random sample. Under one seed, a smaller sample is part of a larger one."""
    order = np.random.default_rng(seed).permutation(len(examples))
    return [examples[index] for index in np.sort(order[:count])]


def _members(groups: Sequence[Hashable]) -> dict[Hashable, list[int]]:
    """The examples of each group, with the groups in the order of their first examples."""
    members = defaultdict(list)
    for index, group in enumerate(groups):
        members[group].append(index)
    return dict(members)


def _divide(examples: Sequence[Example], chosen: set[int]) -> tuple[list[Example], list[Example]]:
    rest = [example for index, example in enumerate(examples) if index not in chosen]
    return rest, [examples[index] for index in sorted(chosen)]
