"""Word features, joined and read by a BiLSTM. To add a feature, write a module like `letters.py` and list it here."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from etils import epy

from glossax.embeddings.table import Vectors
from glossax.messages import UserError
from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.held import with_closing
from glossax.models.inference import Runner
from glossax.models.model import Labels
from glossax.tasks import task
from glossax.tasks.features import given_tags, known_words, layers, letters, static
from glossax.tasks.features.feature import WordFeatures
from glossax.tasks.features.layers import VECTORS
from glossax.tasks.features.states import Cut, Whole, Words, WordStates, in_pieces, in_words, states_of
from glossax.text import packing
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import IGNORE, Arrays

with epy.lazy_imports():
    from glossax.tasks.features import joined_network

FEATURES: dict[str, WordFeatures] = {
    layers.NAME: layers.Layers(),
    letters.NAME: letters.Letters(),
    known_words.NAME: known_words.KnownWords(),
    static.NAME: static.Static(),
    given_tags.NAME: given_tags.GivenTags(),
}

MODULE = "features"  # its name among the head's parameters

_SENTENCES_AT_ONCE = 200  # bounds the memory for their pieces' vectors


def feature_names(text: str) -> tuple[str, ...]:
    """Returns the features in a text such as `letters+words`, in a fixed order."""
    given = {name.strip().lower() for name in text.replace(",", "+").split("+")}
    if unknown := given - set(FEATURES):
        raise UserError(f"head.features: {min(unknown)!r} is not a word feature; they are {', '.join(FEATURES)}")
    return tuple(name for name in FEATURES if name in given)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Joined(WordStates):
    names: tuple[str, ...]  # of its features
    pooling: str
    lstm_width: int
    trains_encoder: bool
    labels: Labels
    indices: Mapping[str, Mapping[str, int]]
    dropout: float
    static: Vectors | None

    @property
    def is_frozen(self) -> bool:
        return not self.trains_encoder

    @property
    def reads_encoder(self) -> bool:
        return layers.NAME in self.names

    @property
    def needs_encoder(self) -> bool:
        return self.trains_encoder or self.names == (layers.NAME,)

    def width(self, config: Backbone) -> int:
        return self.lstm_width + sum(FEATURES[name].width for name in self._used(config))

    def learn_labels(self, words: Words) -> Labels:
        return {kind: own for name in self.names for kind, own in FEATURES[name].learn_labels(words).items()}

    def init(self, config: Backbone, key: Array, sample: Sequence[np.ndarray]) -> Params:
        vectors = None
        if self.reads_encoder and config.layers:
            vectors = np.zeros((1, len(layers.groups(config.layers)), config.width), np.float16)
        row = packing.stack_rows([packing.fill_row([self._segment([], vectors)], 2)], 1)
        params = task.init(self._network(config), key, row)
        if sample:
            params[layers.NAME] |= layers.statistics(sample)
        return {MODULE: params}

    def vectors(self, runner: Runner, sentences: Sequence[Words]) -> list[np.ndarray]:
        """Returns [1 + words, groups of layers, width] for each sentence, in half precision."""
        groups = layers.groups(runner.model.config.layers)
        size = len(sentences) if runner.holds else _SENTENCES_AT_ONCE
        blocks = (sentences[start : start + size] for start in range(0, len(sentences), max(size, 1)))
        return [
            own for block in blocks for own in runner.word_vectors_by_group(block, groups, self.pooling, is_half=True)
        ]

    def inputs(
        self, sentences: Sequence[Words], vectors: Sequence[np.ndarray | None], tokenizer: Inputs
    ) -> Iterable[Whole]:
        if self.is_frozen:
            return map(in_words, map(self._segment, sentences, vectors))
        wholes = in_pieces(sentences, tokenizer)
        for (segment, starts), words in zip(wholes, sentences, strict=True):
            length = packing.length_of(segment)
            segment |= packing.pad(self._segment(words, None), length, [0, *(1 + starts), length - 1])
        return wholes

    def arranged(self, cut: Cut) -> Cut:
        """With an encoder that trains, moves all arrays but `ids` to the front of the segment, a word at each position.

        The new array `word_of_piece` has the position that each piece is pooled into.
        """
        if self.is_frozen:
            return cut
        length, is_visible = packing.length_of(cut.segment), cut.places != IGNORE
        front = np.concatenate([[0], cut.places[is_visible], [length - 1]])
        order = np.concatenate([front, np.setdiff1d(np.arange(length), front)])
        segment = {name: values if name == "ids" else values[order] for name, values in cut.segment.items()}

        pieces = np.arange(length)
        word_of_piece = np.searchsorted(front, pieces, side="right") - 1
        is_pooled = (pieces == front[word_of_piece]) | ((word_of_piece > 0) & (self.pooling == "mean"))
        is_pooled[-1] = False
        segment["word_of_piece"] = np.where(is_pooled, word_of_piece, IGNORE).astype(np.int32)
        return Cut(segment, np.where(is_visible, np.cumsum(is_visible), IGNORE))

    def in_training(self, config: Backbone, params: Params, batch: Batch) -> Array:
        if not self.is_frozen:
            vectors = joined_network.pooled(config, config.states(params["encoder"], batch), batch)
            batch = {**batch, VECTORS: vectors, "segments": batch["segments"] * batch["is_read"]}
        return task.apply(self._network(config), params["head"][MODULE], batch)["states"]

    def in_prediction(
        self, runner: Runner, sentences: Sequence[Words], vectors: Sequence[np.ndarray | None]
    ) -> list[np.ndarray]:
        read = task.head_graph(MODULE, lambda: self._network(runner.model.config), ["states"], MODULE)
        return states_of(runner, read, list(map(self._segment, sentences, vectors)))

    def _network(self, config: Backbone) -> "joined_network.Network":
        counts = tuple((kind, len(own)) for kind, own in self.labels.items())
        features = tuple((name, FEATURES[name]) for name in self._used(config))
        return joined_network.Network(features, counts, self.lstm_width, self.dropout, config.dtype)

    def _used(self, config: Backbone) -> tuple[str, ...]:
        return tuple(name for name in self.names if config.layers or name != layers.NAME)

    def _segment(self, words: Words, vectors: np.ndarray | None) -> Arrays:
        segment = {"is_read": np.ones(len(words) + 2, np.int32)}
        if vectors is not None:
            segment[VECTORS] = with_closing(vectors)
        for name in self.names:
            segment |= FEATURES[name].arrays(words, self.indices)
        return segment | static.arrays(self.static, words)
