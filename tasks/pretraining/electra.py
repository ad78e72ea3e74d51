"""ELECTRA (Clark et al. 2020): a small generator fills the masks, and the encoder finds what has been replaced."""

import dataclasses
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from glossax.models import huggingface
from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone, with_word_table, word_table
from glossax.models.config import EncoderConfig
from glossax.models.families.family import PRETRAINING
from glossax.models.layers.activations import ACTIVATIONS
from glossax.models.layers.dense import dense
from glossax.models.model import MODERNBERT, Model
from glossax.tasks.pretraining import mlm
from glossax.tasks.pretraining.blockwise_loss import Prediction
from glossax.tasks.pretraining.mlm import MaskedLanguageModel
from glossax.tasks.pretraining.objective import Totals
from glossax.tasks.task import Metric, Scores, StepInfo
from glossax.text.corpus.tokenized import Corpus
from glossax.text.packing import IGNORE, Arrays

WEIGHT = 50  # of the detector's loss, beside the generator's

_GENERATOR = "generator"
_NARROWEST = 64


class Detector(nn.Module):
    config: Backbone

    @nn.compact
    def __call__(self, states: Array) -> Array:
        config = self.config
        hidden = ACTIVATIONS[config.activation](dense(config, config.width, "detector")(states))
        return dense(config, 1, "replaced")(hidden)[..., 0].astype(jnp.float32)


def generator_of(config: Backbone) -> EncoderConfig:
    """Returns a Transformer of a third of the width, which shares the encoder's word table."""
    assert isinstance(config, EncoderConfig)
    heads = min(-(-max(config.width // 3, _NARROWEST) // config.head_size), config.heads)
    return dataclasses.replace(
        config,
        width=heads * config.head_size,
        heads=heads,
        pruned_heads=0,
        mlp_width=config.mlp_width * heads // config.heads,
        embedding_width=config.table_width,
        adapters=(),
        invertible=False,
        languages=(),
    )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Electra(MaskedLanguageModel):
    name = "electra"
    architectures = (MODERNBERT, "electra")
    exports_as = PRETRAINING
    metric = Metric("")  # the detector's task gets harder as the generator learns

    def init_head(self, config: Backbone, key: Array) -> Params:
        generator, keys = generator_of(config), jax.random.split(key, 3)
        layers = jax.jit(generator.module().init)(keys[0], generator.blank_batch())["params"]
        del layers["embeddings"]["words"]
        detector = jax.jit(Detector(config).init)(keys[1], jnp.zeros((1, config.width)))["params"]
        return super().init_head(generator, keys[2]) | detector | {_GENERATOR: layers}

    def start_from(self, model: Model, head: Params) -> Params:
        kept = {name: huggingface.pretrained_dense(model, PRETRAINING, name) for name in ("detector", "replaced")}
        return head | {name: own for name, own in kept.items() if own}

    def head_flops(self, config: Backbone, row_length: int) -> float:
        generator = generator_of(config).training_flops(row_length) + super().head_flops(config, row_length) * 4 / 3
        return generator + 6 * config.width**2

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo | None = None) -> Arrays:
        """Every picked piece is masked. `draws` decide which piece the generator puts in its place."""
        masked = super().finish_row(row, rng)
        masked["ids"][masked["picked"][masked["gold_ids"] != IGNORE]] = self.tokenizer.mask_id
        is_text = (row["segments"] > 0) & (row["word_starts"] >= 0)
        draws = rng.random(len(masked["picked"]), np.float32)
        return masked | {"draws": draws, "gold_replaced": np.where(is_text, 0, IGNORE).astype(np.int32)}

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        generated = _generated(config, params, batch)
        losses, _, _ = _detected(config, params, batch, generated)
        return {"gold_ids": generated.loss(), "gold_replaced": WEIGHT * losses.sum()}

    @classmethod
    def totals(cls, config: Backbone, params: Params, batch: Batch) -> Totals:
        generated = _generated(config, params, batch)
        losses, is_found, is_replaced = _detected(config, params, batch, generated)
        found = {"found": is_found.sum(), "replaced": is_replaced.sum(), "both": (is_found & is_replaced).sum()}
        return (
            generated.totals() | found | {"detection": losses.sum(), "pieces": (batch["gold_replaced"] != IGNORE).sum()}
        )

    def scores(self, totals: Any, text: Corpus) -> Scores:
        """`loss`, `perplexity` and `accuracy` are the generator's."""
        return super().scores(totals, text) | {
            "detection_loss": totals["detection"] / totals["pieces"],
            "detection_f1": 200 * totals["both"] / max(totals["found"] + totals["replaced"], 1),
        }


def detection_losses(config: Backbone, params: Params, batch: Batch, is_replaced: Array) -> tuple[Array, Array]:
    """Returns the loss of each piece, and whether it is taken to be replaced."""
    logits = cast(
        Array, Detector(config).apply({"params": params["head"]}, config.states(params["encoder"], batch)[-1])
    )
    is_text = batch["gold_replaced"] != IGNORE
    return is_text * optax.sigmoid_binary_cross_entropy(logits, is_replaced), is_text & (logits > 0)


def _generated(config: Backbone, params: Params, batch: Batch) -> Prediction:
    generator = with_word_table(params["head"][_GENERATOR], word_table(params["encoder"]))
    seeds = {"seeds": batch["seeds"] + 1} if "seeds" in batch else {}  # its modules have the encoder's paths
    return mlm.prediction(generator_of(config), params | {"encoder": generator}, {**batch, **seeds})


def _detected(config: Backbone, params: Params, batch: Batch, generated: Prediction) -> tuple[Array, Array, Array]:
    """As `detection_losses`, after filling the masks. Also returns whether each piece has been replaced."""

    def drawn(logits: Array, draws: Array) -> Array:
        return jnp.sum(jax.nn.softmax(logits).cumsum(axis=-1)[..., :-1] < draws[..., None], axis=-1)

    weights, states = jax.lax.stop_gradient((generated.weights, generated.states))
    filling, gold = generated._replace(weights=weights, states=states).each(drawn, batch["draws"]), batch["gold_ids"]
    is_at = (batch["picked"][:, None, :] == jnp.arange(batch["ids"].shape[1])[:, None]) & (gold != IGNORE)[:, None, :]
    ids = jnp.where(is_at.any(axis=2), jnp.sum(is_at * filling[:, None, :], axis=2), batch["ids"])
    is_replaced = jnp.any(is_at & (filling != gold)[:, None, :], axis=2)
    return *detection_losses(config, params, {**batch, "ids": ids}, is_replaced), is_replaced


OBJECTIVES = [Electra]
