"""Mixes several corpora, with the small ones upsampled (Lample and Conneau 2019)."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from glossax.text.corpus.tokenized import Corpus


def repeats(sizes: Sequence[int], exponent: float) -> np.ndarray:
    """Returns how many times to repeat each corpus, so that its share is proportional to `size ** exponent`.

    The largest corpus is used once.
    """
    return (np.array(sizes) / max(sizes)) ** (exponent - 1)


def repeated(lines: Iterable[str], times: float) -> Iterator[str]:
    """Yields each line `times` times on average. `times` need not be a whole number."""
    for index, line in enumerate(lines):
        yield from [line] * (int((index + 1) * times) - int(index * times))


def sampled(parts: Sequence[Corpus], exponent: float, seed: int) -> list[Corpus]:
    """Returns each corpus upsampled to its size in one epoch of the mixture.

    A corpus that is repeated 2.5 times gives all its rows twice, and then a random half of them.
    """
    rng = np.random.default_rng(seed)
    drawn = []
    for part, times in zip(parts, repeats([part.piece_count for part in parts], exponent), strict=True):
        chosen = list(part.shards) * int(times)
        room = round(times % 1 * part.row_count)
        for shard in (part.shards[index] for index in rng.permutation(len(part.shards))):
            if room >= shard.rows:
                chosen.append(shard)
            elif room > 0:
                chosen += part.part_of(shard, np.sort(rng.permutation(shard.rows)[:room])).shards
            room -= shard.rows
        drawn.append(dataclasses.replace(part, shards=chosen, counts=np.rint(part.counts * times).astype(np.int64)))
    return drawn
