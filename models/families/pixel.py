"""PIXEL (Rust et al. 2023), which reads drawn text. In transformers it is a ViT-MAE of grey images one patch high."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
from etils import epy

from glossax.models.arrays import Array, Params
from glossax.models.config import Block, EncoderConfig
from glossax.models.families import bert, family
from glossax.models.families.family import PRETRAINING, Family, Keys, Size, in_layers
from glossax.text.inputs.pixels import SIDE, Pixels

if TYPE_CHECKING:
    import flax.linen as nn

with epy.lazy_imports():
    import jax

    from glossax.models.networks import pixels as network

_GRID = 23  # transformers needs a square number of patches


@dataclasses.dataclass(frozen=True, kw_only=True)
class Pixel(EncoderConfig):
    vocab_size: int = Pixels.size
    redrawing_size: tuple[int, int, int, int]  # the layers, width, heads and MLP width of pretraining's decoder

    has_word_table = False
    piece_shape = Pixels.piece_shape

    @property
    def noun(self) -> str:
        return "an encoder of pixels"

    def module(self) -> "nn.Module":
        return network.Network(self)

    def redrawing(self) -> "network.Redrawing":
        layers, width, heads, mlp_width = self.redrawing_size
        small = dataclasses.replace(self, layers=layers, width=width, heads=heads, mlp_width=mlp_width, adapters=())
        return network.Redrawing(small)

    def init_output(self, key: Array) -> Params:
        batch = self.blank_batch()
        states = np.zeros((1, 1, self.width), np.float32)
        return jax.jit(self.redrawing().init)(key, states, batch["segments"] > 0, batch)["params"]


def _read(keys: Keys) -> dict[str, Any]:
    if np.shape(keys["image_size"]) != (2,) or keys["image_size"][0] != SIDE:
        raise ValueError("it reads pictures, and not lines of text")
    sizes = ("num_hidden_layers", "hidden_size", "num_attention_heads", "intermediate_size")
    return {
        "block": Block(norm_first=True),
        "position_count": 1 + keys["image_size"][1] // SIDE,
        "redrawing_size": tuple(keys[f"decoder_{name}"] for name in sizes),
    }


def _new_keys(size: Size) -> Keys:
    return {
        "image_size": [SIDE, SIDE * _GRID**2],
        "num_channels": 1,
        "norm_pix_loss": True,
        "mask_ratio": 0.25,
        "decoder_num_hidden_layers": max(size.layers // 3, 1),
        "decoder_hidden_size": min(size.width, 512),
        "decoder_num_attention_heads": min(size.heads, 8),
        "decoder_intermediate_size": 4 * min(size.width, 512),
    }


def _rearranged(config: Pixel, path: tuple[str, ...], value: np.ndarray, to_ours: bool) -> np.ndarray:
    if path != ("encoder", "embeddings", "projection", "kernel"):
        return value
    return value.reshape(len(value), -1) if to_ours else value.reshape(-1, 1, SIDE, SIDE)


_LAYER = {
    **bert.LAYER,
    **{f"attention/{name}": f"attention.attention.{name}" for name in ("query", "key", "value")},
    "attention_norm": "layernorm_before",
    "mlp_norm": "layernorm_after",
}
_LEFT_OUT = ("vocab_size", "position_count", "type_count")

FAMILIES = {
    "vit_mae": Family(
        class_name="ViTMAE",
        prefix="vit",
        backbone=Pixel,
        config_keys={field: key for field, key in bert.BERT.config_keys.items() if field not in _LEFT_OUT},
        defaults={
            "hidden_dropout_prob": 0.0,
            "attention_probs_dropout_prob": 0.0,
            "num_channels": 3,
            "image_size": 224,
        },
        supported={"patch_size": (SIDE,), "num_channels": (1,), "qkv_bias": (True,)},
        read=_read,
        modules={
            "embeddings/projection": "embeddings.patch_embeddings.projection",
            "embeddings/vector": "embeddings.cls_token",
            "embeddings/positions": "embeddings.position_embeddings",
            **in_layers("encoder.layer.{}", _LAYER),
            "final_norm": "layernorm",
        },
        heads={
            PRETRAINING: {
                "embeddings/projection": "decoder.decoder_embed",
                "embeddings/vector": "decoder.mask_token",
                "embeddings/positions": "decoder.decoder_pos_embed",
                **in_layers("decoder.decoder_layers.{}", _LAYER),
                "final_norm": "decoder.decoder_norm",
                "pixels": "decoder.decoder_pred",
            }
        },
        own_head=(PRETRAINING, "pixel"),
        rearranged=_rearranged,
        reads=Pixels.noun,
        new_keys=_new_keys,
        initialise=family.with_small_outputs,
    )
}
