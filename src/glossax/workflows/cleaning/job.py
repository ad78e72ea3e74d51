"""What a cleaning is asked to do, and the files in which its stages hand their work on."""

import dataclasses
import enum
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from glossax.messages import UserError
from glossax.storage import files


class Verdict(enum.IntEnum):
    """What becomes of a paragraph. The reasons to drop one are in the order in which they are tried."""

    KEPT = 0
    TOO_SHORT = 1
    OTHER_LANGUAGE = 2
    REPETITIVE = 3
    NO_WORD_ORDER = 4
    EXACT_COPY = 5
    NEAR_COPY = 6
    REST_OF_A_COPY = 7
    HIGH_PERPLEXITY = 8

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Filters:
    min_length: int = 1  # letters in a paragraph
    best: float = 1.0  # the share of documents to keep, by perplexity
    identifier: str | None = None  # a fastText model
    columns: str | None = None

    def __post_init__(self) -> None:
        if self.min_length < 1:
            raise UserError(f"min_length must be at least 1, not {self.min_length}")
        if not 0 < self.best <= 1:
            raise UserError(f"best is the share of documents to keep, above 0 and at most 1, not {self.best}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    """Each stage of each machine gets a copy. All paths are absolute."""

    inputs: Sequence[Path]
    output: Path
    folder: Path  # of the report
    work: Path
    filters: Filters

    @property
    def sample(self) -> Path:
        return self.work / "sample.json"

    @property
    def models(self) -> Path:
        return self.work / "models.npz"

    def chunk(self, rank: int, number: int) -> Path:
        """Some megabytes of extracted documents, a JSON object on each line. Their names sort in the input's order."""
        return self.work / f"{rank:05}-{number:06}.jsonl"

    def chunks(self) -> list[Path]:
        return sorted(self.work.glob("[0-9]*.jsonl"))

    def extraction(self, rank: int) -> Path:
        """What one task of the extraction skipped, and its random paragraphs."""
        return self.work / f"extraction-{rank:05}.json"

    def extractions(self) -> Iterator[dict[str, Any]]:
        return map(files.read_json, sorted(self.work.glob("extraction-*.json")))


def judgement(chunk: Path) -> Path:
    return chunk.with_suffix(".npz")


def documents(chunk: Path) -> Iterator[dict[str, Any]]:
    with chunk.open("rb") as file:
        yield from map(json.loads, file)
