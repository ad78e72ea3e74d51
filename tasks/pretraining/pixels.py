"""PIXEL's objective (Rust et al. 2023): redraw hidden spans of patches."""

import dataclasses
from collections.abc import Iterator
from typing import Any, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.families.family import PRETRAINING
from glossax.models.families.pixel import Pixel
from glossax.models.networks.pixels import brightness
from glossax.tasks.pretraining.masking import Masking, in_spans
from glossax.tasks.pretraining.objective import Pretraining, Totals
from glossax.tasks.task import StepInfo
from glossax.text.corpus.tokenized import Corpus
from glossax.text.packing import IGNORE, Arrays

USUAL_RATE = 0.25

_SPAN_SHARES = np.array([0.2, 0.2, 0.2, 0.2, 0.1, 0.1])  # of one to six patches


@dataclasses.dataclass(frozen=True, kw_only=True)
class MaskedPixels(Masking):
    name = "pixel"
    needs = "an encoder of pixels"
    architectures = ("vit_mae", "vit_mae")
    exports_as = PRETRAINING

    @classmethod
    def suits(cls, config: Backbone) -> bool:
        return isinstance(config, Pixel)

    def init_head(self, config: Backbone, key: Array) -> Params:
        return config.init_output(key)

    def head_flops(self, config: Backbone, row_length: int) -> float:
        return cast(Pixel, config).redrawing().config.training_flops(row_length)

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo | None = None) -> Arrays:
        rng, text = self.random(row, rng), np.flatnonzero((row["segments"] > 0) & (row["word_starts"] >= 0))
        gold = np.full(len(row["ids"]), IGNORE, np.int32)
        gold[text[in_spans(len(text), _SPAN_SHARES, rng)[: max(int(self.rate * len(text) + rng.random()), 1)]]] = 0
        return {name: row[name] for name in ("ids", "segments", "positions")} | {"gold_pixels": gold}

    def scored_rows(self, text: Corpus) -> Iterator[Arrays]:
        return Pretraining.scored_rows(self.but(rate=USUAL_RATE, static_seed=None), text)

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        return {"gold_pixels": self.totals(config, params, batch)["loss"]}

    @classmethod
    def totals(cls, config: Backbone, params: Params, batch: Batch) -> Totals:
        """The loss is the mean squared error of a patch's pixels, once they have a mean of 0 and a variance of 1."""
        is_hidden, pixels = batch["gold_pixels"] != IGNORE, brightness(batch["ids"])
        # As padding, the hidden patches are out of the others' sight.
        states = config.states(params["encoder"], {**batch, "segments": batch["segments"] * ~is_hidden})[-1]
        drawn: Any = cast(Pixel, config).redrawing().apply({"params": params["head"]}, states, is_hidden, batch)
        wanted = (pixels - pixels.mean(-1, keepdims=True)) / jnp.sqrt(pixels.var(-1, ddof=1, keepdims=True) + 1e-6)
        return {"loss": jnp.sum(is_hidden * jnp.mean((drawn - wanted) ** 2, axis=-1)), "count": is_hidden.sum()}

    def unigram_loss(self, text: Corpus) -> None:
        return None


OBJECTIVES = [MaskedPixels]
