"""Makes new training sentences by exchanging subtrees between old ones (after Dehouck and Gómez-Rodríguez 2020).

A subtree is replaced by one of the same length whose top word has the same relation and tag. So the result is still a
tree, and fits the same place in a packed row. The segments must have one position for each word.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glossax.text.packing import IGNORE, Arrays


class _Subtree(NamedTuple):
    kind: tuple[int, int, int]  # its length, and the relation and tag of its top word
    top: int
    start: int
    end: int


class Subtrees:
    """The subtrees of the training segments."""

    def __init__(self, segments: Sequence[Arrays] = ()) -> None:
        self._by_kind: dict[tuple[int, int, int], list[tuple[Arrays, _Subtree]]] = defaultdict(list)
        self._of_tree: dict[bytes, list[_Subtree]] = {}
        for segment in segments:
            for subtree in self._find(segment):
                self._by_kind[subtree.kind].append((segment, subtree))

    def exchanged(self, row: Arrays, rate: float, rng: np.random.Generator) -> Arrays:
        """Returns the row with each subtree replaced at `rate`, and each single word at half of that."""
        row = {name: values.copy() for name, values in row.items()}
        offsets = np.flatnonzero((row["positions"] == 0) & (row["segments"] > 0))
        for offset, end in zip(offsets, [*offsets[1:], np.count_nonzero(row["segments"])], strict=True):
            sentence = {name: values[offset:end] for name, values in row.items()}  # views of the row
            subtrees, is_new = self._find(sentence), np.zeros(end - offset, bool)
            for index, draw in zip(rng.permutation(len(subtrees)), rng.random(len(subtrees)), strict=True):
                old = subtrees[index]
                place, others = slice(old.start, old.end), self._by_kind.get(old.kind)
                if others and draw < (rate if old.end - old.start > 1 else rate / 2) and not is_new[place].any():
                    _replace(sentence, old, *others[rng.integers(len(others))])
                    is_new[place] = True
        return row

    def _find(self, segment: Arrays) -> list[_Subtree]:
        heads, relations = segment["gold_heads"], segment["gold_relations"]
        tags = segment.get("gold_tags", np.zeros_like(heads))
        key = heads.tobytes() + relations.tobytes() + tags.tobytes()
        if key not in self._of_tree:
            self._of_tree[key] = [
                _Subtree((end - start, int(relations[top]), int(tags[top])), top, start, end)
                for top, start, end in _spans(heads.tolist())
                if relations[top] != IGNORE
            ]
        return self._of_tree[key]


def _spans(heads: list[int]) -> Iterator[tuple[int, int, int]]:
    """Yields the top, start and end of each subtree that has no gap, apart from the whole tree.

    `heads` includes both boundaries. If a word has no head, nothing is known to be a whole subtree.
    """
    words = range(1, len(heads) - 1)
    if any(heads[word] == IGNORE for word in words):
        return
    first, last, size = list(range(len(heads))), list(range(len(heads))), [1] * len(heads)
    for word in words:
        above = heads[word]
        while above:
            first[above], last[above], size[above] = min(first[above], word), max(last[above], word), size[above] + 1
            above = heads[above]
    for word in words:
        if heads[word] and last[word] - first[word] + 1 == size[word]:
            yield word, first[word], last[word] + 1


def _replace(sentence: Arrays, old: _Subtree, source: Arrays, new: _Subtree) -> None:
    head, shift = sentence["gold_heads"][old.top], old.start - new.start
    for name, values in source.items():
        sentence[name][old.start : old.end] = values[new.start : new.end]
    sentence["gold_heads"][old.start : old.end] += shift
    sentence["gold_heads"][new.top + shift] = head
