"""The interface that every objective on raw text implements. A module lists its own in `OBJECTIVES`."""

import abc
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Self

import jax
import numpy as np
from jax import Array

from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.inference import Runner
from glossax.models.model import CAMEMBERT, MODERNBERT, HeadInfo, Labels, Model
from glossax.tasks.task import Metric, Scores, StepInfo, TrainingScope
from glossax.text import packing
from glossax.text.corpus.tokenized import Corpus, Shuffled
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import Arrays
from glossax.text.subwords.vocabulary import VocabularyOptions

Totals = Mapping[str, Array]  # sums over a batch: `loss` and `count`, and perhaps `correct`


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pretraining(abc.ABC):
    """A run calls `fit`, and then trains on the `rows` of its corpus. They have `word_starts` beside `ids`."""

    tokenizer: Inputs
    piece_counts: np.ndarray | None = None  # how often each piece occurs in the training text
    labels: Labels = dataclasses.field(default_factory=dict)  # these and the tables are stored with the head
    tables: dict[str, Any] = dataclasses.field(default_factory=dict)

    name: ClassVar[str]  # the key `task`
    needs: ClassVar[str]  # describes the models that `suits` accepts
    architectures: ClassVar[tuple[str, str]] = (MODERNBERT, CAMEMBERT)  # of a new model: a small one, and a large one
    exports_as: ClassVar[str | None] = None  # the equivalent kind of head in transformers
    metric: ClassVar[Metric] = Metric("loss", higher_is_better=False)  # with no name, a run keeps its last model

    trains: ClassVar[TrainingScope] = TrainingScope.ALL
    members: ClassVar[int] = 1
    piece_arrays: ClassVar[tuple[str, ...]] = ("ids", "gold_ids")

    @classmethod
    @abc.abstractmethod
    def suits(cls, config: Backbone) -> bool: ...

    @property
    def info(self) -> HeadInfo:
        return HeadInfo(
            task=self.name, labels=self.labels, tables=self.tables, exports_as=self.exports_as, pretrains=True
        )

    def but(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def fit(self, lines: Iterable[str], options: VocabularyOptions, seed: int) -> Self:
        """Returns it with any labels and tables that it learns from the training text."""
        return self

    def rows(self, corpus: Corpus, seed: int) -> Shuffled:
        return Shuffled(corpus, seed)

    @abc.abstractmethod
    def init_head(self, config: Backbone, key: Array) -> Params: ...

    def start_from(self, model: Model, head: Params) -> Params:
        return head

    @abc.abstractmethod
    def head_flops(self, config: Backbone, row_length: int) -> float: ...

    @abc.abstractmethod
    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo | None = None) -> Arrays: ...

    @abc.abstractmethod
    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]: ...

    @classmethod
    @abc.abstractmethod
    def totals(cls, config: Backbone, params: Params, batch: Batch) -> Totals:
        """Returns what `scores` needs of a batch."""

    def scored_rows(self, text: Corpus) -> Iterator[Arrays]:
        """Yields the finished rows of held-out text. They depend on the text alone, so that runs can be compared."""
        rng = np.random.default_rng(0)
        return (self.finish_row(row, rng) for row in text)

    def scores(self, totals: Mapping[str, float], text: Corpus) -> Scores:
        count = max(totals["count"], 1)
        scores = {"loss": totals["loss"] / count}
        if "correct" in totals:
            scores |= {"perplexity": math.exp(min(scores["loss"], 700)), "accuracy": 100 * totals["correct"] / count}
        return scores

    def evaluate(self, runner: Runner, text: Corpus) -> Scores:
        batch_size, finished = runner.batch_size(text.row_count, text.row_length), self.scored_rows(text)
        run = functools.partial(_jitted, type(self).totals, runner.model.config, runner.model.params)
        sums: dict[str, float] = {}
        while rows := list(itertools.islice(finished, batch_size)):
            for name, total in runner.run(run, packing.stack_rows(rows, batch_size)).items():
                sums[name] = sums.get(name, 0.0) + float(total)
        return self.scores(sums, text)

    def unigram_loss(self, text: Corpus) -> float | None:
        """Returns the loss of guessing by frequency, with add-one smoothing, which a model must beat."""
        if self.piece_counts is None:
            return None
        counts = self.piece_counts + 1
        return float(np.average(-np.log(counts / counts.sum()), weights=text.counts))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _jitted(
    totals: Callable[[Backbone, Params, Batch], Totals], config: Backbone, params: Params, batch: Batch
) -> Totals:
    return totals(config, params, batch)


def frequency_bias(counts: np.ndarray, size: int) -> np.ndarray:
    """Returns an output bias from the classes' frequencies, which spares the model from learning them first."""
    counts = 1 + np.pad(counts, (0, size - len(counts)))
    return np.log(counts / counts.mean()).astype(np.float32)
