"""What lies between a sentence and a word task's top: the interface, and the two kinds that read the encoder alone."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol, cast

import numpy as np

from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.engine import Graph
from glossax.models.held import with_closing
from glossax.models.inference import Runner
from glossax.models.model import Labels
from glossax.text import packing
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import Arrays

Words = Sequence[str]


class Whole(NamedTuple):
    """A sentence as one segment, before it is cut into windows."""

    segment: Arrays
    starts: np.ndarray  # [words] where each word starts, counting from after the opening position


class Cut(NamedTuple):
    """A window of a sentence."""

    segment: Arrays
    places: np.ndarray  # [words] each word's position in the segment, or IGNORE if it is outside the window


class WordStates(Protocol):
    """Gives a state for each word of a sentence, and one for the sentence itself at its opening position.

    `vectors` are a sentence's entry in the result of `vectors`, or None if it reads no encoder.
    """

    @property
    def is_frozen(self) -> bool:
        """Whether the encoder stays as it is. Its vectors are then computed once, and a word takes one position."""

    @property
    def reads_encoder(self) -> bool:
        """Whether it uses the encoder, if the model has one."""
        return True

    @property
    def needs_encoder(self) -> bool:
        """Whether it has nothing else to read."""
        return True

    def width(self, config: Backbone) -> int: ...

    def learn_labels(self, words: Words) -> Labels:
        """Returns the lists of words or letters that index its embeddings, given all the training words."""

    def init(self, config: Backbone, key: Array, sample: Sequence[np.ndarray]) -> Params:
        """Returns its own parameters, which go beside the top's. `sample` has some training sentences' `vectors`."""

    def vectors(self, runner: Runner, sentences: Sequence[Words]) -> list[np.ndarray]:
        """Returns what it reads of the encoder: [1 + words, ...] for each sentence."""

    def inputs(
        self, sentences: Sequence[Words], vectors: Sequence[np.ndarray | None], tokenizer: Inputs
    ) -> Iterable[Whole]:
        """Returns the training inputs. It may use `vectors` only if the encoder is frozen."""

    def arranged(self, cut: Cut) -> Cut:
        """Returns a window of `inputs`, which now has the task's targets too, as `in_training` wants it."""
        return cut

    def finish_row(self, row: Arrays, rng: np.random.Generator) -> Arrays:
        return row

    def in_training(self, config: Backbone, params: Params, batch: Batch) -> Array:
        """Returns the states [rows, length, width] of a batch of inputs."""

    def in_prediction(
        self, runner: Runner, sentences: Sequence[Words], vectors: Sequence[np.ndarray | None]
    ) -> list[np.ndarray]:
        """Returns the states [1 + words, width] of each sentence."""


class FirstPieces(WordStates):
    """The encoder's last layer at each word's first piece, as in the thesis (5.3.1)."""

    @property
    def is_frozen(self) -> bool:
        return False

    def width(self, config: Backbone) -> int:
        return config.width

    def learn_labels(self, words: Words) -> Labels:
        return {}

    def init(self, config: Backbone, key: Array, sample: Sequence[np.ndarray]) -> Params:
        return {}

    def vectors(self, runner: Runner, sentences: Sequence[Words]) -> list[np.ndarray]:
        return runner.word_vectors(sentences)

    def inputs(
        self, sentences: Sequence[Words], vectors: Sequence[np.ndarray | None], tokenizer: Inputs
    ) -> list[Whole]:
        return in_pieces(sentences, tokenizer)

    def in_training(self, config: Backbone, params: Params, batch: Batch) -> Array:
        return config.states(params["encoder"], batch)[-1]

    def in_prediction(
        self, runner: Runner, sentences: Sequence[Words], vectors: Sequence[np.ndarray | None]
    ) -> list[np.ndarray]:
        return cast(list[np.ndarray], list(vectors))


@dataclasses.dataclass(frozen=True)
class OneLayer(FirstPieces):
    """One hidden state of a frozen encoder, averaged over each word's pieces."""

    layer: int

    @property
    def is_frozen(self) -> bool:
        return True

    def vectors(self, runner: Runner, sentences: Sequence[Words]) -> list[np.ndarray]:
        return runner.word_vectors(sentences, [self.layer], "mean")

    def inputs(
        self, sentences: Sequence[Words], vectors: Sequence[np.ndarray | None], tokenizer: Inputs
    ) -> list[Whole]:
        return [in_words({"states": with_closing(np.asarray(own))}) for own in vectors]

    def in_training(self, config: Backbone, params: Params, batch: Batch) -> Array:
        return batch["states"]


def states_of(runner: Runner, graph: Graph, segments: Sequence[Arrays]) -> list[np.ndarray]:
    """Returns the graph's `states` for each segment, without that of its closing position."""
    states = {
        index: row["states"][span][:-1] for index, row, span in runner.run_packed(graph, segments, kept=["states"])
    }
    return [states[index] for index in range(len(segments))]


def in_pieces(sentences: Sequence[Words], tokenizer: Inputs) -> list[Whole]:
    return [
        Whole({"ids": tokenizer.bounded(pieces.ids)}, pieces.word_starts)
        for pieces in tokenizer.encode_words(sentences)
    ]


def in_words(segment: Arrays) -> Whole:
    """Returns a segment that has one position for each word between its two boundaries."""
    return Whole(segment, np.arange(packing.length_of(segment) - 2))
