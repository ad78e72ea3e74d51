"""ModernBERT (Warner et al. 2024): norms first, rotary positions, gated MLPs, no biases, and mostly local attention."""

from typing import Any, cast

from glossax.models.backbone import FIRST, MEAN
from glossax.models.config import ATTENTION_OUTPUT, MLP_HIDDEN, Block, EncoderConfig
from glossax.models.families import family
from glossax.models.families.family import (
    FOR_ANSWERS,
    FOR_TEXTS,
    FOR_WORDS,
    MASKED,
    SIZE_KEYS,
    Family,
    Keys,
    Size,
    in_layers,
)
from glossax.models.layers.positions import Rotary

_BLOCK = Block(
    norm_first=True,
    has_bias=False,
    gated_mlp=True,
    fused=True,
    norms_first_input=False,
    dropout_at=(MLP_HIDDEN,),
    attention_dropout_at=(ATTENTION_OUTPUT,),
)
_LAYER_TYPES = ("full_attention", "sliding_attention")
_TRANSFORM = {"transform": "head.dense", "norm": "head.norm"}


def _read(keys: Keys) -> dict[str, Any]:
    """Reads a config that either transformers 4 or 5 wrote."""
    full, sliding = ((keys.get("rope_parameters") or {}).get(kind) or {} for kind in _LAYER_TYPES)
    if keys.get("rope_scaling") or any(rope.get("rope_type", "default") != "default" for rope in (full, sliding)):
        raise ValueError("scaled rotary positions are not supported")

    every = keys.get("global_attn_every_n_layers", 3)
    kinds = keys.get("layer_types") or [_LAYER_TYPES[bool(i % every)] for i in range(keys["num_hidden_layers"])]
    return {
        "block": _BLOCK,
        "has_position_table": False,
        "relative": Rotary(
            base=float(full.get("rope_theta") or keys.get("global_rope_theta", 160_000)),
            local_base=float(sliding.get("rope_theta") or keys.get("local_rope_theta", 10_000)),
        ),
        "is_local": tuple(kind == "sliding_attention" for kind in kinds),
        "reach": keys.get("local_attention", 128) // 2,
        "embedding_dropout": keys.get("embedding_dropout", 0.0),
        "pooling": MEAN if keys.get("classifier_pooling") == "mean" else FIRST,
        "heads_transform": True,
    }


def _write(config: EncoderConfig) -> Keys:
    """Returns the keys for both transformers 5 and 4.

    Version 4 ignores `layer_types` and `rope_parameters`, and can only make every nth layer global. If no n gives this
    model's layers, as after some have been dropped, that key is null. Version 4 then fails to load the model, instead
    of silently building a different one.
    """
    layers, rotary = config.layers, cast(Rotary, config.relative)
    periods = [n for n in (3, *range(1, layers + 1)) if config.is_local == tuple(i % n > 0 for i in range(layers))]
    return {
        "layer_types": [_LAYER_TYPES[is_local] for is_local in config.is_local],
        "global_attn_every_n_layers": periods[0] if periods else None,
        "global_rope_theta": rotary.base,
        "local_rope_theta": rotary.local_base,
    }


def _new_keys(size: Size) -> Keys:
    return {
        "intermediate_size": family.gated_width(size.width),
        "max_position_embeddings": 8192,
        "cls_token_id": size.inputs.cls_id,
        "sep_token_id": size.inputs.sep_id,
        "classifier_pooling": "mean",
    }


FAMILIES = {
    "modernbert": Family(
        class_name="ModernBert",
        prefix="model",
        config_keys={
            **SIZE_KEYS,
            "position_count": "max_position_embeddings",
            "activation": "hidden_activation",
            "mlm_activation": "classifier_activation",
            "norm_epsilon": "norm_eps",
            "dropout": "mlp_dropout",
            "attention_dropout": "attention_dropout",
            "init_scale": "initializer_range",
        },
        defaults={
            "max_position_embeddings": 8192,
            "classifier_activation": "gelu",
            "norm_eps": 1e-5,
            "mlp_dropout": 0.0,
            "attention_dropout": 0.0,
        },
        supported={
            **dict.fromkeys(("is_decoder", "norm_bias", "attention_bias", "mlp_bias", "classifier_bias"), (False,)),
            "decoder_bias": (True,),
        },
        read=_read,
        write=_write,
        modules={
            "embeddings/words": "embeddings.tok_embeddings",
            "embeddings/norm": "embeddings.norm",
            "final_norm": "final_norm",
            **in_layers(
                "layers.{}",
                {
                    "attention/query_key_value": "attn.Wqkv",
                    "attention/output": "attn.Wo",
                    "attention_norm": "attn_norm",
                    "mlp_in": "mlp.Wi",
                    "mlp_out": "mlp.Wo",
                    "mlp_norm": "mlp_norm",
                },
            ),
        },
        heads={
            MASKED: _TRANSFORM | {"bias": "decoder.bias"},
            FOR_WORDS: _TRANSFORM | {"tagger": "classifier"},
            FOR_TEXTS: _TRANSFORM | {"classifier": "classifier"},
            FOR_ANSWERS: _TRANSFORM | {"ends": "classifier"},
        },
        new_keys=_new_keys,
        initialise=family.with_small_outputs,
    )
}
