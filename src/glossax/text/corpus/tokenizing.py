"""Tokenises a corpus into the cache. The work is shared among cores and hosts, and resumes after an interruption.

Files are read in groups, and a group is cut into shards. The corpus's folder in the cache holds:

    GROUP-SHARD.rows          packed rows
    GROUP-SHARD.fingerprints  the fingerprints of the paragraphs in those rows
    GROUP-SHARD.summary       the number of rows, and the count of each piece; written last, it marks the shard as done
    GROUP.end                 how many shards the group has, so that a finished one is never read again
    index.json                all the summaries in one; it marks the corpus as done
    KEY.found                 which of a set of fingerprints the corpus has
"""

import collections
import contextlib
import dataclasses
import functools
import json
import math
import signal
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import loky
import numpy as np

from glossax.messages import note, plural, progress_bar
from glossax.storage import buckets, cache, files
from glossax.storage.cache import Cache
from glossax.storage.files import File
from glossax.text.copies import fingerprint
from glossax.text.corpus import documents, shards
from glossax.text.corpus.documents import Paragraph
from glossax.text.corpus.tokenized import Corpus, Shard
from glossax.text.inputs.inputs import Inputs

_VERSION = 5
_INDEX = "index.json"

SHARD_CHARACTERS = 4_000_000
_SHARDS_IN_A_GROUP = 16  # the minimum, as estimated from the sizes of the files

_FINGERPRINT = np.dtype("<u8")

_Packed = tuple[np.ndarray, np.ndarray]  # rows, and the fingerprints of their paragraphs
_Pack = Callable[[Sequence[Paragraph]], _Packed]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Text:
    paths: Sequence[File]
    field: str | None = None  # the column of a table that holds the text
    max_bytes: int | None = None  # the size of a random sample, or None for all the text
    seed: int = 0

    @functools.cached_property
    def key(self) -> str:
        sample = self.max_bytes and (self.max_bytes, self.seed)
        return cache.key([files.checksum(path) for path in self.paths], self.field, sample)

    def paragraphs(self) -> Iterator[Paragraph]:
        return documents.sample_paragraphs(self.paths, self.max_bytes, self.seed, self.field)

    def groups(self) -> list["Text"]:
        """Splits the files into groups that can be read independently.

        A sample stays in one group, because it is drawn from all of the files.
        """
        groups: list[list[File]] = [[]]
        size = 0
        for path in self.paths:
            if size >= _SHARDS_IN_A_GROUP * SHARD_CHARACTERS and not self.max_bytes:
                groups.append([])
                size = 0
            groups[-1].append(path)
            size += files.size(path)
        return [dataclasses.replace(self, paths=paths) for paths in groups]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Excerpt(Text):
    """A `Text` whose paragraphs are already in memory, such as the held-out part of a corpus."""

    chosen: Sequence[Paragraph]
    paths: Sequence[File] = ()

    @functools.cached_property
    def key(self) -> str:
        return cache.key(self.chosen)

    def paragraphs(self) -> Iterator[Paragraph]:
        return iter(self.chosen)


