"""The thesis's BiLSTM over word, character and frozen contextual embeddings, after UDPipe Future (thesis 5.3.2)."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models.encoder import Batch, EncoderConfig, Params
from glossax.models.inference import Runner
from glossax.models.layers.dropout import Dropout
from glossax.models.layers.lstm import Lstm, both_ways
from glossax.models.model import Labels
from glossax.tasks import task
from glossax.tasks.features import inventories
from glossax.tasks.features.inventories import CLOSING, FIRST_KNOWN, LETTERS, OPENING, PADDING, UNKNOWN, WORDS
from glossax.tasks.features.states import Whole, Words, WordStates, in_words, with_closing
from glossax.text import packing
from glossax.text.composing import composed, decomposed, lowered
from glossax.text.packing import Arrays
from glossax.text.subwords.tokenizer import Tokenizer

MODULE = "lstm"  # its name among the head's parameters

WIDTH = 512  # the width of the output, half of it from each direction
END_LETTERS = 10  # how many letters are read from each end of a word

_LAYERS = 2
_WORD_WIDTH, _LETTER_WIDTH, _SPELLING_WIDTH = 128, 32, 96
_WORD_DROPOUT = 0.2


class Network(nn.Module):
    word_count: int
    letter_count: int
    dropout: float

    @nn.compact
    def __call__(self, batch: Batch) -> dict[str, Array]:
        """Returns `states` [rows, length, WIDTH] for a batch that has one word at each position.

        The batch has `words` [rows, length], `letters` [rows, length, 2, END_LETTERS], and optionally `vectors` [rows,
        length, ...].
        """
        segments, seeds = batch["segments"], batch.get("seeds")
        parts = [nn.Embed(self.word_count, _WORD_WIDTH, name="known")(batch["words"])]

        letter_table = nn.Embed(
            self.letter_count, _LETTER_WIDTH, embedding_init=nn.initializers.normal(1), name="letters"
        )
        for side, name in enumerate(("ending", "beginning")):
            letters = batch["letters"][:, :, side].reshape(-1, END_LETTERS).T
            # Padding comes first, so the state is reset until the first real letter has been read.
            carries = jnp.roll(letters, 1, axis=0) > 0
            spelled = Lstm(_SPELLING_WIDTH, name=name)(letter_table(letters), carries)[-1]
            parts.append(spelled.reshape(*segments.shape, -1))
        if "vectors" in batch:
            parts.append(batch["vectors"])

        x = Dropout(self.dropout)(jnp.concatenate(parts, axis=-1), seeds)
        for layer in range(_LAYERS):
            forward, backward = (Lstm(WIDTH // 2, name=f"{way}_{layer + 1}") for way in ("forward", "backward"))
            update = both_ways(forward, backward, x, segments)
            x = Dropout(self.dropout)(update, seeds) if layer == 0 else x + update
        return {"states": x}


@dataclasses.dataclass(frozen=True)
class Baseline(WordStates):
    labels: Labels
    indices: Mapping[str, Mapping[str, int]]
    dropout: float

    @property
    def is_frozen(self) -> bool:
        return True

    @property
    def needs_encoder(self) -> bool:
        return False

    def width(self, config: EncoderConfig) -> int:
        return WIDTH

    def learn_labels(self, words: Words) -> Labels:
        return {WORDS: inventories.frequent_words(words), LETTERS: inventories.letters_of(words)}

    def init(self, config: EncoderConfig, key: Array, sample: Sequence[np.ndarray]) -> Params:
        vectors = np.zeros((1, config.width), np.float32) if config.layers else None
        row = packing.stack_rows([packing.fill_row([self._segment([], vectors)], 2)], 1)
        return {MODULE: task.init(self._network, key, row)}

    def vectors(self, runner: Runner, sentences: Sequence[Words]) -> list[np.ndarray]:
        """Returns each sentence's word vectors, averaged over the last four layers and over each word's pieces."""
        return runner.word_vectors(sentences, range(1, runner.model.config.layers + 1)[-4:], "mean")

    def inputs(
        self, sentences: Sequence[Words], vectors: Sequence[np.ndarray | None], tokenizer: Tokenizer
    ) -> list[Whole]:
        return list(map(in_words, map(self._segment, sentences, vectors)))

    def finish_row(self, row: Arrays, rng: np.random.Generator) -> Arrays:
        dropped = (row["is_word"] == 1) & (rng.random(len(row["words"])) < _WORD_DROPOUT)
        return row | {"words": np.where(dropped, UNKNOWN, row["words"])}

    def in_training(self, config: EncoderConfig, params: Params, batch: Batch) -> Array:
        return task.apply(self._network, params["head"][MODULE], batch)["states"]

    def in_prediction(
        self, runner: Runner, sentences: Sequence[Words], vectors: Sequence[np.ndarray | None]
    ) -> list[np.ndarray]:
        read = functools.partial(task.outputs, self._network, runner.model.params["head"][MODULE], ("states",))
        segments = list(map(self._segment, sentences, vectors))
        states = {index: row["states"][span][:-1] for index, row, span in runner.run_packed(read, segments)}
        return [states[index] for index in range(len(segments))]

    @property
    def _network(self) -> Network:
        words, letters = (FIRST_KNOWN + len(self.labels[name]) for name in (WORDS, LETTERS))
        return Network(words, letters, self.dropout)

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
        return segment if vectors is None else segment | {"vectors": with_closing(vectors)}
