"""Language models with no attention, which transformers lacks: ELMo, and three that read subwords leftwards."""

import dataclasses
import functools
from typing import TYPE_CHECKING

from etils import epy

from glossax.models.backbone import MEAN, Backbone
from glossax.models.families.family import Family
from glossax.text.inputs.spellings import BYTES, Spellings
from glossax.text.subwords import vocabulary

if TYPE_CHECKING:
    import flax.linen as nn

with epy.lazy_imports():
    from glossax.models.networks import leftwards, recurrent

_LONGEST_ROW = 8192


@dataclasses.dataclass(frozen=True, kw_only=True)
class Elmo(Backbone):
    """The first half of a state has read up to its word, and the second half back to it."""

    position_count: int = _LONGEST_ROW
    pooling: str = MEAN

    has_word_table = False
    piece_shape = Spellings.piece_shape

    @property
    def noun(self) -> str:
        return "a recurrent model of words"

    def module(self) -> "nn.Module":
        return recurrent.Network(self)

    def training_flops(self, row_length: int) -> float:
        filters = BYTES * recurrent.LETTER_WIDTH * sum(recurrent.FILTER_SIZES) * self.width // 4
        return 6 * (filters + (2.5 + 4 * self.layers) * self.width**2)

    def activation_bytes(self, row_length: int) -> float:
        return super().activation_bytes(row_length) + 8 * BYTES * self.width


@dataclasses.dataclass(frozen=True, kw_only=True)
class Leftwards(Backbone):
    kind: str
    position_count: int = _LONGEST_ROW
    pooling: str = MEAN  # the last state knows little or nothing of how a text began
    causal: bool = True

    @property
    def noun(self) -> str:
        return "a language model with no attention"

    def module(self) -> "nn.Module":
        return leftwards.Network(self)

    def training_flops(self, row_length: int) -> float:
        return 6 * self.width**2 * (self.layers + 3 if self.kind == "feedforward" else 8 * self.layers)


_KEYS = {field: field for field in ("vocab_size", "width", "layers", "dropout", "norm_epsilon", "init_scale")}

FAMILIES = {
    "elmo": Family(
        class_name="",
        backbone=Elmo,
        config_keys=_KEYS,
        reads=Spellings.noun,
        new_keys=lambda size: {"width": 2 * size.width},
    ),
    **{
        kind: Family(
            class_name="", backbone=functools.partial(Leftwards, kind=kind), config_keys=_KEYS, reads=vocabulary.DECODER
        )
        for kind in ("lstm", "feedforward", "convolutional")
    },
}
