"""CANINE's objective (Clark et al. 2022): predict the subwords of masked words, from characters.

The subwords are only targets. A fine-tuned model does without them.
"""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.families.canine import Canine
from glossax.models.layers import dense
from glossax.tasks.pretraining.blockwise_loss import Prediction
from glossax.tasks.pretraining.masking import Masking, picked_states
from glossax.tasks.pretraining.objective import Totals
from glossax.tasks.task import StepInfo
from glossax.text import packing
from glossax.text.corpus.tokenized import Corpus
from glossax.text.packing import Arrays
from glossax.text.subwords.tokenizer import VOCABULARY, Tokenizer
from glossax.text.subwords.vocabulary import VocabularyOptions, train_tokenizer

TABLE = "subwords"


class Classes(nn.Module):
    """Logits over a vocabulary that the backbone does not share."""

    config: Backbone
    count: int

    @nn.compact
    def __call__(self, states: Array) -> Array:
        return dense.dense(self.config, self.count, "classes")(dense.transform(self.config, states)).astype(jnp.float32)


def classify(config: Backbone, head: Params, states: Array, gold: Array) -> Prediction:
    count = len(head["classes"]["bias"])

    def logits(head: Params, states: Array) -> Array:
        return jnp.asarray(Classes(config, count).apply({"params": head}, states))

    return Prediction(logits, head, states, gold, count)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MaskedCharacters(Masking):
    name = "canine"
    needs = "an encoder of characters"
    architectures = ("canine", "canine")

    @classmethod
    def suits(cls, config: Backbone) -> bool:
        return isinstance(config, Canine)

    def fit(self, lines: Iterable[str], options: VocabularyOptions, seed: int) -> Self:
        targets = train_tokenizer(lines, options, seed, self.tokenizer.respell)
        return self.but(tables={TABLE: targets.to_json()})

    def init_head(self, config: Backbone, key: Array) -> Params:
        return jax.jit(Classes(config, self._targets.size).init)(key, jnp.zeros((1, config.width)))["params"]

    def head_flops(self, config: Backbone, row_length: int) -> float:
        return 3 * self.rate * config.width * (config.width + self._targets.size)

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo | None = None) -> Arrays:
        """Masks the letters of some words. Each of their subwords is predicted at its first letter."""
        slots, ids = self.slots(len(row["ids"])), row["ids"].copy()
        picked = self.pick(row, slots, self.random(row, rng))
        picked = picked[[not chr(id_).isspace() for id_ in ids[picked]]] if len(picked) else picked
        words = [word for word in np.split(picked, 1 + np.flatnonzero(np.diff(picked) > 1)) if len(word)]
        found = self._targets.split(["".join(map(chr, ids[word])) for word in words])
        targets = {
            int(word[start]): id_
            for word, own in zip(words, found, strict=True)
            for id_, (start, _) in zip(*own, strict=True)
        }
        ids[picked] = self.tokenizer.mask_id
        places, gold = np.array(list(targets.items())[: slots // 2], np.int32).reshape(-1, 2).T
        scored = packing.pad({"picked": places, "gold_classes": gold}, slots // 2)
        return {name: row[name] for name in ("segments", "positions")} | {"ids": ids, **scored}

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        return {"gold_classes": _prediction(config, params, batch).loss()}

    @classmethod
    def totals(cls, config: Backbone, params: Params, batch: Batch) -> Totals:
        return _prediction(config, params, batch).totals()

    def unigram_loss(self, text: Corpus) -> None:
        return None

    @functools.cached_property
    def _targets(self) -> Tokenizer:
        return Tokenizer({VOCABULARY: self.tables[TABLE].encode()})


def _prediction(config: Backbone, params: Params, batch: Batch) -> Prediction:
    states = picked_states(config.states(params["encoder"], batch)[-1], batch)
    return classify(config, params["head"], states, batch["gold_classes"])


OBJECTIVES = [MaskedCharacters]
