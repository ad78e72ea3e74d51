"""A tokenised corpus, which stays in the cache, and the order in which its rows are trained on."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glossax.storage.cache import Cache
from glossax.text.corpus import shards
from glossax.text.packing import Arrays

# Rows are shuffled within groups of this many shards, which is about 1 GB of text. For a corpus in a bucket, the
# current group and the next are kept on the local disk.
SHARDS_AT_ONCE = 256

_HELD_OUT_SHARDS = 16  # held-out rows come from at most this many shards, since every evaluation reads them


class Shard(NamedTuple):
    name: str  # in the cache
    rows: int
    pieces: int
    chosen: np.ndarray | None = None  # which rows of the file, if not all


@dataclasses.dataclass(frozen=True)
class Corpus:
    cache: Cache
    layout: np.dtype
    shards: Sequence[Shard]
    counts: np.ndarray  # how often each piece occurs, not counting boundary pieces

    @classmethod
    def joined(cls, parts: Sequence["Corpus"]) -> "Corpus":
        listed = [shard for part in parts for shard in part.shards]
        return cls(parts[0].cache, parts[0].layout, listed, np.sum([part.counts for part in parts], axis=0))

    @property
    def row_length(self) -> int:
        return self.layout["ids"].shape[0]

    @property
    def row_count(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def piece_count(self) -> int:
        return sum(shard.pieces for shard in self.shards)

    def __iter__(self) -> Iterator[Arrays]:
        for shard in self.shards:
            yield from map(shards.unpack, self._read(shard))

    def part_of(self, shard: Shard, rows: np.ndarray) -> "Corpus":
        """Returns a corpus of only these rows of one shard."""
        summary = shards.summarise(self._read(shard)[rows], len(self.counts))
        part = Shard(shard.name, summary.rows, summary.pieces, rows if shard.chosen is None else shard.chosen[rows])
        return dataclasses.replace(self, shards=[part] if len(rows) else [], counts=summary.counts)

    def hold_out(self) -> tuple["Corpus", "Corpus"]:
        """Splits the corpus into training rows and held-out rows. The split does not depend on the run's seed.

        It holds out 2% of the rows, but at least 1 and at most 2,000. A paragraph that occurs twice may end up in both
        parts, so this method is used only with `data.group_copies=false`.
        """
        rng = np.random.default_rng(0)
        source_shards = sorted(rng.permutation(len(self.shards))[:_HELD_OUT_SHARDS].tolist())
        ends = np.cumsum([self.shards[index].rows for index in source_shards])
        is_held = np.split(rng.permutation(ends[-1]) < np.clip(self.row_count // 50, 1, 2000), ends[:-1])

        rest: list[Shard] = []
        held = []
        for index, marks in zip(source_shards, is_held, strict=True):
            rest += self.part_of(self.shards[index], np.flatnonzero(~marks)).shards
            held.append(self.part_of(self.shards[index], np.flatnonzero(marks)))
        rest += [shard for index, shard in enumerate(self.shards) if index not in source_shards]
        held_out = Corpus.joined(held)
        return dataclasses.replace(self, shards=rest, counts=self.counts - held_out.counts), held_out

    def _read(self, shard: Shard) -> np.ndarray:
        if (content := self.cache.read(shard.name)) is None:
            raise OSError(f"{self.cache} lacks {shard.name}; delete the rest of that folder, and it is made again")
        rows = np.frombuffer(content, self.layout)
        return rows if shard.chosen is None else rows[shard.chosen]


@dataclasses.dataclass(frozen=True)
class StoredRows:
    """Rows in the compact form of their files. They are unpacked as they are used."""

    records: np.ndarray

    def __iter__(self) -> Iterator[Arrays]:
        return map(shards.unpack, self.records)


class _Window(NamedTuple):
    epoch: int
    first: int  # the index in the epoch of its first row
    shards: list[Shard]
    owners: np.ndarray  # [rows] the shard of each row, in the order of training
    places: np.ndarray  # [rows] the index of each row in its shard's file


class Shuffled:
    """The rows of a corpus in training order. Each epoch has every row once, in a new random order.

    The shards are shuffled and split into groups (`_Window`), and then the rows of each group are shuffled. The order
    depends only on the seed and the shards' sizes, so a run resumes without reading the earlier rows.
    """

    def __init__(self, corpus: Corpus, seed: int) -> None:
        self._corpus, self._seed = corpus, seed
        self.row_length, self.row_count, self.piece_count = corpus.row_length, corpus.row_count, corpus.piece_count
        self._window: _Window | None = None

    def take(self, epoch: int, indices: Sequence[int]) -> Iterable[Arrays]:
        content = b"".join(self._read(epoch, index) for index in indices)
        return StoredRows(np.frombuffer(content, self._corpus.layout))

    def _read(self, epoch: int, index: int) -> bytes:
        window = self._window
        if not window or window.epoch != epoch or not 0 <= index - window.first < len(window.owners):
            window = self._window = self._open_window(epoch, index)
        shard = window.shards[window.owners[index - window.first]]
        size = self._corpus.layout.itemsize
        with self._corpus.cache.path(shard.name).open("rb", buffering=0) as file:
            file.seek(int(window.places[index - window.first]) * size)
            return file.read(size)

    def _group_shards(self, epoch: int) -> list[list[Shard]]:
        """Returns the shards in this epoch's random order, in groups of at most `SHARDS_AT_ONCE`."""
        listed = self._corpus.shards
        order = np.random.default_rng([self._seed, epoch]).permutation(len(listed))
        return [[listed[i] for i in group] for group in np.array_split(order, -(-len(order) // SHARDS_AT_ONCE))]

    def _open_window(self, epoch: int, index: int) -> _Window:
        groups = self._group_shards(epoch)
        firsts = np.cumsum([0, *(sum(shard.rows for shard in group) for group in groups)])
        number = int(np.searchsorted(firsts, index, side="right")) - 1
        group, following = [*groups, self._group_shards(epoch + 1)[0]][number : number + 2]
        self._corpus.cache.prefetch([shard.name for shard in group + following])

        owners = np.repeat(np.arange(len(group), dtype=np.int16), [shard.rows for shard in group])
        places = [np.arange(shard.rows, dtype=np.int32) if shard.chosen is None else shard.chosen for shard in group]
        order = np.random.default_rng([self._seed, epoch, number + 1]).permutation(len(owners))
        return _Window(epoch, int(firsts[number]), group, owners[order], np.concatenate(places, dtype=np.int32)[order])
