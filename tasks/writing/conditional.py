"""What the tasks here share: a prompt and its answer as one segment, for a decoder or an encoder-decoder."""

import dataclasses
from collections.abc import Sequence
from typing import ClassVar, Self

import numpy as np
from etils import epy

from glossax.messages import UserError
from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.config import EncoderConfig
from glossax.models.families.family import CAUSAL, CONDITIONAL
from glossax.models.model import Model
from glossax.tasks.task import Task, TrainingScope
from glossax.text import packing
from glossax.text.formats.texts.labelled import Labelled
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import IGNORE, Arrays
from glossax.text.subwords.tokenizer import subwords

with epy.lazy_imports():
    from glossax.tasks.pretraining import causal

WRITER = "a decoder or an encoder-decoder"

_HAS_SOURCE = "has_source"  # the table that says which of the two a head is on


def writes(config: Backbone) -> bool:
    return isinstance(config, EncoderConfig) and bool(config.causal or config.decoder_layers)


def has_source(config: Backbone) -> bool:
    return not config.causal


def own_head(model: Model) -> Params | None:
    """Returns the weights with which the model scores pieces, or None if it has lost them."""
    name = next((name for name, head in model.heads.items() if head.exports_as in (CAUSAL, CONDITIONAL)), None)
    return None if name is None else model.only(name).params["head"]


def prompts_of(texts: Sequence[str], tokenizer: Inputs, reads_source: bool) -> list[np.ndarray]:
    """Returns the ids that transformers would give the model."""
    encoded = (pieces.ids for pieces in tokenizer.encode_text(texts))
    if reads_source:
        return [tokenizer.bounded(ids)[1:] for ids in encoded]
    return list(map(subwords(tokenizer, "a decoder").as_prompt, encoded))


def check_length(count: int, limit: int, place: str, remedy: str = "") -> None:
    if count > limit:
        raise UserError(f"{place} needs {count:,} positions, and {limit:,} are allowed; {remedy or 'split it'}")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Conditional(Task[Labelled]):
    allows_transliteration: ClassVar[bool] = False
    architecture: ClassVar[str] = "t5"

    @property
    def reads_source(self) -> bool:
        return self.tables.get(_HAS_SOURCE, True)

    @property
    def exports_as(self) -> str:
        return CONDITIONAL if self.reads_source else CAUSAL

    @property
    def trains(self) -> TrainingScope:
        return TrainingScope.ALL

    def refusal(self, config: Backbone) -> str | None:
        return None if writes(config) else WRITER

    def on(self, config: Backbone) -> Self:
        return self.but(tables=self.tables | {_HAS_SOURCE: has_source(config)})

    def segment(self, prompt: np.ndarray, answer: np.ndarray, tokenizer: Inputs, row_length: int, place: str) -> Arrays:
        """An encoder-decoder's two sides lie over one another, so that the segment is as long as the longer."""
        if not self.reads_source:
            ids = np.concatenate([prompt, answer[:-1]])
            segment = {"ids": ids, "gold_ids": np.concatenate([np.full(len(prompt) - 1, IGNORE, np.int32), answer])}
        else:
            length = max(len(prompt), len(answer))
            segment = packing.pad({"ids": prompt, "is_source": np.ones_like(prompt)}, length)
            started = np.concatenate([[tokenizer.pad_id], answer[:-1]], dtype=np.int32)
            segment |= packing.pad({"target_ids": started, "gold_ids": answer}, length)
        check_length(packing.length_of(segment), row_length, place, "raise data.max_length, or split it")
        return segment

    def init_head(self, config: Backbone, key: Array) -> Params:
        return config.init_output(key)

    def start_from(self, model: Model, head: Params) -> Params:
        return head | {name: own for name, own in (own_head(model) or {}).items() if name in head}

    def head_flops(self, config: Backbone, row_length: int) -> float:
        assert isinstance(config, EncoderConfig)
        return 6 * config.width * config.vocab_size + config.decoder.training_flops(row_length)

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        if has_source(config):
            targets = batch["segments"] * (batch["gold_ids"] != IGNORE)
            batch = {**batch, "segments": batch["segments"] * batch["is_source"], "target_segments": targets}
        return {"gold_ids": causal.next_pieces(config, params, batch).loss()}
