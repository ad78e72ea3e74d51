"""Predicts each word from a recurrent model's states beside it.

ELMo (Peters et al. 2018) predicts it once from each side, and context2vec (Melamud et al. 2016) from both together.
"""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterable
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.families.recurrent import Elmo
from glossax.models.layers.dropout import Dropout
from glossax.tasks.pretraining.blockwise_loss import Prediction
from glossax.tasks.pretraining.characters import Classes, classify
from glossax.tasks.pretraining.objective import Pretraining, Totals, frequency_bias
from glossax.tasks.task import StepInfo
from glossax.text import private
from glossax.text.corpus.tokenized import Corpus
from glossax.text.inputs import spellings
from glossax.text.packing import IGNORE, Arrays
from glossax.text.subwords import vocabulary
from glossax.text.subwords.vocabulary import VocabularyOptions

TARGETS = "target_words"  # the list of words that are classes. Class 0 is any other word.


@dataclasses.dataclass(frozen=True, kw_only=True)
class EachWay(Pretraining):
    name = "elmo"
    needs = "a recurrent model of words"
    architectures = ("elmo", "elmo")

    sides = 2  # how many times a word is predicted

    @classmethod
    def suits(cls, config: Backbone) -> bool:
        return isinstance(config, Elmo)

    def fit(self, lines: Iterable[str], options: VocabularyOptions, seed: int) -> Self:
        texts = (
            private.spaced_out(self.tokenizer.respell(line))
            for line in vocabulary.sample(lines, options.sample_lines, seed)
        )
        counts = Counter(word for text in texts for word in spellings.WORD.findall(text))
        known = {word: count for word, count in counts.most_common(options.size - 1) if count > 1}
        return self.but(
            labels={TARGETS: list(known)}, tables={"counts": [counts.total() - sum(known.values()), *known.values()]}
        )

    def init_head(self, config: Backbone, key: Array) -> Params:
        counts = np.array(self.tables["counts"])
        narrow = _reading(config, self.sides)
        head = jax.jit(Classes(narrow, len(counts)).init)(key, jnp.zeros((1, narrow.width)))["params"]
        head["classes"]["bias"] = frequency_bias(counts, len(counts))
        return head

    def head_flops(self, config: Backbone, row_length: int) -> float:
        return 3 * self.sides * config.width * (config.width + len(self.tables["counts"]))

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo | None = None) -> Arrays:
        gold = np.tile(self._classes(row), self.sides)
        return {name: row[name] for name in ("ids", "segments", "positions")} | {"gold_classes": gold}

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        return {"gold_classes": self.prediction(config, params, batch).loss()}

    @classmethod
    def totals(cls, config: Backbone, params: Params, batch: Batch) -> Totals:
        return cls.prediction(config, params, batch).totals()

    @classmethod
    def prediction(cls, config: Backbone, params: Params, batch: Batch) -> Prediction:
        last = Dropout(config.dropout).apply({}, config.states(params["encoder"], batch)[-1], batch.get("seeds"))
        forwards, backwards = jnp.split(jnp.asarray(last), 2, axis=-1)
        # The boundary pieces are no targets, so a word's neighbours are always in its own segment.
        beside = [jnp.roll(forwards, 1, axis=1), jnp.roll(backwards, -1, axis=1)]
        states = jnp.concatenate(beside, axis=1 if cls.sides == 2 else 2)
        return classify(_reading(config, cls.sides), params["head"], states, batch["gold_classes"])

    def unigram_loss(self, text: Corpus) -> float:
        counts, gold = np.array(self.tables["counts"]) + 1, np.concatenate(list(map(self._classes, text)))
        return float(-np.log(counts / counts.sum())[gold[gold != IGNORE]].mean())

    def _classes(self, row: Arrays) -> np.ndarray:
        classes = [self._indices.get(word.tobytes(), 0) for word in row["ids"]]
        return np.where((row["segments"] > 0) & (row["word_starts"] >= 0), classes, IGNORE).astype(np.int32)

    @functools.cached_property
    def _indices(self) -> dict[bytes, int]:
        return {spellings.spelled(word): index for index, word in enumerate(self.labels[TARGETS], start=1)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class BothWays(EachWay):
    name = "context2vec"
    sides = 1


def _reading(config: Backbone, sides: int) -> Backbone:
    """Returns the configuration of a head that reads one direction or both, and narrows them to the width of one."""
    return dataclasses.replace(config, width=config.width // sides, embedding_width=config.width // 2)


OBJECTIVES = [EachWay, BothWays]
