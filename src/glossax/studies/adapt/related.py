"""Data sets of related languages: which there are, in what order `adapt` tries them, and what they add to a run."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from glossax.analysis import relatedness
from glossax.analysis.relatedness import Profile
from glossax.studies.adapt.budget import Related
from glossax.text import conllu
from glossax.workflows.settings import Values
from glossax.workflows.training import splits
from glossax.workflows.training.datasets import Dataset, Declared

# Of all related data sets together. More would leave no memory for a frozen encoder's vectors.
_MOST_WORDS = 100_000


def names(declared: Sequence[Declared], paths: Mapping[str, Sequence[Path]]) -> list[str]:
    """The `joint` sets that train the main head and that the user has given nothing to be scored on."""
    main, *others = declared
    return [
        one.name
        for one in others
        if one.head == main.head and not (paths[f"{one.section}.dev"] or paths[f"{one.section}.test"])
    ]


def nearest_first(related: Sequence[str], sets: Sequence[Dataset]) -> list[str]:
    def profile(data: Dataset) -> Profile:
        if isinstance(data.train[0], conllu.Sentence):
            return Profile.of([one.words for one in data.train], [one.column("upos") for one in data.train])
        return Profile.of([data.declared.reader.text(one).split() for one in data.train])

    own = profile(sets[0])
    others = [data for data in sets[1:] if data.declared.name in related]
    return list(relatedness.ranked({data.declared.name: relatedness.between(own, profile(data)) for data in others}))


def capped(sets: Sequence[Dataset], related: Sequence[str], seed: int) -> tuple[list[Dataset], Values]:
    """The data sets with only a sample of each related one that is too large, and the keys that take that sample."""
    sampled, keys = [], {}
    for data in sets:
        if data.declared.name in related and (words := _words(data)) > (most := _MOST_WORDS / len(related)):
            count = keys[f"{data.declared.section}.max_examples"] = max(round(len(data.train) * most / words), 1)
            sampled.append(dataclasses.replace(data, train=splits.cap(data.train, count, seed)))
        else:
            sampled.append(data)
    return sampled, keys


def epoch_words(sets: Sequence[Dataset], related: Sequence[str]) -> list[int]:
    """The words in an epoch with none of the `related` sets, with the first, with the first two, and so on."""
    words = {data.declared.name: round(data.declared.weight * _words(data)) for data in sets}
    added = [words.pop(name) for name in related]
    return list(itertools.accumulate(added, initial=max(sum(words.values()), 1)))


def costs(epochs: Sequence[int], words_read: Callable[[int], float] | None, growth: float) -> list[Related]:
    """The cost of trying so many sets, for each of `epoch_words`.

    The frozen recipe suits its length to the data, and so needs `words_read`: from the words of an epoch to those that
    the winner reads in training. `growth` is that of a step, with the labels of all the sets.
    """
    read = list(itertools.accumulate(map(words_read or float, epochs), max))
    return [
        Related(count, words / epochs[0], read[count] / read[0], words_read is not None, growth if count else 1)
        for count, words in enumerate(epochs)
    ]


def _words(data: Dataset) -> int:
    return sum(len(data.declared.reader.text(example).split()) for example in data.train)
