import pytest

from glossax.models import families
from glossax.models.config import EncoderConfig, Modern


@pytest.mark.parametrize(
    ("layers", "every"),
    [("GllGllG", 3), ("Gll", 3), ("GlGlG", 2), ("GG", 1), ("Gllll", 5), ("GlGll", None), ("llG", None)],
)
def test_transformers_4_gets_modernberts_own_layers_or_none(layers, every):
    """G is global and l local. Version 4 makes layer i global if `i % global_attn_every_n_layers == 0`."""
    modern = Modern(is_local=tuple(kind == "l" for kind in layers), local_base=160_000.0)
    config = EncoderConfig(
        vocab_size=8, width=8, layers=len(layers), heads=1, mlp_width=8, position_count=8, modern=modern
    )
    written = families.write_config(config, {"model_type": "modernbert", "global_attn_every_n_layers": 3})
    assert written["global_attn_every_n_layers"] == every
    assert written["local_rope_theta"] == 160_000

    assert families.read_config(written, "").modern.is_local == modern.is_local
