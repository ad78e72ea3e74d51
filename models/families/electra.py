"""ELECTRA (Clark et al. 2020): BERT's layers, over embeddings that may be narrower."""

import dataclasses

from glossax.models.families import bert
from glossax.models.families.family import FOR_TEXTS, MASKED, PRETRAINING

FAMILIES = {
    "electra": dataclasses.replace(
        bert.BERT,
        class_name="Electra",
        prefix="electra",
        config_keys={**bert.BERT.config_keys, "embedding_width": "embedding_size"},
        defaults={**bert.BERT.defaults, "embedding_size": 128},
        read=lambda keys: {"mlm_activation": "gelu", "pooler_activation": "gelu"},
        modules={**bert.BERT.modules, "embeddings/projection": "embeddings_project"},
        heads={
            **bert.BY_PIECE,
            MASKED: {
                "transform": "generator_predictions.dense",
                "norm": "generator_predictions.LayerNorm",
                "bias": "generator_lm_head.bias",
            },
            PRETRAINING: {
                "detector": "discriminator_predictions.dense",
                "replaced": "discriminator_predictions.dense_prediction",
            },
            FOR_TEXTS: {"pooler": "classifier.dense", "classifier": "classifier.out_proj"},
        },
        new_keys=lambda size: {"embedding_size": size.width},
    )
}
