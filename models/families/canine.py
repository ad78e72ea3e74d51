"""CANINE (Clark et al. 2022), which reads characters."""

import dataclasses
from typing import TYPE_CHECKING

from etils import epy

from glossax.models.config import EncoderConfig
from glossax.models.families import bert
from glossax.models.families.family import in_layers
from glossax.text.inputs import characters

if TYPE_CHECKING:
    import flax.linen as nn

with epy.lazy_imports():
    from glossax.models.networks import characters as network

_MOST_HASHES = 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class Canine(EncoderConfig):
    """`layers` counts the deep ones. Each hash has `position_count` buckets."""

    vocab_size: int = characters.Characters.size
    hashes: int = 8
    rate: int = 4  # characters in a group
    kernel_size: int = 4  # of the convolution back to characters
    block_length: int = 128  # of the first layer's attention

    has_word_table = False

    @property
    def noun(self) -> str:
        return "an encoder of characters"

    @property
    def may_fuse_attention(self) -> bool:
        return False

    def module(self) -> "nn.Module":
        return network.Network(self)

    def training_flops(self, row_length: int) -> float:
        shallow = 2 * super().training_flops(row_length) / self.layers
        convolutions = 6 * (1 + 2 * self.kernel_size) * self.width**2
        return shallow + convolutions + super().training_flops(row_length // self.rate) / self.rate

    def activation_bytes(self, row_length: int) -> float:
        return super().activation_bytes(row_length) * (3 / self.layers + 1 / self.rate)


_KEYS = {field: key for field, key in bert.BERT.config_keys.items() if field != "vocab_size"}

FAMILIES = {
    "canine": dataclasses.replace(
        bert.BERT,
        class_name="Canine",
        prefix="canine",
        backbone=Canine,
        config_keys={
            **_KEYS,
            "position_count": "num_hash_buckets",
            "hashes": "num_hash_functions",
            "rate": "downsampling_rate",
            "kernel_size": "upsampling_kernel_size",
            "block_length": "local_transformer_stride",
        },
        defaults={"type_vocab_size": 16, "num_hash_buckets": 16384},
        modules={
            **{
                f"hash_{index}": f"char_embeddings.HashBucketCodepointEmbedder_{index}" for index in range(_MOST_HASHES)
            },
            "embeddings/positions": "char_embeddings.char_position_embeddings",
            "embeddings/types": "char_embeddings.token_type_embeddings",
            "embeddings/norm": "char_embeddings.LayerNorm",
            **in_layers("initial_char_encoder.layer.0", bert.LAYER, "first"),
            "shorten": "chars_to_molecules.conv",
            "shorten_norm": "chars_to_molecules.LayerNorm",
            **in_layers("encoder.layer.{}", bert.LAYER),
            "lengthen": "projection.conv",
            "lengthen_norm": "projection.LayerNorm",
            **in_layers("final_char_encoder.layer.0", bert.LAYER, "last"),
        },
        heads=bert.BY_PIECE,
        reads=characters.Characters.noun,
        new_keys=lambda size: {"num_hash_buckets": 16384, "type_vocab_size": 2},
    )
}
