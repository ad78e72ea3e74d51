"""Masked language modelling (thesis 5.2.4)."""

import dataclasses
import functools
import itertools
import math
from typing import ClassVar, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models import encoder
from glossax.models.arrays import Batch, Params
from glossax.models.config import EncoderConfig
from glossax.models.inference import Runner
from glossax.models.layers.attention import MASKED_LOGIT
from glossax.models.layers.products import vocabulary_scores
from glossax.models.model import HeadInfo, Model
from glossax.models.portable import MLM
from glossax.tasks.pretraining import blockwise_loss
from glossax.tasks.task import Scores, StepInfo, TrainingScope, summed_cross_entropy
from glossax.text import packing
from glossax.text.corpus.tokenized import Corpus
from glossax.text.packing import IGNORE, Arrays
from glossax.text.subwords.tokenizer import Tokenizer

USUAL_RATE = 0.15
LOGITS_AT_ONCE = 2**26  # the most logits that one device holds at a time, which is 256 MB


class MlmHead(nn.Module):
    config: EncoderConfig

    @nn.compact
    def __call__(self, states: Array, word_table: Array, extra_rows: Array | None = None) -> Array:
        """Returns logits [count, vocabulary] for `states` [count, width], followed by those of any `extra_rows`."""
        config = self.config
        x = encoder.transform(config, states)
        bias = self.param("bias", nn.initializers.zeros, (config.vocab_size,))
        logits = vocabulary_scores(x, word_table, config.dtype) + bias
        if extra_rows is None:
            return logits
        return jnp.concatenate([logits, vocabulary_scores(x, extra_rows, "float32")], axis=-1)


@dataclasses.dataclass(frozen=True, kw_only=True)
class MaskedLanguageModel:
    tokenizer: Tokenizer
    rate: float = USUAL_RATE
    whole_word: bool = True
    piece_counts: np.ndarray | None = None  # how often each piece occurs in the training text
    pieces: np.ndarray | None = None  # the only pieces to score and to use as random replacements; None for all

    info: ClassVar[HeadInfo] = HeadInfo(task=MLM)
    trains: ClassVar[TrainingScope] = TrainingScope.ALL
    members: ClassVar[int] = 1
    piece_arrays: ClassVar[tuple[str, ...]] = ("ids", "gold_ids")

    def init_head(self, config: EncoderConfig, key: Array) -> Params:
        def init(key: Array) -> Params:
            table = jnp.zeros((config.vocab_size, config.width))
            return MlmHead(config).init(key, table[:1], table)["params"]

        head = jax.jit(init)(key)
        if self.piece_counts is not None:
            # Starting from the pieces' frequencies spares the encoder from learning them first.
            counts = 1 + np.pad(self.piece_counts, (0, config.vocab_size - len(self.piece_counts)))
            head["bias"] = np.log(counts / counts.mean()).astype(np.float32)
        return head

    def start_from(self, model: Model, head: Params) -> Params:
        return head

    def head_flops(self, config: EncoderConfig, row_length: int) -> float:
        return 6 * self.rate * config.width * (config.width + config.vocab_size)

    def slots(self, row_length: int) -> int:
        """Returns the most pieces that can be predicted in one row. Logits are costly, so it is just above the mean."""
        mean = self.rate * row_length
        return min(packing.round_up(math.ceil(mean + math.sqrt(mean)), 8), row_length)

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo | None = None) -> Arrays:
        """Picks the pieces to predict. Of those, 80% are masked, 10% become a random piece, and 10% are kept."""
        slots = self.slots(len(row["ids"]))
        picked = self._pick(row, slots, rng)
        ids = row["ids"].copy()
        draws = rng.random(len(picked))
        ids[picked[draws < 0.8]] = self.tokenizer.mask_id
        replaced = picked[draws >= 0.9]
        ids[replaced] = self._replacements[rng.integers(0, len(self._replacements), len(replaced))]
        scored = packing.pad({"picked": picked, "gold_ids": row["ids"][picked]}, slots)
        return {name: row[name] for name in ("segments", "positions", "types") if name in row} | {"ids": ids, **scored}

    def losses(self, config: EncoderConfig, params: Params, batch: Batch) -> dict[str, Array]:
        def loss(weights: tuple[Params, Array], states: Array, gold: Array) -> Array:
            return summed_cross_entropy(_logits(config, *weights, states), gold)

        weights = (params["head"], encoder.word_table(params["encoder"]))
        states, gold = _blocks(config, params, batch)
        if len(gold) == 1:
            return {"gold_ids": loss(weights, states[0], gold[0])}
        return {"gold_ids": blockwise_loss.summed(loss, weights, states, gold)}

    def evaluate(self, runner: Runner, text: Corpus) -> Scores:
        """Returns the loss, perplexity and accuracy on held-out text.

        The masks depend on the text alone, so that steps, seeds and recipes can be compared.
        """
        batch_size = runner.batch_size(text.row_count, text.row_length)
        params = runner.model.params
        if self.pieces is not None:
            is_scored = np.isin(np.arange(runner.model.config.vocab_size), self.pieces)
            params = params | {
                "head": params["head"] | {"bias": jnp.where(is_scored, params["head"]["bias"], MASKED_LOGIT)}
            }
        totals = functools.partial(_totals, runner.model.config, params)
        rng = np.random.default_rng(0)
        sums = np.zeros(3)
        usual = dataclasses.replace(self, rate=USUAL_RATE, whole_word=True)
        finished = (usual.finish_row(row, rng) for row in text)
        while rows := list(itertools.islice(finished, batch_size)):
            sums += runner.run(totals, packing.stack_rows(rows, batch_size))
        loss, correct, count = sums.tolist()
        return {"loss": loss / count, "perplexity": math.exp(min(loss / count, 700)), "accuracy": 100 * correct / count}

    @functools.cached_property
    def _replacements(self) -> np.ndarray:
        ordinary = self.tokenizer.ordinary_ids()
        used = ordinary if self.pieces is None else np.intersect1d(ordinary, self.pieces)
        return used if len(used) else np.array([self.tokenizer.unk_id])

    def _pick(self, row: Arrays, slots: int, rng: np.random.Generator) -> np.ndarray:
        """Returns the positions of the pieces to predict: those of `rate` of the row's words, up to `slots`."""
        (text,) = ((row["segments"] > 0) & (row["word_starts"] >= 0)).nonzero()
        starts = row["word_starts"][text]
        sizes = np.bincount(starts.cumsum())[1:]
        # The pieces of a word that is longer than this are picked separately.
        longest = slots if self.whole_word else 1
        if sizes.max(initial=0) > longest:
            sizes = np.bincount((starts | (sizes > longest).repeat(sizes)).cumsum())[1:]

        wanted = max(int(self.rate * len(sizes) + rng.random()), 1)  # rounded at random, to keep the mean
        chosen = rng.permutation(len(sizes))[:wanted]
        is_picked = np.zeros(len(sizes), bool)
        is_picked[chosen] = sizes[chosen].cumsum() <= slots
        return text[is_picked.repeat(sizes)].astype(np.int32)


