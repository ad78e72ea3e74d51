"""Several corpora as one, with the small ones repeated (Lample and Conneau 2019)."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from glossax.text.corpus.tokenized import Corpus


def repeats(sizes: Sequence[int], exponent: float) -> np.ndarray:
    """How often to go through each corpus, the largest once, for shares in proportion to `size ** exponent`."""
    return (np.array(sizes) / max(sizes)) ** (exponent - 1)


def repeated(lines: Iterable[str], times: float) -> Iterator[str]:
    for index, line in enumerate(lines):
        yield from [line] * (int((index + 1) * times) - int(index * times))


def sampled(parts: Sequence[Corpus], exponent: float, seed: int) -> list[Corpus]:
    """What an epoch takes of each corpus. A fraction of a pass is a random sample."""
    rng, drawn = np.random.default_rng(seed), []
    for part, times in zip(parts, repeats([part.piece_count for part in parts], exponent), strict=True):
        chosen, room = list(part.shards) * int(times), round(times % 1 * part.row_count)
        for shard in (part.shards[index] for index in rng.permutation(len(part.shards))):
            if room >= shard.rows:
                chosen.append(shard)
            elif room > 0:
                chosen += part.part_of(shard, np.sort(rng.permutation(shard.rows)[:room])).shards
            room -= shard.rows
        drawn.append(dataclasses.replace(part, shards=chosen, counts=np.rint(part.counts * times).astype(np.int64)))
    return drawn
