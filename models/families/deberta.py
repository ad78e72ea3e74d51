"""DeBERTa-v2 and v3 (He et al. 2021, 2023), which score content against distance. Both are `deberta-v2`."""

import dataclasses
from typing import Any

from glossax.models.families import bert
from glossax.models.families.family import FOR_TEXTS, MASKED, Keys, in_layers
from glossax.models.layers.positions import Disentangled


def _read(keys: Keys) -> dict[str, Any]:
    terms = keys.get("pos_att_type") or ()
    terms = terms.lower().replace(" ", "").split("|") if isinstance(terms, str) else terms
    if sorted(terms) != ["c2p", "p2c"]:
        raise ValueError("it is supported only with pos_att_type=p2c|c2p")
    if keys.get("embedding_size", keys["hidden_size"]) != keys["hidden_size"]:
        raise ValueError("it is supported only with embedding_size equal to hidden_size")
    farthest = max(keys.get("max_relative_positions", 0), 0) or keys["max_position_embeddings"]
    size = keys.get("conv_kernel_size", 0)
    return {
        "relative": Disentangled(span=max(keys.get("position_buckets", 0), 0) or farthest, farthest=farthest),
        "has_position_table": keys.get("position_biased_input", True),
        "fixed_head_size": keys.get("attention_head_size"),
        "convolution": (size, keys.get("conv_act", "tanh")) if size > 0 else None,
        "pooler_activation": keys.get("pooler_hidden_act", "gelu"),
    }


_AS_PUBLISHED = {"relative_attention": True, "share_att_key": True, "norm_rel_ebd": "layer_norm"}
_PROJECTIONS = {f"attention/{name}": f"attention.self.{name}_proj" for name in ("query", "key", "value")}

FAMILIES = {
    "deberta-v2": dataclasses.replace(
        bert.BERT,
        class_name="DebertaV2",
        prefix="deberta",
        defaults={
            "type_vocab_size": 0,
            "max_position_embeddings": 512,
            "layer_norm_eps": 1e-7,
            "relative_attention": False,
            "share_att_key": False,
            "norm_rel_ebd": "none",
        },
        supported={key: (value,) for key, value in _AS_PUBLISHED.items()} | {"conv_groups": (1,), "legacy": (True,)},
        read=_read,
        modules={
            **bert.EMBEDDINGS,
            **in_layers("encoder.layer.{}", bert.LAYER | _PROJECTIONS),
            "relative": "encoder.rel_embeddings",
            "relative_norm": "encoder.LayerNorm",
            "convolution": "encoder.conv.conv",
            "convolution_norm": "encoder.conv.LayerNorm",
        },
        heads={**bert.BY_PIECE, MASKED: bert.MLM, FOR_TEXTS: {"pooler": "pooler.dense", "classifier": "classifier"}},
        new_keys=lambda size: {
            **_AS_PUBLISHED,
            "pos_att_type": ["p2c", "c2p"],
            "position_biased_input": False,
            "position_buckets": min(256, size.width // 2),
        },
        initialise=lambda config, params: None,
    )
}
