import dataclasses

import pytest

from glossax import UserError
from glossax.models import families
from glossax.models.model import new_config


@pytest.mark.parametrize(
    ("layers", "every"),
    [("GllGllG", 3), ("Gll", 3), ("GlGlG", 2), ("GG", 1), ("Gllll", 5), ("GlGll", None), ("llG", None)],
)
def test_transformers_4_gets_modernberts_own_layers_or_none(layers, every, tokenizer):
    """G is global and l local. Version 4 makes layer i global if `i % global_attn_every_n_layers == 0`."""
    usual, is_local = new_config("tiny", tokenizer, 8, "modernbert"), tuple(kind == "l" for kind in layers)
    rotary = dataclasses.replace(usual.relative, local_base=160_000.0)
    config = dataclasses.replace(usual, layers=len(layers), is_local=is_local, relative=rotary)
    written = families.write_config(config, {"model_type": "modernbert", "global_attn_every_n_layers": 3})
    assert written["global_attn_every_n_layers"] == every
    assert written["local_rope_theta"] == 160_000

    assert families.read_config(written, "").is_local == is_local


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model_type": "bart"}, "model type 'bart' is not one of"),
        ({"model_type": "xmod", "pre_norm": True}, "xmod is supported only with pre_norm=false"),
        ({"model_type": "vit_mae"}, "vit_mae is supported only with num_channels=1"),
        ({"model_type": "llama", "rope_scaling": {"rope_type": "yarn"}}, "of the type 'yarn' are not supported"),
        ({"model_type": "gpt2", "n_embd": 8}, "vocab_size is missing"),
    ],
)
def test_a_checkpoint_that_cannot_be_read_is_refused_by_name(keys, message):
    with pytest.raises(UserError, match=message):
        families.read_config(keys, "config.json")