def unigram_loss(train_counts: np.ndarray, held_out_counts: np.ndarray) -> float:
    """Returns the held-out loss of a unigram model with add-one smoothing, the baseline that a model must beat."""
    counts = train_counts + 1
    return float(np.average(-np.log(counts / counts.sum()), weights=held_out_counts))


def _blocks(config: EncoderConfig, params: Params, batch: Batch) -> tuple[Array, Array]:
    """Returns the states [blocks, rows, slots, width] and the targets of the picked positions.

    Each block has some slots of every row.
    """
    states = encoder.hidden_states(config, params["encoder"], batch)[-1]
    gold = batch["gold_ids"]
    rows, slots = gold.shape
    logits_a_slot = rows * config.vocab_size // max(jax.sharding.get_abstract_mesh().size, 1)
    count = min(-(-slots * logits_a_slot // LOGITS_AT_ONCE), slots)

    def by_block(values: Array, filler: int) -> Array:
        padded = jnp.pad(values, ((0, 0), (0, -slots % count)), constant_values=filler)
        return padded.reshape(rows, count, -1).swapaxes(0, 1)

    picked = by_block(batch["picked"], 0)
    return jnp.take_along_axis(states[None], picked[..., None], axis=2), by_block(gold, IGNORE)


def _logits(config: EncoderConfig, head: Params, word_table: Array, states: Array) -> Array:
    logits = MlmHead(config).apply({"params": head}, states.reshape(-1, config.width), word_table)
    return cast(Array, logits).reshape(*states.shape[:-1], -1)


@functools.partial(jax.jit, static_argnums=0)
def _totals(config: EncoderConfig, params: Params, batch: Batch) -> Array:
    def of_block(block: tuple[Array, Array]) -> Array:
        states, gold = block
        logits = _logits(config, params["head"], encoder.word_table(params["encoder"]), states)
        return jnp.array(
            [summed_cross_entropy(logits, gold), (logits.argmax(-1) == gold).sum(), (gold != IGNORE).sum()]
        )

    return jax.lax.map(of_block, _blocks(config, params, batch)).sum(axis=0)
