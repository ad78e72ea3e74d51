"""The thesis's BiLSTM over word, character and frozen contextual embeddings, after UDPipe Future (thesis 5.3.2)."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from etils import epy

from glossax.embeddings.table import Vectors
from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.held import with_closing
from glossax.models.inference import Runner
from glossax.models.model import Labels
from glossax.tasks import task
from glossax.tasks.features import inventories, static
from glossax.tasks.features.inventories import CLOSING, FIRST_KNOWN, LETTERS, OPENING, PADDING, UNKNOWN, WORDS
from glossax.tasks.features.states import Whole, Words, WordStates, in_words, states_of
from glossax.text import packing
from glossax.text.composing import composed, decomposed, lowered
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import Arrays

with epy.lazy_imports():
    from glossax.tasks.features import baseline_network

MODULE = "lstm"  # its name among the head's parameters

WIDTH = 512  # the width of the output, half of it from each direction
END_LETTERS = 10  # how many letters are read from each end of a word

_WORD_DROPOUT = 0.2


@dataclasses.dataclass(frozen=True)
class Baseline(WordStates):
    labels: Labels
    indices: Mapping[str, Mapping[str, int]]
    dropout: float
    static: Vectors | None

    @property
    def is_frozen(self) -> bool:
        return True

    @property
    def needs_encoder(self) -> bool:
        return False

    def width(self, config: Backbone) -> int:
        return WIDTH

    def learn_labels(self, words: Words) -> Labels:
        return {WORDS: inventories.frequent_words(words), LETTERS: inventories.letters_of(words)}

    def init(self, config: Backbone, key: Array, sample: Sequence[np.ndarray]) -> Params:
        vectors = np.zeros((1, config.width), np.float32) if config.layers else None
        row = packing.stack_rows([packing.fill_row([self._segment([], vectors)], 2)], 1)
        return {MODULE: task.init(self._network, key, row)}

    def vectors(self, runner: Runner, sentences: Sequence[Words]) -> list[np.ndarray]:
        """Returns each sentence's word vectors, averaged over the last four layers and over each word's pieces."""
        return runner.word_vectors(sentences, range(1, runner.model.config.layers + 1)[-4:], "mean")

    def inputs(
        self, sentences: Sequence[Words], vectors: Sequence[np.ndarray | None], tokenizer: Inputs
    ) -> list[Whole]:
        return list(map(in_words, map(self._segment, sentences, vectors)))

    def finish_row(self, row: Arrays, rng: np.random.Generator) -> Arrays:
        dropped = (row["is_word"] == 1) & (rng.random(len(row["words"])) < _WORD_DROPOUT)
        return row | {"words": np.where(dropped, UNKNOWN, row["words"])}

    def in_training(self, config: Backbone, params: Params, batch: Batch) -> Array:
        return task.apply(self._network, params["head"][MODULE], batch)["states"]

    def in_prediction(
        self, runner: Runner, sentences: Sequence[Words], vectors: Sequence[np.ndarray | None]
    ) -> list[np.ndarray]:
        read = task.head_graph(MODULE, lambda: self._network, ["states"], MODULE)
        return states_of(runner, read, list(map(self._segment, sentences, vectors)))

    @property
    def _network(self) -> "baseline_network.Network":
        words, letters = (FIRST_KNOWN + len(self.labels[name]) for name in (WORDS, LETTERS))
        return baseline_network.Network(words, letters, self.dropout)

    def _letters(self, word: str) -> str:
        """Returns the word in NFC, except for letters that the BiLSTM knows only as their decomposed parts.

        A model that glossax 0.1.0 trained may have such letters.
        """
        known = self.indices[LETTERS]
        return "".join(
            letter if letter in known or not all(part in known for part in decomposed(letter)) else decomposed(letter)
            for letter in composed(word)
        )

    def _segment(self, words: Words, vectors: np.ndarray | None) -> Arrays:
        letters = np.full((len(words) + 2, 2, END_LETTERS), PADDING, np.int32)
        for index, word in enumerate(map(self._letters, words), start=1):
            for side, reading in enumerate((word[-END_LETTERS:], word[:END_LETTERS][::-1])):
                letters[index, side, -len(reading) :] = inventories.rows_of(reading, self.indices[LETTERS])
        known = np.array(inventories.rows_of(map(lowered, words), self.indices[WORDS]), np.int32)
        segment = {"words": packing.bounded(known, OPENING, CLOSING), "letters": letters}
        segment |= static.arrays(self.static, words)
        return segment if vectors is None else segment | {"vectors": with_closing(vectors)}
