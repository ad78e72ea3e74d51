"""BLOOM (BigScience 2022): a decoder that knows positions only by ALiBi."""

from typing import Any

import numpy as np

from glossax.models.config import Block, EncoderConfig
from glossax.models.families import family, gpt2
from glossax.models.families.family import Family, Keys, in_layers
from glossax.models.layers.positions import Alibi
from glossax.text.subwords import vocabulary


def _read(keys: Keys) -> dict[str, Any]:
    width = keys.get("n_embed") or keys["hidden_size"]
    return {
        **gpt2.DECODER,
        "block": Block(norm_first=True, fused=True),
        "width": width,
        "heads": keys.get("num_attention_heads") or keys["n_head"],
        "mlp_width": 4 * width,
        "position_count": 8192,
        "has_position_table": False,
        "relative": Alibi(),
        "activation": "gelu_new",
        "embedding_dropout": 0.0,
    }


def _rearranged(config: EncoderConfig, path: tuple[str, ...], value: np.ndarray, to_ours: bool) -> np.ndarray:
    """It keeps each head's query, key and value together, where we keep all queries together."""
    if "query_key_value" not in path:
        return value
    groups = (config.heads, 3) if to_ours else (3, config.heads)
    return value.reshape(*groups, -1).swapaxes(0, 1).reshape(value.shape)


FAMILIES = {
    "bloom": Family(
        class_name="Bloom",
        prefix="transformer",
        config_keys={
            "vocab_size": "vocab_size",
            "width": "hidden_size",
            "layers": "n_layer",
            "heads": "n_head",
            "norm_epsilon": "layer_norm_epsilon",
            "dropout": "hidden_dropout",
            "attention_dropout": "attention_dropout",
            "init_scale": "initializer_range",
            "ties_output": "tie_word_embeddings",
        },
        defaults={"layer_norm_epsilon": 1e-5, "hidden_dropout": 0.0, "attention_dropout": 0.0},
        supported={"apply_residual_connection_post_layernorm": (False,)},
        read=_read,
        modules={
            "embeddings/words": "word_embeddings",
            "embeddings/norm": "word_embeddings_layernorm",
            "final_norm": "ln_f",
            **in_layers(
                "h.{}",
                {
                    "attention/query_key_value": "self_attention.query_key_value",
                    "attention/output": "self_attention.dense",
                    "attention_norm": "input_layernorm",
                    "mlp_in": "mlp.dense_h_to_4h",
                    "mlp_out": "mlp.dense_4h_to_h",
                    "mlp_norm": "post_attention_layernorm",
                },
            ),
        },
        heads=gpt2.HEADS,
        own_head=gpt2.OWN_HEAD,
        rearranged=_rearranged,
        reads=vocabulary.DECODER,
        initialise=family.with_small_outputs,
    )
}
