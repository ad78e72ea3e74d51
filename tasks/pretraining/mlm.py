"""Masked language modelling (thesis 5.2.4)."""

import dataclasses
import functools
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.messages import UserError
from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone, word_table
from glossax.models.config import LANGUAGE, EncoderConfig
from glossax.models.inference import Runner
from glossax.models.layers import dense
from glossax.models.layers.adapters import Invertible
from glossax.models.layers.attention import MASKED_LOGIT
from glossax.models.layers.products import vocabulary_scores
from glossax.models.model import MLM, HeadInfo
from glossax.models.portable import TRANSFORM
from glossax.tasks.pretraining.blockwise_loss import Prediction
from glossax.tasks.pretraining.masking import Masking, picked_states
from glossax.tasks.pretraining.objective import Totals, frequency_bias
from glossax.tasks.task import Scores, StepInfo
from glossax.text import packing
from glossax.text.corpus.tokenized import Corpus
from glossax.text.inputs.inputs import NO_PIECE
from glossax.text.packing import Arrays
from glossax.text.subwords.tokenizer import subwords


class MlmHead(nn.Module):
    config: Backbone

    @nn.compact
    def __call__(
        self, states: Array, table: Array, extra_rows: Array | None = None, adapter: Params | None = None
    ) -> Array:
        """Returns logits [count, vocabulary] for `states` [count, width], followed by those of any `extra_rows`.

        `adapter` is the embeddings' invertible one, which is undone before the pieces are scored.
        """
        config = self.config
        x = dense.transform(config, states)
        if adapter:
            x = cast(Array, Invertible(cast(EncoderConfig, config), parent=None).apply({"params": adapter}, x, True))
        bias = self.param("bias", nn.initializers.zeros, (config.vocab_size,))
        logits = vocabulary_scores(x, table, config.dtype) + bias
        if extra_rows is None:
            return logits
        return jnp.concatenate([logits, vocabulary_scores(x, extra_rows, "float32")], axis=-1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MaskedLanguageModel(Masking):
    pieces: np.ndarray | None = None  # the only pieces to score and to use as random replacements; None for all

    name = MLM
    needs = "an encoder of subwords or bytes"

    @classmethod
    def suits(cls, config: Backbone) -> bool:
        return (
            isinstance(config, EncoderConfig) and config.has_word_table and not (config.causal or config.decoder_layers)
        )

    @property
    def info(self) -> HeadInfo:
        return HeadInfo(task=MLM) if self.name == MLM else super().info

    def init_head(self, config: Backbone, key: Array) -> Params:
        def init(key: Array) -> Params:
            table = jnp.zeros((config.vocab_size, config.table_width))
            return MlmHead(config).init(key, jnp.zeros((1, config.width)), table)["params"]

        head = jax.jit(init)(key)
        if self.piece_counts is not None:
            head["bias"] = frequency_bias(self.piece_counts, config.vocab_size)
        return head

    def head_flops(self, config: Backbone, row_length: int) -> float:
        return 6 * self.rate * config.width * (config.width + config.vocab_size)

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo | None = None) -> Arrays:
        """Picks the pieces to predict. Of those, 80% are masked, 10% become a random piece, and 10% are kept."""
        if self.tokenizer.mask_id == NO_PIECE:
            raise UserError("the tokenizer has no mask_token, which masked language modelling needs")
        slots, rng = self.slots(len(row["ids"])), self.random(row, rng)
        picked = self.pick(row, slots, rng)
        ids = row["ids"].copy()
        draws = rng.random(len(picked))
        ids[picked[draws < 0.8]] = self.tokenizer.mask_id
        replaced = picked[draws >= 0.9]
        ids[replaced] = self._replacements[rng.integers(0, len(self._replacements), len(replaced))]
        scored = packing.pad({"picked": picked, "gold_ids": row["ids"][picked]}, slots)
        return {name: row[name] for name in ("segments", "positions", "types") if name in row} | {"ids": ids, **scored}

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        return {"gold_ids": prediction(config, params, batch).loss()}

    @classmethod
    def totals(cls, config: Backbone, params: Params, batch: Batch) -> Totals:
        return prediction(config, params, batch).totals()

    def evaluate(self, runner: Runner, text: Corpus) -> Scores:
        if self.pieces is not None:
            params, is_scored = runner.model.params, np.isin(np.arange(runner.model.config.vocab_size), self.pieces)
            head = params["head"] | {"bias": jnp.where(is_scored, params["head"]["bias"], MASKED_LOGIT)}
            runner = Runner(dataclasses.replace(runner.model, params=params | {"head": head}), runner.engine)
        return super().evaluate(runner, text)

    @functools.cached_property
    def _replacements(self) -> np.ndarray:
        ordinary = subwords(self.tokenizer, self.name).ordinary_ids()
        used = ordinary if self.pieces is None else np.intersect1d(ordinary, self.pieces)
        return used if len(used) else np.array([self.tokenizer.unk_id])


def prediction(config: Backbone, params: Params, batch: Batch, states: Array | None = None) -> Prediction:
    """`states` are the encoder's last, if they have been computed."""

    def logits(weights: Any, states: Array) -> Array:
        head, table, adapter = weights
        return cast(Array, MlmHead(config).apply({"params": head}, states, table, adapter=adapter))

    encoder = params["encoder"]
    picked = picked_states(config.states(encoder, batch)[-1] if states is None else states, batch)
    head = {name: params["head"][name] for name in (*TRANSFORM, "bias")}
    weights = (head, word_table(encoder), encoder["embeddings"].get(LANGUAGE))
    return Prediction(logits, weights, picked, batch["gold_ids"], config.vocab_size)


OBJECTIVES = [MaskedLanguageModel]
