import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from glossax import UserError
from glossax.analysis.random_init import Part, redraw
from glossax.models.config import EncoderConfig
from glossax.workflows.settings import layer_numbers

CONFIG = EncoderConfig(vocab_size=9, width=32, layers=12, heads=2, mlp_width=64, position_count=4, type_count=1)


def test_exactly_the_chosen_layers_are_drawn_afresh_as_bert_draws_them():
    params = jax.tree.map(lambda leaf: np.full(leaf.shape, 7.0), CONFIG.shapes())
    new = flatten_dict(redraw(CONFIG, params, map(Part, (1, 2, 11)), jax.random.key(0)))
    assert new.keys() == flatten_dict(params).keys()
    for path, values in new.items():
        if path[0] not in ("layer_1", "layer_2", "layer_11"):
            assert (values == 7).all()
        elif path[-1] == "kernel":
            assert float(values.std()) == pytest.approx(0.02, rel=0.1)
        else:
            assert (values == (path[-1] == "scale")).all()
    assert (new["layer_1", "mlp_in", "kernel"] != new["layer_2", "mlp_in", "kernel"]).all()


@pytest.mark.parametrize("text", ["0-1", "13", "2-1", "1..2", "1,"])
def test_other_layers_are_refused(text):
    with pytest.raises(UserError, match="from 1 to 12"):
        layer_numbers(text, "layers", 1, 12)


def test_any_named_part_can_be_drawn_afresh():
    params = jax.tree.map(lambda leaf: np.full(leaf.shape, 7.0), CONFIG.shapes())
    new = flatten_dict(redraw(CONFIG, params, [Part(0, "positions"), Part(3, "query")], jax.random.key(0)), sep="/")
    changed = {path for path, values in new.items() if (values != 7).all()}
    assert changed == {
        "embeddings/positions/embedding",
        "layer_3/attention/query/kernel",
        "layer_3/attention/query/bias",
    }
    with pytest.raises(UserError, match=r"no parameter there is called atention; the names are attention, bias"):
        redraw(CONFIG, params, [Part(1, "atention")], jax.random.key(0))
