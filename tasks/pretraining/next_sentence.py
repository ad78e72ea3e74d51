"""BERT's own objective (Devlin et al. 2019): masked language modelling, and whether one text follows another."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import regex
from jax import Array

from glossax.models import huggingface
from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.families.family import PRETRAINING
from glossax.models.layers.dense import dense
from glossax.models.model import MLM, MODERNBERT, Model
from glossax.models.portable import POOLER
from glossax.tasks.pretraining import mlm
from glossax.tasks.pretraining.masking import USUAL_RATE
from glossax.tasks.pretraining.mlm import MaskedLanguageModel
from glossax.tasks.pretraining.objective import Totals
from glossax.tasks.task import Scores, StepInfo, summed_cross_entropy
from glossax.text import packing
from glossax.text.corpus.tokenized import Corpus, Shuffled
from glossax.text.packing import IGNORE, Arrays
from glossax.text.subwords.tokenizer import subwords

_FOLLOWS = "follows"  # the layer that says so; its class 0 is yes
_OTHER = "other_"  # before the names of the arrays of another row
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}\p{P}*\s*$")


class Follows(nn.Module):
    config: Backbone

    @nn.compact
    def __call__(self, states: Array) -> Array:
        pooled = jnp.tanh(dense(self.config, self.config.width, POOLER)(states))
        return dense(self.config, 2, _FOLLOWS)(pooled).astype(jnp.float32)


class WithOthers(Shuffled):
    """Each row comes with the one before it in the shuffled order, which is from elsewhere in the corpus."""

    def take(self, epoch: int, indices: Sequence[int]) -> Iterable[Arrays]:
        others = super().take(epoch, [index - 1 if index else self.row_count - 1 for index in indices])
        return list(map(_with_other, super().take(epoch, indices), others))


@dataclasses.dataclass(frozen=True, kw_only=True)
class NextSentence(MaskedLanguageModel):
    name = "next_sentence"
    architectures = (MODERNBERT, "bert")
    exports_as = PRETRAINING

    def rows(self, corpus: Corpus, seed: int) -> Shuffled:
        return WithOthers(corpus, seed)

    def init_head(self, config: Backbone, key: Array) -> Params:
        own = jax.jit(Follows(config).init)(jax.random.fold_in(key, 1), jnp.zeros((1, config.width)))["params"]
        return super().init_head(config, key) | own

    def start_from(self, model: Model, head: Params) -> Params:
        kept = {name: huggingface.pretrained_dense(model, PRETRAINING, name) for name in (POOLER, _FOLLOWS)}
        return (
            head
            | (model.params["head"] if model.task == MLM else {})
            | {name: own for name, own in kept.items() if own}
        )

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo | None = None) -> Arrays:
        """Cuts each segment in two. Half the time, the second part is replaced by one from the other row."""
        others = _texts({name: row.get(_OTHER + name, row[name]) for name in ("ids", "word_starts", "segments")})
        pairs = [self._pair(text, others[rng.integers(len(others))], rng) for text in _texts(row)]
        paired = packing.fill_row(pairs, len(row["ids"]))
        openings = np.flatnonzero(paired["gold_follows"] != IGNORE).astype(np.int32)
        own = packing.pad(
            {"openings": openings, "gold_follows": paired["gold_follows"][openings]}, len(row["ids"]) // 4
        )
        return super().finish_row(paired, rng) | own

    def scored_rows(self, text: Corpus) -> Iterator[Arrays]:
        usual, rng = self.but(rate=USUAL_RATE, whole_word=True, spans=False, static_seed=None), np.random.default_rng(0)
        shuffled = WithOthers(text, 0)
        return (usual.finish_row(row, rng) for index in range(text.row_count) for row in shuffled.take(0, [index]))

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        states = config.states(params["encoder"], batch)[-1]
        follows = summed_cross_entropy(_logits(config, params, batch, states), batch["gold_follows"])
        return {"gold_ids": mlm.prediction(config, params, batch, states).loss(), "gold_follows": follows}

    @classmethod
    def totals(cls, config: Backbone, params: Params, batch: Batch) -> Totals:
        states, gold = config.states(params["encoder"], batch)[-1], batch["gold_follows"]
        pairs = {
            "right": (_logits(config, params, batch, states).argmax(-1) == gold).sum(),
            "pairs": (gold != IGNORE).sum(),
        }
        return mlm.prediction(config, params, batch, states).totals() | pairs

    def scores(self, totals: Any, text: Corpus) -> Scores:
        return super().scores(totals, text) | {
            "next_sentence_accuracy": 100 * totals["right"] / max(totals["pairs"], 1)
        }

    def _pair(self, text: Arrays, other: Arrays, rng: np.random.Generator) -> Arrays:
        tokenizer, is_random = self.tokenizer, int(rng.random() < 0.5)
        (first, true), (_, false) = self._cut(text, rng), self._cut(other, rng)
        # Both kinds of second part get the same length, so that where it ends gives nothing away.
        length = min(map(packing.length_of, (true, false))) - tokenizer.pair_gap
        if length < 1 or not packing.length_of(first):
            segment = {
                "ids": tokenizer.bounded(text["ids"]),
                "word_starts": packing.bounded(text["word_starts"], -1, -1),
            }
            return segment | {
                "types": np.zeros_like(segment["ids"]),
                "gold_follows": np.full_like(segment["ids"], IGNORE),
            }
        second = {name: values[:length] for name, values in (false if is_random else true).items()}
        starts = np.concatenate([first["word_starts"], [-1] * tokenizer.pair_gap, second["word_starts"]])
        segment = tokenizer.pair(first["ids"], second["ids"]) | {"word_starts": packing.bounded(starts, -1, -1)}
        return segment | packing.pad({"gold_follows": np.array([is_random], np.int32)}, len(segment["ids"]))

    def _cut(self, text: Arrays, rng: np.random.Generator) -> tuple[Arrays, Arrays]:
        """Cuts at the start of a sentence, or if there is none of a word."""
        words = 1 + np.flatnonzero(text["word_starts"][1:])
        sentences = words[np.isin(text["ids"][words - 1], self._sentence_ends)]
        place = rng.choice(sentences if len(sentences) else words) if len(words) else 0
        return {name: own[:place] for name, own in text.items()}, {name: own[place:] for name, own in text.items()}

    @functools.cached_property
    def _sentence_ends(self) -> np.ndarray:
        surfaces = subwords(self.tokenizer, self.name).surfaces()
        return np.array([id_ for id_, text in surfaces.items() if _SENTENCE_END.search(text)])


def _with_other(row: Arrays, other: Arrays) -> Arrays:
    return row | {_OTHER + name: values for name, values in other.items()}


def _texts(row: Arrays) -> list[Arrays]:
    """Returns each segment without its boundary pieces."""
    inside = (np.flatnonzero(row["segments"] == number)[1:-1] for number in range(1, row["segments"].max() + 1))
    return [{name: row[name][places] for name in ("ids", "word_starts")} for places in inside]


def _logits(config: Backbone, params: Params, batch: Batch, states: Array) -> Array:
    openings = jnp.take_along_axis(states, batch["openings"][..., None], axis=1)
    return cast(Array, Follows(config).apply({"params": params["head"]}, openings))


OBJECTIVES = [NextSentence]
