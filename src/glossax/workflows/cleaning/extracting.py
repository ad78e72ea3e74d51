"""The first stage of cleaning: from the input's files to chunks of documents."""

import itertools
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from glossax.storage import files
from glossax.text.formats.tables import json_records
from glossax.text.formats.tables.columns import named_columns
from glossax.text.scrapes import reading
from glossax.text.scrapes.records import Skipped
from glossax.workflows.cleaning.job import Job

CHUNK_CHARACTERS = 8_000_000
RANDOM_PARAGRAPHS = 10_000  # of the scrape, from which its other languages and its share of junk are learned
EXAMPLES = 8

_RANDOM_CHARACTERS = 1000  # of each


def extract(job: Job, rank: int, tasks: int) -> None:
    own = job.inputs[len(job.inputs) * rank // tasks : len(job.inputs) * (rank + 1) // tasks]
    extraction = _Extraction()
    lines = (line for path in own for line in extraction.read(path, job.filters.columns))
    for number, first in enumerate(lines):
        files.write_output(_filling(itertools.chain([first], lines)), job.chunk(rank, number))
    summary = {"skipped": extraction.skipped, "examples": extraction.examples, "random": drawn(extraction.random)}
    files.write_json(job.extraction(rank), summary, compact=True)


def drawn(paragraphs: Iterable[str]) -> list[str]:
    """Returns a random sample of distinct paragraphs. It goes by their hashes, so samples of parts can be joined."""
    return sorted(set(paragraphs), key=lambda text: (_hash(text), text))[:RANDOM_PARAGRAPHS]


class _Extraction:
    def __init__(self) -> None:
        self.skipped = Counter[str]()
        self.examples: list[Sequence[str]] = []
        self.random: list[str] = []
        self._highest = 2**32  # no paragraph with a higher hash will be drawn

    def read(self, path: Path, columns: str | None) -> Iterator[str]:
        for record in reading.read(path, named_columns(columns)):
            source = f"{path.name}:{record.place}" if record.place else path.name
            if isinstance(record, Skipped):
                self.skipped[record.kind] += 1
                if self.skipped[record.kind] <= EXAMPLES:
                    self.examples.append((record.kind, source, record.cause))
                continue
            self._draw(record.lines)
            text = "\n".join(record.lines)
            yield json_records.dumps({"text": text, "source": source, **record.fields} | {"text": text}) + "\n"

    def _draw(self, lines: Sequence[str]) -> None:
        self.random += [text for line in lines if _hash(text := line[:_RANDOM_CHARACTERS]) <= self._highest]
        if len(self.random) > 4 * RANDOM_PARAGRAPHS:
            self.random = drawn(self.random)
            if len(self.random) == RANDOM_PARAGRAPHS:
                self._highest = _hash(self.random[-1])


def _hash(text: str) -> int:
    return zlib.crc32(text.encode())


def _filling(lines: Iterator[str]) -> Iterator[str]:
    size = 0
    for line in lines:
        yield line
        if (size := size + len(line)) >= CHUNK_CHARACTERS:
            return
