"""GPT-2 (Radford et al. 2019): a decoder with norms first and learned positions."""

import numpy as np

from glossax.models.backbone import LAST, OUTPUT
from glossax.models.config import Block, EncoderConfig
from glossax.models.families import family
from glossax.models.families.family import CAUSAL, Family, in_layers
from glossax.text.subwords import vocabulary

DECODER = {"causal": True, "pooling": LAST}
HEADS = {CAUSAL: {OUTPUT: "lm_head"}}
OWN_HEAD = (CAUSAL, "causal")


def _rearranged(config: EncoderConfig, path: tuple[str, ...], value: np.ndarray, to_ours: bool) -> np.ndarray:
    """Its kernels are [inputs, outputs], as ours are, so this undoes the usual transposition."""
    return value.T if path[-1] == "kernel" else value


FAMILIES = {
    "gpt2": Family(
        class_name="GPT2",
        prefix="transformer",
        config_keys={
            "vocab_size": "vocab_size",
            "width": "n_embd",
            "layers": "n_layer",
            "heads": "n_head",
            "mlp_width": "n_inner",
            "position_count": "n_positions",
            "activation": "activation_function",
            "norm_epsilon": "layer_norm_epsilon",
            "dropout": "resid_pdrop",
            "attention_dropout": "attn_pdrop",
            "embedding_dropout": "embd_pdrop",
            "init_scale": "initializer_range",
            "ties_output": "tie_word_embeddings",
        },
        defaults={
            "n_positions": 1024,
            "activation_function": "gelu_new",
            "layer_norm_epsilon": 1e-5,
            "embd_pdrop": 0.1,
        },
        supported={
            "scale_attn_weights": (True,),
            **dict.fromkeys(("scale_attn_by_inverse_layer_idx", "add_cross_attention"), (False,)),
        },
        read=lambda keys: {
            **DECODER,
            "block": Block(norm_first=True, fused=True, norms_embeddings=False),
            "mlp_width": keys.get("n_inner") or 4 * keys["n_embd"],
        },
        modules={
            "embeddings/words": "wte",
            "embeddings/positions": "wpe",
            "final_norm": "ln_f",
            **in_layers(
                "h.{}",
                {
                    "attention/query_key_value": "attn.c_attn",
                    "attention/output": "attn.c_proj",
                    "attention_norm": "ln_1",
                    "mlp_in": "mlp.c_fc",
                    "mlp_out": "mlp.c_proj",
                    "mlp_norm": "ln_2",
                },
            ),
        },
        heads=HEADS,
        own_head=OWN_HEAD,
        classes={CAUSAL: "GPT2LMHeadModel"},
        rearranged=_rearranged,
        reads=vocabulary.DECODER,
        initialise=family.with_small_outputs,
    )
}
