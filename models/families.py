"""Maps glossax's configuration fields and weight names to those of each family of transformers models."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from glossax.messages import UserError
from glossax.models.config import EncoderConfig, Modern
from glossax.models.layers.activations import ACTIVATIONS

_EMBEDDINGS = {
    "words": "word_embeddings",
    "positions": "position_embeddings",
    "types": "token_type_embeddings",
    "norm": "LayerNorm",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Family:
    class_name: str
    prefix: str  # what the names of the encoder's weights start with, in a model that has a head
    config_keys: Mapping[str, str]
    layers: str
    layer_modules: Mapping[str, str]
    mlm_modules: Mapping[str, str]
    text_modules: Mapping[str, str]  # the modules of the head that classifies whole texts
    # Values for the EncoderConfig fields that have no key in this family's config.json.
    fixed: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    positions_follow_padding: bool = False
    is_modern: bool = False
    embedding_modules: Mapping[str, str] = dataclasses.field(default_factory=_EMBEDDINGS.copy)

    def module_name(self, path: tuple[str, ...]) -> str:
        """Returns the transformers name of an encoder module such as `("layer_1", "attention", "query")`."""
        if path[0] == "embeddings":
            return f"{self.prefix}.embeddings.{self.embedding_modules[path[1]]}"
        if path[0] == "final_norm":
            return f"{self.prefix}.final_norm"
        index = int(path[0].removeprefix("layer_")) - 1
        return f"{self.prefix}.{self.layers}.{index}.{self.layer_modules['/'.join(path[1:])]}"


# The defaults of transformers for keys that a config leaves out.
_DEFAULTS = {"type_vocab_size": 2, "max_position_embeddings": 512}

_BERT = Family(
    class_name="Bert",
    prefix="bert",
    config_keys={
        "vocab_size": "vocab_size",
        "width": "hidden_size",
        "layers": "num_hidden_layers",
        "heads": "num_attention_heads",
        "mlp_width": "intermediate_size",
        "position_count": "max_position_embeddings",
        "type_count": "type_vocab_size",
        "activation": "hidden_act",
        "norm_epsilon": "layer_norm_eps",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
        "init_scale": "initializer_range",
    },
    layers="encoder.layer",
    layer_modules={
        "attention/query": "attention.self.query",
        "attention/key": "attention.self.key",
        "attention/value": "attention.self.value",
        "attention/output": "attention.output.dense",
        "attention_norm": "attention.output.LayerNorm",
        "mlp_in": "intermediate.dense",
        "mlp_out": "output.dense",
        "mlp_norm": "output.LayerNorm",
    },
    mlm_modules={
        "transform": "cls.predictions.transform.dense",
        "norm": "cls.predictions.transform.LayerNorm",
        "": "cls.predictions",
    },
    text_modules={"pooler": "bert.pooler.dense", "classifier": "classifier"},
)

_ROBERTA = dataclasses.replace(
    _BERT,
    class_name="Roberta",
    prefix="roberta",
    mlm_modules={"transform": "lm_head.dense", "norm": "lm_head.layer_norm", "": "lm_head"},
    text_modules={"pooler": "classifier.dense", "classifier": "classifier.out_proj"},
    fixed={"mlm_activation": "gelu"},
    positions_follow_padding=True,
)

_DISTILBERT = Family(
    class_name="DistilBert",
    prefix="distilbert",
    config_keys={
        "vocab_size": "vocab_size",
        "width": "dim",
        "layers": "n_layers",
        "heads": "n_heads",
        "mlp_width": "hidden_dim",
        "position_count": "max_position_embeddings",
        "activation": "activation",
        "dropout": "dropout",
        "attention_dropout": "attention_dropout",
        "init_scale": "initializer_range",
    },
    layers="transformer.layer",
    layer_modules={
        "attention/query": "attention.q_lin",
        "attention/key": "attention.k_lin",
        "attention/value": "attention.v_lin",
        "attention/output": "attention.out_lin",
        "attention_norm": "sa_layer_norm",
        "mlp_in": "ffn.lin1",
        "mlp_out": "ffn.lin2",
        "mlp_norm": "output_layer_norm",
    },
    mlm_modules={"transform": "vocab_transform", "norm": "vocab_layer_norm", "": "vocab_projector"},
    text_modules={"pooler": "pre_classifier", "classifier": "classifier"},
    fixed={"drops_attention_output": False, "pooler_activation": "relu"},
)

_MODERNBERT = Family(
    class_name="ModernBert",
    prefix="model",
    config_keys={
        "vocab_size": "vocab_size",
        "width": "hidden_size",
        "layers": "num_hidden_layers",
        "heads": "num_attention_heads",
        "mlp_width": "intermediate_size",
        "position_count": "max_position_embeddings",
        "activation": "hidden_activation",
        "mlm_activation": "classifier_activation",
        "norm_epsilon": "norm_eps",
        "dropout": "mlp_dropout",
        "attention_dropout": "attention_dropout",
        "init_scale": "initializer_range",
    },
    layers="layers",
    layer_modules={
        "attention/query_key_value": "attn.Wqkv",
        "attention/output": "attn.Wo",
        "attention_norm": "attn_norm",
        "mlp_in": "mlp.Wi",
        "mlp_out": "mlp.Wo",
        "mlp_norm": "mlp_norm",
    },
    mlm_modules={"transform": "head.dense", "norm": "head.norm", "": "decoder"},
    text_modules={"classifier": "classifier"},
    is_modern=True,
    embedding_modules={"words": "tok_embeddings", "norm": "norm"},
)

_MODERN_DEFAULTS = {
    "max_position_embeddings": 8192,
    "classifier_activation": "gelu",
    "norm_eps": 1e-5,
    "mlp_dropout": 0.0,
    "attention_dropout": 0.0,
}
_LAYER_TYPES = ("full_attention", "sliding_attention")

FAMILIES = {
    "bert": _BERT,
    "roberta": _ROBERTA,
    "xlm-roberta": dataclasses.replace(_ROBERTA, class_name="XLMRoberta"),
    "camembert": dataclasses.replace(_ROBERTA, class_name="Camembert"),
    "distilbert": _DISTILBERT,
    "modernbert": _MODERNBERT,
}


def read_config(hf_config: Any, place: str) -> EncoderConfig:
    """Converts the contents of a `config.json` to an `EncoderConfig`. `place` names the file in messages."""
    model_type = hf_config.get("model_type") if isinstance(hf_config, dict) else None
    if model_type not in FAMILIES:
        raise UserError(f"{place}: model type {model_type!r} is not one of {', '.join(FAMILIES)}")
    family = FAMILIES[model_type]
    # ModernBERT's configs may have a `position_embedding_type`, but the model ignores it.
    positions = None if family.is_modern else hf_config.get("position_embedding_type")
    if hf_config.get("is_decoder") or positions not in (None, "absolute"):
        raise UserError(f"{place}: only encoders with absolute positions are supported")

    given = (_MODERN_DEFAULTS if family.is_modern else _DEFAULTS) | hf_config
    fields = {field: given[key] for field, key in family.config_keys.items() if key in given}
    for field in dataclasses.fields(EncoderConfig):
        if field.default is dataclasses.MISSING and field.name not in fields:
            raise UserError(f"{place}: {family.config_keys[field.name]} is missing")
    if family.positions_follow_padding:
        fields["position_offset"] = hf_config.get("pad_token_id", 1) + 1
    if family.is_modern:
        fields["modern"] = _read_modern(hf_config, place)

    config = EncoderConfig(**fields, **family.fixed)
    for activation in (config.activation, config.mlm_activation):
        if activation is not None and activation not in ACTIVATIONS:
            raise UserError(f"{place}: activation {activation!r} is not one of {', '.join(ACTIVATIONS)}")
    return config


def write_config(config: EncoderConfig, hf_config: dict[str, Any]) -> dict[str, Any]:
    keys = FAMILIES[hf_config["model_type"]].config_keys
    written = hf_config | {key: getattr(config, field) for field, key in keys.items()}
    if config.modern:
        written |= _modern_keys(config.modern)
    return written


def _modern_keys(modern: Modern) -> dict[str, Any]:
    """Returns ModernBERT's config keys for both transformers 5 and 4.

    Version 4 ignores `layer_types` and `rope_parameters`, and can only make every nth layer global. If no n gives this
    model's layers, as after some have been dropped, that key is null. Version 4 then fails to load the model, instead
    of silently building a different one.
    """
    layers = len(modern.is_local)
    periods = [n for n in (3, *range(1, layers + 1)) if modern.is_local == tuple(i % n > 0 for i in range(layers))]
    return {
        "layer_types": [_LAYER_TYPES[is_local] for is_local in modern.is_local],
        "global_attn_every_n_layers": periods[0] if periods else None,
        "global_rope_theta": modern.global_base,
        "local_rope_theta": modern.local_base,
    }


def _read_modern(given: dict[str, Any], place: str) -> Modern:
    """Reads ModernBERT's settings from a config that either transformers 4 or 5 wrote."""
    for key in ("norm_bias", "attention_bias", "mlp_bias", "classifier_bias", "decoder_bias"):
        usual = key == "decoder_bias"
        if given.get(key, usual) != usual:
            raise UserError(f"{place}: ModernBERT is supported only with {key}={str(usual).lower()}")
    full, sliding = ((given.get("rope_parameters") or {}).get(kind) or {} for kind in _LAYER_TYPES)
    if given.get("rope_scaling") or any(rope.get("rope_type", "default") != "default" for rope in (full, sliding)):
        raise UserError(f"{place}: scaled rotary positions are not supported")

    every = given.get("global_attn_every_n_layers", 3)
    kinds = given.get("layer_types") or [_LAYER_TYPES[bool(i % every)] for i in range(given["num_hidden_layers"])]
    return Modern(
        is_local=tuple(kind == "sliding_attention" for kind in kinds),
        reach=given.get("local_attention", 128) // 2,
        global_base=float(full.get("rope_theta", given.get("global_rope_theta", Modern.global_base))),
        local_base=float(sliding.get("rope_theta", given.get("local_rope_theta", Modern.local_base))),
        embedding_dropout=given.get("embedding_dropout", 0.0),
        pools_mean=given.get("classifier_pooling") == "mean",
    )
