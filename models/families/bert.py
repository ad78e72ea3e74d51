"""BERT, and the families that differ from it in little but names: RoBERTa, XLM-R, CamemBERT and DistilBERT."""

import dataclasses

import numpy as np

from glossax.models.arrays import Params
from glossax.models.config import MLP_OUTPUT, Block, EncoderConfig
from glossax.models.families.family import (
    FOR_ANSWERS,
    FOR_TEXTS,
    FOR_WORDS,
    MASKED,
    PRETRAINING,
    SIZE_KEYS,
    Family,
    in_layers,
)
from glossax.models.layers.positions import sinusoids

EMBEDDINGS = {
    "embeddings/words": "embeddings.word_embeddings",
    "embeddings/positions": "embeddings.position_embeddings",
    "embeddings/types": "embeddings.token_type_embeddings",
    "embeddings/norm": "embeddings.LayerNorm",
}
LAYER = {
    "attention/query": "attention.self.query",
    "attention/key": "attention.self.key",
    "attention/value": "attention.self.value",
    "attention/output": "attention.output.dense",
    "attention_norm": "attention.output.LayerNorm",
    "mlp_in": "intermediate.dense",
    "mlp_out": "output.dense",
    "mlp_norm": "output.LayerNorm",
}
BY_PIECE = {FOR_WORDS: {"tagger": "classifier"}, FOR_ANSWERS: {"ends": "qa_outputs"}}
MLM = {
    "transform": "cls.predictions.transform.dense",
    "norm": "cls.predictions.transform.LayerNorm",
    "bias": "cls.predictions.bias",
}


def with_sinusoids(config: EncoderConfig, params: Params) -> None:
    tables = params["embeddings"]
    tables["positions"]["embedding"] = config.init_scale * sinusoids(config.position_count, config.table_width)
    tables["types"]["embedding"] = np.zeros_like(tables["types"]["embedding"])


BERT = Family(
    class_name="Bert",
    prefix="bert",
    config_keys={
        **SIZE_KEYS,
        "position_count": "max_position_embeddings",
        "type_count": "type_vocab_size",
        "activation": "hidden_act",
        "norm_epsilon": "layer_norm_eps",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
        "init_scale": "initializer_range",
    },
    defaults={"type_vocab_size": 2, "max_position_embeddings": 512},
    supported={"is_decoder": (False,), "position_embedding_type": ("absolute",)},
    modules=EMBEDDINGS | in_layers("encoder.layer.{}", LAYER),
    heads={
        **BY_PIECE,
        MASKED: MLM,
        PRETRAINING: MLM | {"pooler": "bert.pooler.dense", "follows": "cls.seq_relationship"},
        FOR_TEXTS: {"pooler": "bert.pooler.dense", "classifier": "classifier"},
    },
    initialise=with_sinusoids,
)

ROBERTA = dataclasses.replace(
    BERT,
    class_name="Roberta",
    prefix="roberta",
    read=lambda keys: {"mlm_activation": "gelu", "position_offset": keys.get("pad_token_id", 1) + 1},
    heads={
        **BY_PIECE,
        MASKED: {"transform": "lm_head.dense", "norm": "lm_head.layer_norm", "bias": "lm_head.bias"},
        FOR_TEXTS: {"pooler": "classifier.dense", "classifier": "classifier.out_proj"},
    },
    new_keys=lambda size: {
        "max_position_embeddings": max(512, size.row_length) + size.inputs.pad_id + 1,
        "type_vocab_size": 1,
    },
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
    defaults=BERT.defaults,
    supported=BERT.supported,
    read=lambda keys: {"block": Block(dropout_at=(MLP_OUTPUT,)), "pooler_activation": "relu"},
    modules=EMBEDDINGS
    | in_layers(
        "transformer.layer.{}",
        {
            "attention/query": "attention.q_lin",
            "attention/key": "attention.k_lin",
            "attention/value": "attention.v_lin",
            "attention/output": "attention.out_lin",
            "attention_norm": "sa_layer_norm",
            "mlp_in": "ffn.lin1",
            "mlp_out": "ffn.lin2",
            "mlp_norm": "output_layer_norm",
        },
    ),
    heads={
        **BY_PIECE,
        MASKED: {"transform": "vocab_transform", "norm": "vocab_layer_norm", "bias": "vocab_projector.bias"},
        FOR_TEXTS: {"pooler": "pre_classifier", "classifier": "classifier"},
    },
)

FAMILIES = {
    "bert": BERT,
    "roberta": ROBERTA,
    "xlm-roberta": dataclasses.replace(ROBERTA, class_name="XLMRoberta"),
    "camembert": dataclasses.replace(ROBERTA, class_name="Camembert"),
    "distilbert": _DISTILBERT,
}
