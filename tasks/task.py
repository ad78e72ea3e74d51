"""What the rest of glossax asks of a task."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models.encoder import Batch, EncoderConfig, Params
from glossax.models.inference import Runner
from glossax.models.model import Labels
from glossax.text.packing import IGNORE, Arrays
from glossax.text.tokenizer import Tokenizer

Scores = dict[str, float]


class Objective(Protocol):
    """Something to train on."""

    @property
    def name(self) -> str: ...

    @property
    def labels(self) -> Labels: ...

    @property
    def metric(self) -> str:
        """The dev score that chooses the best model: the higher the better, unless it is `loss`."""

    @property
    def is_tied(self) -> bool:
        """Whether the head reads the word embeddings, and so trains all of them."""

    def init_head(self, config: EncoderConfig, key: Array) -> Params: ...

    def head_flops(self, config: EncoderConfig, row_length: int) -> float:
        """What the head costs in training, for each piece of a row."""

    def finish_row(self, row: Arrays, rng: np.random.Generator) -> Arrays:
        """A packed row as the model sees it, after whatever is drawn afresh each time."""

    def losses(self, config: EncoderConfig, params: Params, batch: Batch) -> dict[str, Array]:
        """For each `gold_...` array of the batch, the sum of its targets' losses. The loop divides by their number."""


class Task(Objective, Protocol):
    """A task with annotated files. An example is whatever `read` returns a list of."""

    @property
    def suffix(self) -> str:
        """Which files of a folder are data."""

    def read(self, path: Path) -> list[Any]:
        """Annotated examples."""

    def read_input(self, path: Path) -> list[Any]:
        """Examples to predict on."""

    def to_text(self, examples: Sequence[Any]) -> str: ...

    def text(self, example: Any) -> str:
        """An example's running text, to train a tokenizer on."""

    def learn_labels(self, examples: Sequence[Any]) -> Labels: ...

    def configured(self, labels: Labels, dropout: float = 0.0) -> "Task": ...

    def can_score(self, examples: Sequence[Any]) -> bool:
        """Whether the examples have any of the annotation that `metric` needs."""

    def review(self, examples: Sequence[Any], name: str) -> None:
        """Before gold examples are scored: refuse them if they cannot be, and warn of what the scores will hide."""

    def encode(self, examples: Sequence[Any], tokenizer: Tokenizer, row_length: int) -> list[Arrays]:
        """Training segments, none longer than a row."""

    def predict(self, runner: Runner, examples: Sequence[Any]) -> list[Any]: ...

    def score(self, gold: Sequence[Any], system: Sequence[Any]) -> Scores: ...


def summed_cross_entropy(logits: Array, targets: Array) -> Array:
    """The loss of `logits` [..., classes], summed over the `targets` [...] that are not `IGNORE`."""
    logits = logits.astype(jnp.float32)
    # A comparison, unlike a gather, needs no scatter on the way back and shards along the classes.
    gold = jnp.sum(jnp.where(jnp.arange(logits.shape[-1]) == targets[..., None], logits, 0), axis=-1)
    return jnp.sum(jnp.where(targets != IGNORE, jax.nn.logsumexp(logits, axis=-1) - gold, 0))
