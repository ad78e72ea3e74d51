"""Distances between a target language and the sources that it might learn from. Each is from 0 to 1."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from glossax.text.composing import lowered
from glossax.text.corpus.statistics import jensen_shannon

Distances = dict[str, float]  # by kind

_WORDS = 5000  # divergences are higher between smaller samples, so all have about this size
_FEWEST_FEATURES = 10


class Profile(NamedTuple):
    letters: Counter[str]  # trigrams, within words
    tags: Counter[tuple[str, ...]]  # trigrams of UPOS, which show word order (Rosa and Žabokrtský 2015)

    @classmethod
    def of(cls, sentences: Sequence[Sequence[str]], tags: Sequence[Sequence[str]] = ()) -> "Profile":
        count = math.ceil(len(sentences) * _WORDS / max(sum(map(len, sentences)), _WORDS))
        sample = [number * len(sentences) // count for number in range(count)]
        words = [f" {lowered(word)} " for index in sample for word in sentences[index] if any(map(str.isalpha, word))]
        tagged = [("", *tags[index], "") for index in sample if tags and "_" not in tags[index]]
        return cls(
            Counter(word[start : start + 3] for word in words for start in range(len(word) - 2)),
            Counter(row[start : start + 3] for row in tagged for start in range(len(row) - 2)),
        )


def between(first: Profile, second: Profile) -> Distances:
    found = {"letters": jensen_shannon(first.letters, second.letters)} if first.letters and second.letters else {}
    return found | ({"tags": jensen_shannon(first.tags, second.tags)} if first.tags and second.tags else {})


def by_features(first: Mapping[str, str], second: Mapping[str, str]) -> Distances:
    """The share of WALS's features in which two languages differ, if enough are known for both."""
    differ = [first[feature] != second[feature] for feature in first if feature in second]
    return {"wals": float(np.mean(differ))} if len(differ) >= _FEWEST_FEATURES else {}


def ranked(sources: Mapping[str, Distances]) -> dict[str, float]:
    """Returns each source's mean distance, nearest first. A kind that a source lacks counts as the others' mean."""
    kinds = {kind for own in sources.values() for kind in own}
    usual = {kind: fmean(own[kind] for own in sources.values() if kind in own) for kind in sorted(kinds)}
    means = {name: fmean((usual | own).values() or [1]) for name, own in sources.items()}
    return dict(sorted(means.items(), key=lambda item: item[1]))
