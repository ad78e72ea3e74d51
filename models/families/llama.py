"""Llama (Touvron et al. 2023): a decoder with RMS norms, rotary positions, gated MLPs and grouped keys."""

from typing import Any

from glossax.models.config import Block
from glossax.models.families import family, gpt2
from glossax.models.families.family import SIZE_KEYS, Family, Keys, in_layers
from glossax.models.layers.positions import Rotary
from glossax.text.subwords import vocabulary

_BLOCK = Block(norm_first=True, rms_norm=True, has_bias=False, gated_mlp=True, norms_embeddings=False)
_SLOWING = ("factor", "low_freq_factor", "high_freq_factor", "original_max_position_embeddings")


def _read(keys: Keys) -> dict[str, Any]:
    rope = keys.get("rope_parameters") or keys.get("rope_scaling") or {}
    if (kind := rope.get("rope_type", rope.get("type", "default"))) not in ("default", "llama3"):
        raise ValueError(f"rotary positions of the type {kind!r} are not supported")
    slowing: Any = tuple(rope[key] for key in _SLOWING) if kind == "llama3" else None
    return {
        **gpt2.DECODER,
        "block": _BLOCK,
        "has_position_table": False,
        "relative": Rotary(float(rope.get("rope_theta") or keys.get("rope_theta", 10_000)), slowing=slowing),
        "dropout": 0.0,
    }


FAMILIES = {
    "llama": Family(
        class_name="Llama",
        prefix="model",
        config_keys={
            **SIZE_KEYS,
            "key_heads": "num_key_value_heads",
            "fixed_head_size": "head_dim",
            "position_count": "max_position_embeddings",
            "activation": "hidden_act",
            "norm_epsilon": "rms_norm_eps",
            "attention_dropout": "attention_dropout",
            "init_scale": "initializer_range",
            "ties_output": "tie_word_embeddings",
        },
        defaults={
            "max_position_embeddings": 2048,
            "hidden_act": "silu",
            "rms_norm_eps": 1e-6,
            "attention_dropout": 0.0,
            "tie_word_embeddings": False,
        },
        supported=dict.fromkeys(("attention_bias", "mlp_bias"), (False,)),
        read=_read,
        modules={
            "embeddings/words": "embed_tokens",
            "final_norm": "norm",
            **in_layers(
                "layers.{}",
                {
                    **{
                        f"attention/{name}": f"self_attn.{name[0]}_proj" for name in ("query", "key", "value", "output")
                    },
                    "attention_norm": "input_layernorm",
                    "mlp_in": "mlp.gate_proj",  # the input of the activation
                    "mlp_gate": "mlp.up_proj",
                    "mlp_out": "mlp.down_proj",
                    "mlp_norm": "post_attention_layernorm",
                },
            ),
        },
        heads=gpt2.HEADS,
        own_head=gpt2.OWN_HEAD,
        reads=vocabulary.DECODER,
        new_keys=lambda size: {
            "intermediate_size": family.gated_width(size.width),
            "max_position_embeddings": 8192,
            "tie_word_embeddings": True,
        },
        initialise=family.with_small_outputs,
    )
}
