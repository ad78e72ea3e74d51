"""Extends a trained head to the labels of new data. Old labels keep their indices, and new ones come after them."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from etils import epy

from glossax.configs.keys.words import FROZEN, UNFROZEN
from glossax.models.arrays import Params
from glossax.models.model import HeadInfo, Labels

with epy.lazy_imports():
    from flax import traverse_util

# The row of a head's own embedding table that represents any unknown word or letter.
UNKNOWN_ROW = 1

# The layer that scores single morphological features. Its outputs follow from the labels, but are no list of them.
EACH_FEATURE = "each_feature"


def network_of(head: HeadInfo) -> list[Any]:
    """Returns the options that decide what lies under a word task's top. Only a head that agrees in them can grow."""
    options = head.options
    if options.get("recipe") in (FROZEN, UNFROZEN):
        return [options[name] for name in ("features", "pooling", "width", "members")]
    return [bool(options.get("lstm"))]


def have_like_weights(one: HeadInfo, other: HeadInfo) -> bool:
    """Whether two heads have the same task, labels and layers."""
    same_layers = bool(one.options.get("crf")) == bool(other.options.get("crf"))
    return (
        same_layers and network_of(one) == network_of(other) and one.task == other.task and one.labels == other.labels
    )


def find_earlier(name: str, wanted: HeadInfo, heads: Mapping[str, HeadInfo]) -> str | None:
    """Returns the name of the head in `heads` that a new head can grow from, or None. The same name is preferred."""
    fitting = [
        other for other, info in heads.items() if info.task == wanted.task and network_of(info) == network_of(wanted)
    ]
    return name if name in fitting else next(iter(fitting), None)


def joined_labels(earlier: Labels, new: Labels, key: Callable[[str], str]) -> Labels | None:
    """Returns the earlier labels followed by the new ones, or None if they have no label in common.

    Labels with the same `key` are one label, which keeps its earlier spelling.
    """
    joined = dict(earlier)
    shared = 0
    for name, labels in new.items():
        known = set(map(key, earlier.get(name, ())))
        added = [label for label in labels if key(label) not in known]
        joined[name] = [*earlier.get(name, ()), *added]
        shared += len(labels) - len(added)
    return joined if shared or not new else None


def added_counts(earlier: Mapping[str, Mapping[str, int]], new: Mapping[str, Mapping[str, int]]) -> dict[str, Any]:
    """Returns the sum of two tables that count labels by word."""
    return {word: dict(Counter(earlier.get(word)) + Counter(new.get(word))) for word in sorted({*earlier, *new})}


def weights(earlier: Params, fresh: Params, earlier_labels: Labels, labels: Labels) -> Params | None:
    """Returns the `earlier` weights grown to the shapes of `fresh`, or None if they differ in more than labels.

    The grown head predicts as the earlier one did. A new class scores the mean of the old ones, and so never wins
    before it is trained. A new word or letter has the embedding of an unknown one. A new layer stays as in `fresh`.
    """
    counts = [(len(earlier_labels[name]), len(labels[name])) for name in labels if name in earlier_labels]
    grown, old = traverse_util.flatten_dict(fresh), traverse_util.flatten_dict(earlier)
    for path in grown.keys() & old.keys():
        value = np.asarray(old[path])
        for axis, size in enumerate(np.shape(grown[path])):
            if size == value.shape[axis]:
                continue
            width = 1 if EACH_FEATURE in path else _label_width(value.shape[axis], size, counts)
            if width is None:
                return None
            value = _extended(value, axis, size, width, is_embedding=path[-1] == "embedding")
        grown[path] = value
    return traverse_util.unflatten_dict(grown)


def _label_width(old_size: int, size: int, counts: Sequence[tuple[int, int]]) -> int | None:
    """Returns how many entries each label has along an axis that has grown, or None if no label list explains it.

    `counts` holds the old and the new length of each label list.
    """
    if any(size - old_size == new - old for old, new in counts):
        return 1
    for old, new in counts:
        if 0 < old < new and old_size % old == 0 and old_size // old * new == size:
            return old_size // old
    return None


def _extended(value: np.ndarray, axis: int, size: int, width: int, is_embedding: bool) -> np.ndarray:
    rows = np.moveaxis(value, axis, 0)
    by_label = rows.reshape(-1, width, *rows.shape[1:])
    start = by_label[UNKNOWN_ROW] if is_embedding else by_label.mean(axis=0)
    added = [start] * ((size - len(rows)) // width)
    return np.moveaxis(np.concatenate([rows, *added]), 0, axis)
