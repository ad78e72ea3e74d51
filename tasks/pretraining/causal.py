"""Causal language modelling: each piece predicts the next one of its segment."""

import dataclasses
import math
from collections.abc import Iterator, Mapping

import numpy as np
from jax import Array

from glossax.models import decoder
from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.families.family import CAUSAL
from glossax.models.layers.products import vocabulary_scores
from glossax.tasks.pretraining.blockwise_loss import Prediction
from glossax.tasks.pretraining.objective import Pretraining, Totals
from glossax.tasks.task import Scores, StepInfo
from glossax.text.corpus.tokenized import Corpus
from glossax.text.packing import IGNORE, Arrays
from glossax.text.subwords.tokenizer import subwords


def next_pieces(config: Backbone, params: Params, batch: Batch) -> Prediction:
    """Predicts `gold_ids`, with a causal backbone or an encoder-decoder."""

    def logits(table: Array, states: Array) -> Array:
        return vocabulary_scores(states, table, config.dtype)

    states = decoder.last_states(config, params, batch)
    return Prediction(logits, decoder.output_table(params), states, batch["gold_ids"], config.vocab_size)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Causal(Pretraining):
    name = "causal"
    needs = "a decoder"
    architectures = ("llama", "llama")
    exports_as = CAUSAL

    @classmethod
    def suits(cls, config: Backbone) -> bool:
        return config.causal

    def init_head(self, config: Backbone, key: Array) -> Params:
        return config.init_output(key)

    def head_flops(self, config: Backbone, row_length: int) -> float:
        return 6 * config.width * config.vocab_size

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo | None = None) -> Arrays:
        return _shifted(row, row["positions"] > 0)

    def scored_rows(self, text: Corpus) -> Iterator[Arrays]:
        """The closing piece is no part of the text, and so is not scored."""
        return (_shifted(row, (row["segments"] > 0) & (row["word_starts"] >= 0)) for row in text)

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        return {"gold_ids": next_pieces(config, params, batch).loss()}

    @classmethod
    def totals(cls, config: Backbone, params: Params, batch: Batch) -> Totals:
        return next_pieces(config, params, batch).totals()

    def scores(self, totals: Mapping[str, float], text: Corpus) -> Scores:
        size = int(text.counts @ subwords(self.tokenizer, self.name).byte_counts)
        return super().scores(totals, text) | {"bits_per_byte": totals["loss"] / math.log(2) / max(size, 1)}


def _shifted(row: Arrays, is_target: np.ndarray) -> Arrays:
    gold = np.append(np.where(is_target, row["ids"], IGNORE)[1:], [IGNORE]).astype(np.int32)
    return {name: row[name] for name in ("ids", "segments", "positions")} | {"gold_ids": gold}


OBJECTIVES = [Causal]
