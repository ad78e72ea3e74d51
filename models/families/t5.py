"""T5 (Raffel et al. 2020), with Flan-T5, mT5 and ByT5: an encoder-decoder with RMS norms and buckets of distance."""

import dataclasses
from typing import Any

from glossax.models.backbone import MEAN, OUTPUT
from glossax.models.config import ATTENTION_OUTPUT, LAST_STATE, MLP_HIDDEN, MLP_OUTPUT, Block
from glossax.models.families import family
from glossax.models.families.family import CONDITIONAL, Family, Keys, Size, in_layers
from glossax.models.layers.positions import Buckets
from glossax.text.subwords import vocabulary


def _read(keys: Keys) -> dict[str, Any]:
    gated, _, activation = keys["feed_forward_proj"].rpartition("-")
    # The first T5 ties its output and scales it. transformers 5 writes that every T5 is tied, and adds its own key.
    is_first = keys["model_type"] == "t5" and keys.get("scale_decoder_outputs", keys.get("tie_word_embeddings", True))
    return {
        "block": Block(
            norm_first=True,
            rms_norm=True,
            has_bias=False,
            gated_mlp=bool(gated),
            norms_embeddings=False,
            scales_attention=False,
            dropout_at=(ATTENTION_OUTPUT, MLP_HIDDEN, MLP_OUTPUT, LAST_STATE),
        ),
        "activation": "gelu_new" if gated and activation == "gelu" else activation,
        "position_count": 8192,
        "has_position_table": False,
        "relative": Buckets(keys["relative_attention_num_buckets"], keys["relative_attention_max_distance"]),
        "decoder_layers": keys.get("num_decoder_layers") or keys["num_layers"],
        "ties_output": is_first,
        "scales_output": is_first,
        "attention_dropout": keys["dropout_rate"],
        "init_scale": 0.55 * keys["d_model"] ** -0.5,
        "pooling": MEAN,
    }


def _stack(name: str, sublayers: list[tuple[str, str]]) -> dict[str, str]:
    modules: dict[str, str] = {}
    for index, (ours, theirs) in enumerate(sublayers):
        modules |= {f"{ours}/{own}": f"{index}.{theirs}.{own[0]}" for own in ("query", "key", "value", "output")}
        modules[f"{ours}_norm"] = f"{index}.layer_norm"
    mlp = {"mlp_in": "wi", "mlp_gate": "wi_1", "mlp_out": "wo"}
    modules |= {ours: f"{len(sublayers)}.DenseReluDense.{theirs}" for ours, theirs in mlp.items()}
    return in_layers(f"{name}.block.{{}}.layer", modules | {"mlp_norm": f"{len(sublayers)}.layer_norm"}) | {
        "relative": f"{name}.block.0.layer.0.SelfAttention.relative_attention_bias",
        "final_norm": f"{name}.final_layer_norm",
    }


def _new_keys(size: Size) -> Keys:
    return {
        "d_kv": size.width // size.heads,
        "d_ff": family.gated_width(size.width),
        "feed_forward_proj": "gated-gelu",
        "tie_word_embeddings": False,
        "dropout_rate": 0.0,
        "decoder_start_token_id": size.inputs.pad_id,
    }


_SELF = ("attention", "SelfAttention")
_DECODER = _stack("decoder", [_SELF, ("source_attention", "EncDecAttention")])

_T5 = Family(
    class_name="T5",
    config_keys={
        "vocab_size": "vocab_size",
        "width": "d_model",
        "layers": "num_layers",
        "heads": "num_heads",
        "fixed_head_size": "d_kv",
        "mlp_width": "d_ff",
        "norm_epsilon": "layer_norm_epsilon",
        "dropout": "dropout_rate",
    },
    defaults={
        "feed_forward_proj": "relu",
        "relative_attention_num_buckets": 32,
        "relative_attention_max_distance": 128,
        "layer_norm_epsilon": 1e-6,
        "dropout_rate": 0.1,
    },
    read=_read,
    write=lambda config: {"tie_word_embeddings": config.ties_output, "num_decoder_layers": config.decoder_layers},
    modules={"embeddings/words": "shared", **_stack("encoder", [_SELF])},
    heads={CONDITIONAL: {OUTPUT: "lm_head"} | {f"decoder/{ours}": theirs for ours, theirs in _DECODER.items()}},
    own_head=(CONDITIONAL, "spans"),
    classes={"": "T5EncoderModel"},
    renamed=lambda config, name: name.replace(".wi.", ".wi_0.") if config.block.gated_mlp else name,
    reads=vocabulary.ENCODER_DECODER,
    new_keys=_new_keys,
)

FAMILIES = {
    "t5": _T5,
    "mt5": dataclasses.replace(
        _T5,
        class_name="MT5",
        defaults={**_T5.defaults, "feed_forward_proj": "gated-gelu"},
        classes={"": "MT5EncoderModel"},
    ),
}