class Tokenizing:
    def __init__(
        self,
        text: Text,
        tokenizer: Inputs,
        row_length: int,
        place: Cache | None = None,
        without: Collection[int] = (),
    ) -> None:
        """Prepares to tokenise `text` into the cache `place`. Paragraphs with fingerprints in `without` are skipped."""
        self._text, self._tokenizer, self._row_length = text, tokenizer, row_length
        self._without = frozenset(without)
        self._cache = place or cache.at(None)
        self._has_begun = False
        key = cache.key(_VERSION, SHARD_CHARACTERS, tokenizer.fingerprint, row_length, text.key, sorted(self._without))
        self._folder = f"corpora/{key}"

    def do_share(self, host: int, hosts: int) -> None:
        """Tokenises the shards that are assigned to this host and are not yet in the cache."""
        if self._cache.read(f"{self._folder}/{_INDEX}"):
            return
        cores = loky.cpu_count() if sum(map(files.size, self._text.paths)) > SHARD_CHARACTERS else 1
        done = self._cache.names(self._folder)
        if not self._has_begun and (finished := sum(name.endswith(".summary") for name in done)):
            note(f"{self._cache} already has {plural(finished, 'shard')} of the text")
        self._has_begun = True

        # There are twice as many threads as cores, so that no core is idle during an upload. The next shard's text is
        # read only when a thread is free.
        pending: collections.deque[Future[int]] = collections.deque()
        with (
            ThreadPoolExecutor(2 * cores) as threads,
            _packer(self._tokenizer, self._row_length, self._without, cores) as pack,
            progress_bar(desc="tokenising", unit=" pieces", unit_scale=True, delay=1) as bar,
        ):
            for count, (name, paragraphs) in enumerate(self._missing(done, host, hosts)):
                if bar.disable and count and count % 100 == 0:  # there is no progress bar, as when output goes to a log
                    note(f"tokenising: {count:,} shards so far")
                pending.append(threads.submit(self._make, name, paragraphs, pack))
                if len(pending) == 2 * cores:
                    bar.update(pending.popleft().result())
            for shard in pending:
                bar.update(shard.result())

    def load(self, may_be_empty: bool = False) -> Corpus:
        """Returns the whole corpus, after tokenising any shards that no host has made."""
        if not (content := self._cache.read(f"{self._folder}/{_INDEX}")):
            self.do_share(0, 1)
            content = self._index()
            self._cache.write(f"{self._folder}/{_INDEX}", content)
        index = json.loads(content)
        if not index["shards"] and not may_be_empty:
            raise documents.no_text(self._text.paths)
        found = [Shard(f"{self._folder}/{name}.rows", rows, pieces) for name, rows, pieces in index["shards"]]
        layout = shards.layout(self._tokenizer, self._row_length)
        return Corpus(self._cache, layout, found, np.array(index["counts"], np.int64))

    def fingerprints(self) -> set[int]:
        """Returns the fingerprints of all the paragraphs. Call `load` first. They must fit in memory."""
        return self._gather(lambda own: own)

    def find(self, wanted: Collection[int]) -> set[int]:
        """Returns the fingerprints in `wanted` that occur in the corpus. Call `load` first. The result is cached."""
        listed = sorted(wanted)
        name = f"{self._folder}/{cache.key(listed)}.found"
        if (content := self._cache.read(name)) is None:
            sought = np.array(listed, _FINGERPRINT)
            content = json.dumps(sorted(self._gather(lambda own: np.intersect1d(own, sought)))).encode()
            self._cache.write(name, content)
        return set(json.loads(content))

    def _gather(self, select: Callable[[np.ndarray], np.ndarray]) -> set[int]:
        def of_shard(name: str) -> list[int]:
            return list(select(np.frombuffer(self._read(f"{name}.fingerprints"), _FINGERPRINT)).tolist())

        names = [name for name, _, _ in json.loads(self._read(_INDEX))["shards"]]
        with ThreadPoolExecutor(buckets.REQUESTS) as pool:
            return {mark for own in pool.map(of_shard, names) for mark in own}

    def _missing(self, done: set[str], host: int, hosts: int) -> Iterator[tuple[str, list[Paragraph]]]:
        """Yields the name and the paragraphs of each shard that this host has yet to make.

        If there are many groups, each host takes whole groups. Otherwise every host reads all of them and takes some
        shards of each, since reading is much faster than tokenising.
        """
        groups = self._text.groups()
        by_group = len(groups) >= 4 * hosts
        characters = SHARD_CHARACTERS // max(math.prod(self._tokenizer.piece_shape) // 8, 1)  # where pieces are arrays

        def is_wanted(group: int, shard: int) -> bool:
            owner = (group if by_group else group + shard) % hosts
            return owner == host and f"{group}-{shard}.summary" not in done

        for group, text in enumerate(groups):
            if by_group and group % hosts != host:
                continue
            if f"{group}.end" in done and not any(is_wanted(group, shard) for shard in range(self._count(group))):
                continue
            count = 0
            for paragraphs in shards.in_batches(text.paragraphs(), characters):
                if is_wanted(group, count):
                    yield f"{group}-{count}", paragraphs
                count += 1
            self._cache.write(f"{self._folder}/{group}.end", str(count).encode())

    def _count(self, group: int) -> int:
        return int(self._read(f"{group}.end"))

    def _read(self, name: str) -> bytes:
        if (content := self._cache.read(f"{self._folder}/{name}")) is None:
            raise OSError(f"{self._cache} has just lost {self._folder}/{name}; the same command makes it again")
        return content

    def _make(self, name: str, paragraphs: Sequence[Paragraph], pack: _Pack) -> int:
        rows, fingerprints = pack(paragraphs)
        summary = shards.summarise(rows, self._tokenizer.size)
        numbers = np.concatenate([summary[:2], summary.counts]).astype("<u4")
        self._cache.write(f"{self._folder}/{name}.rows", rows.tobytes())
        self._cache.write(f"{self._folder}/{name}.fingerprints", fingerprints.tobytes())
        self._cache.write(f"{self._folder}/{name}.summary", zlib.compress(numbers.tobytes()))
        return summary.pieces

    def _index(self) -> bytes:
        listed = []
        counts = np.zeros(self._tokenizer.size, np.int64)
        with ThreadPoolExecutor(buckets.REQUESTS) as pool:
            sizes = pool.map(self._count, range(len(self._text.groups())))
            names = [f"{group}-{shard}" for group, size in enumerate(sizes) for shard in range(size)]
            for name, content in zip(names, pool.map(self._read, [f"{name}.summary" for name in names]), strict=True):
                numbers = np.frombuffer(zlib.decompress(content), "<u4")
                counts += numbers[2:]
                if numbers[0]:
                    listed.append([name, *numbers[:2].tolist()])
        return json.dumps({"shards": listed, "counts": counts.tolist()}).encode()


