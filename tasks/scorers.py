"""A word task's scores, apart from the decoding that turns them into annotation."""

import functools
from collections.abc import Iterator, Sequence
from typing import Protocol

import numpy as np

from glossax.text.packing import Arrays


class Scorer(Protocol):
    """Scores a fixed list of sentences. A decoder may call it again, for scores that depend on its decisions."""

    def __call__(self, wanted: Sequence[str], decided: Sequence[Arrays] = ()) -> Iterator[tuple[int, Arrays]]:
        """Yields each sentence's index and its `wanted` logits [words, ...], in no set order.

        `decided` has further inputs [1 + words] for each sentence, such as the heads of its words.
        """


def averaged(scorers: Sequence[Scorer]) -> Scorer:
    """Returns the ensemble whose logits are the mean of those of `scorers`, which must have the same labels."""
    return functools.partial(_mean_scores, scorers)


def _mean_scores(
    scorers: Sequence[Scorer], wanted: Sequence[str], decided: Sequence[Arrays] = ()
) -> Iterator[tuple[int, Arrays]]:
    # The scorers advance together, so a sentence's scores are kept only until the last of them has given its own.
    waiting: dict[int, list[Arrays]] = {}
    for turn in zip(*(scorer(wanted, decided) for scorer in scorers), strict=True):
        for index, scores in turn:
            waiting.setdefault(index, []).append(scores)
            if len(waiting[index]) == len(scorers):
                members = waiting.pop(index)
                yield index, {name: np.mean([own[name] for own in members], axis=0) for name in scores}
