import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.test_util import check_grads

from glossax.models.layers import lstm
from glossax.tasks.features import baseline, baseline_network
from glossax.text import packing


def test_gradients_equal_finite_differences():
    rng = np.random.default_rng(0)
    inputs, carries = rng.normal(size=(5, 2, 3)).astype(np.float32), rng.random((5, 2)) < 0.7
    layer = lstm.Lstm(4)
    params = layer.init(jax.random.key(0), inputs, carries)
    check_grads(jax.jit(lambda *args: layer.apply(*args, jnp.array(carries))), (params, inputs), 1, ["rev"], eps=1e-2)


def test_states_equal_those_of_flax():
    inputs = np.random.default_rng(0).normal(size=(6, 2, 3)).astype(np.float32)
    states, variables = lstm.Lstm(4).init_with_output(jax.random.key(0), inputs, np.ones((6, 2)))
    from_input, recurrent = (
        np.split(x["kernel"], 4, axis=1) for x in (variables["params"]["input"], variables["params"])
    )
    params = {}
    for index, gate in enumerate("ifog"):
        params[f"i{gate}"] = {"kernel": from_input[index]}
        params[f"h{gate}"] = {"kernel": recurrent[index], "bias": np.full(4, float(gate == "f"), np.float32)}
    expected = nn.RNN(nn.LSTMCell(4), time_major=True).apply({"params": {"cell": params}}, inputs)
    np.testing.assert_allclose(states, expected, atol=1e-6)


def test_packed_equals_unpacked():
    rng = np.random.default_rng(0)
    segments = [
        {"words": rng.integers(0, 9, n), "letters": rng.integers(0, 9, (n, 2, baseline.END_LETTERS))} for n in (3, 5)
    ]
    batch = packing.stack_rows([packing.fill_row(row, 9) for row in (segments, segments[:1], segments[1:])], 3)
    states = jax.jit(baseline_network.Network(9, 9, 0.0).init_with_output)(jax.random.key(0), batch)[0]["states"]
    np.testing.assert_allclose(states[0, :8], np.concatenate([states[1, :3], states[2, :5]]), atol=1e-5)
