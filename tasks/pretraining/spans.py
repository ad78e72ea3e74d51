"""Span corruption (Raffel et al. 2020): each hidden span becomes a sentinel, and the decoder lists what they hid."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import cast

import numpy as np
from jax import Array

from glossax.messages import UserError
from glossax.models import decoder
from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.config import EncoderConfig
from glossax.models.families.family import CONDITIONAL
from glossax.tasks.pretraining.causal import next_pieces
from glossax.tasks.pretraining.masking import Masking
from glossax.tasks.pretraining.objective import Totals
from glossax.tasks.task import StepInfo
from glossax.text import packing
from glossax.text.corpus.tokenized import Corpus
from glossax.text.packing import Arrays
from glossax.text.subwords.tokenizer import subwords

_MEAN_SPAN, _MEAN_SPAN_OF_BYTES = 3, 20  # the second is ByT5's


@dataclasses.dataclass(frozen=True, kw_only=True)
class SpanCorruption(Masking):
    name = "spans"
    needs = "an encoder-decoder"
    architectures = ("t5", "t5")
    exports_as = CONDITIONAL

    @classmethod
    def suits(cls, config: Backbone) -> bool:
        return decoder.reads_source(config)

    def init_head(self, config: Backbone, key: Array) -> Params:
        return config.init_output(key)

    def head_flops(self, config: Backbone, row_length: int) -> float:
        each = cast(EncoderConfig, config).decoder.training_flops(row_length) + 6 * config.width * config.vocab_size
        return each * self.slots(row_length) / row_length

    def slots(self, row_length: int) -> int:
        """Returns the decoder's positions in a row. A segment whose target finds no room there is not corrupted."""
        return min(
            packing.round_up(int(row_length * (self.rate * (1 + 1 / self._mean_span) + 0.08)) + 4, 8), row_length
        )

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo | None = None) -> Arrays:
        tokenizer, rng, room = self.tokenizer, self.random(row, rng), self.slots(len(row["ids"]))
        sources, targets = [], []
        for number in range(1, row["segments"].max() + 1):
            source, target = self._corrupted(row["ids"][row["segments"] == number][1:-1], rng)
            if 0 < len(target) < room:
                room -= len(target) + 1
                sources.append({"ids": np.append(source, [tokenizer.sep_id]).astype(np.int32)})
                gold = np.append(target, [tokenizer.sep_id]).astype(np.int32)
                targets.append({"target_ids": np.append([tokenizer.pad_id], target).astype(np.int32), "gold_ids": gold})
        nothing = np.zeros(0, np.int32)
        written = packing.fill_row(
            targets or [{"target_ids": nothing, "gold_ids": nothing}], self.slots(len(row["ids"]))
        )
        read = packing.fill_row(sources or [{"ids": nothing}], len(row["ids"]))
        return read | {
            "target_ids": written["target_ids"],
            "target_segments": written["segments"],
            "gold_ids": written["gold_ids"],
        }

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        return {"gold_ids": next_pieces(config, params, batch).loss()}

    @classmethod
    def totals(cls, config: Backbone, params: Params, batch: Batch) -> Totals:
        return next_pieces(config, params, batch).totals()

    def scored_rows(self, text: Corpus) -> Iterator[Arrays]:
        """The sentinels and the closing piece are no part of the text, and so are not scored."""
        for row in super().scored_rows(text):
            is_mark = np.isin(row["gold_ids"], [*self._sentinels, self.tokenizer.sep_id])
            yield row | {"gold_ids": np.where(is_mark, packing.IGNORE, row["gold_ids"])}

    def _corrupted(self, ids: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Returns a text with sentinels in place of some spans, and the sentinels each followed by its span."""
        hidden = min(int(self.rate * len(ids) + rng.random()), len(ids))
        count = min(max(round(hidden / self._mean_span), 1), len(ids) - hidden + 1, len(self._sentinels))
        if not hidden:
            return ids, ids[:0]
        # The spans' ends among the hidden pieces, and their places among the others. No two spans touch.
        ends = np.append(np.sort(rng.choice(hidden - 1, count - 1, replace=False)) + 1, hidden)
        places = np.sort(rng.choice(len(ids) - hidden + 1, count, replace=False))
        is_hidden = np.isin(np.arange(len(ids)), np.arange(hidden) + places.repeat(np.diff(ends, prepend=0)))
        marks = self._sentinels[:count]
        return np.insert(ids[~is_hidden], places, marks), np.insert(ids[is_hidden], np.append(0, ends[:-1]), marks)

    @functools.cached_property
    def _sentinels(self) -> list[int]:
        if not (ids := subwords(self.tokenizer, self.name).sentinel_ids):
            raise UserError("the tokenizer has no sentinels such as <extra_id_0>, which span corruption needs")
        return ids

    @functools.cached_property
    def _mean_span(self) -> int:
        return _MEAN_SPAN_OF_BYTES if subwords(self.tokenizer, self.name).is_bytes else _MEAN_SPAN


OBJECTIVES = [SpanCorruption]