def _pack(paragraphs: Sequence[Paragraph], tokenizer: Inputs, row_length: int, without: frozenset[int]) -> _Packed:
    marks = [fingerprint(paragraph.text) for paragraph in paragraphs]
    kept = [paragraph for paragraph, mark in zip(paragraphs, marks, strict=True) if mark not in without]
    rows = shards.pack(kept, tokenizer=tokenizer, row_length=row_length)
    return rows, np.array(sorted(set(marks) - without), _FINGERPRINT)


@contextlib.contextmanager
def _packer(tokenizer: Inputs, row_length: int, without: frozenset[int], cores: int) -> Iterator[_Pack]:
    """Yields a function that packs paragraphs, in worker processes if there are several cores.

    Threads would not help, because much of the work holds the GIL. loky's processes do not rerun the caller's script.
    """
    if cores == 1:
        yield functools.partial(_pack, tokenizer=tokenizer, row_length=row_length, without=without)
        return
    pool = loky.ProcessPoolExecutor(
        cores,
        timeout=60,  # seconds after which an idle worker exits, even if its parent was killed
        initializer=_start_worker,
        initargs=(tokenizer, without),
        env={"TOKENIZERS_PARALLELISM": "false", "OPENBLAS_NUM_THREADS": "1"},
    )
    try:
        yield lambda paragraphs: pool.submit(_pack_in_worker, paragraphs, row_length).result()
    finally:
        pool.shutdown(kill_workers=True)


_in_worker: list[tuple[Inputs, frozenset[int]]] = []


def _start_worker(tokenizer: Inputs, without: frozenset[int]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle
    _in_worker.append((tokenizer, without))


def _pack_in_worker(paragraphs: Sequence[Paragraph], row_length: int) -> _Packed:
    tokenizer, without = _in_worker[0]
    return _pack(paragraphs, tokenizer, row_length, without)
