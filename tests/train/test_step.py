import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import glossax
from glossax.devices import sharding
from glossax.tasks.registry import find_task
from glossax.train.step import Schedule, Stepper, loss_and_gradients, make_optimizer, with_loss_scaling
from glossax.train.trainable import TrainableWeights, rows_in
from glossax.workflows.settings import read_settings


def options_with(**changes):
    config = glossax.config("ud_plain")
    config.data.train = "unused"
    return dataclasses.replace(read_settings(config, "finetune").train, **{"learning_rate": 0.1, **changes})


@pytest.mark.parametrize(
    ("changes", "shares"),
    [
        ({"warmup": 0.5}, [1 / 3, 2 / 3, 1, 3 / 4, 2 / 4, 1 / 4]),
        ({"warmup": 0.1}, [1]),
        ({"warmup": 0.1, "min_warmup_steps": 10}, [0.1, 0.2, 0.3, 1 / 4]),
        ({"schedule": "constant"}, [1] * 5),
    ],
)
def test_the_rate_rises_then_falls_in_straight_lines(changes, shares):
    schedule = Schedule.of(options_with(**changes), len(shares))
    assert [schedule.share(done) for done in range(len(shares))] == pytest.approx(shares)


def test_lower_layers_learn_more_slowly_and_begin_later():
    def losses(params, rows):
        return {"gold_x": sum(jax.tree.leaves(params))}

    names = ("embeddings", "layer_1", "layer_2", "final_norm")
    params = {"encoder": {name: {"bias": np.float32(0)} for name in names}, "head": {"bias": np.float32(0)}}
    options = options_with(schedule="constant", head_learning_rate=0.1, layer_decay=2.0, unfreezing=0.6)
    stepper = Stepper(losses, params, options, steps=10, passes=1, mesh=sharding.make_mesh())
    batch, state = {"gold_x": np.ones((jax.device_count(), 1), np.int32)}, stepper.initial_state(params)
    advance = stepper.compile(batch)
    for _ in range(10):
        state, _ = advance(state, batch)
    # With a constant gradient, each of Adam's steps is the whole rate. The layers wait for 6, 4 and 2 steps.
    moved = [-float(own["bias"]) for own in (*map(state.params["encoder"].get, names), state.params["head"])]
    assert moved == pytest.approx([4 * 0.1 / 4, 6 * 0.1 / 2, 8 * 0.1, 8 * 0.1, 10 * 0.1], rel=1e-3)


def test_runs_that_differ_only_in_rate_and_length_share_one_program():
    def losses(params, rows):
        return {"gold_x": jnp.sum(params["head"]["kernel"] * rows["gold_x"])}

    def program(steps, **changes):
        params, mesh = {"head": {"kernel": np.ones(2, np.float32)}}, sharding.make_mesh()
        stepper = Stepper(losses, params, options_with(**changes), steps=steps, passes=1, mesh=mesh)
        return stepper.lower({"gold_x": np.ones((jax.device_count(), 2), np.int32)}).as_text()

    assert program(5) == program(70, learning_rate=0.3, head_learning_rate=0.2, warmup=0.5)


def test_accumulation_averages_over_targets_and_not_over_passes():
    def losses(params, rows):
        return {"gold_x": jnp.sum(jnp.where(rows["gold_x"] >= 0, params["w"] * rows["gold_x"], 0))}

    gold = np.array([[[1, 2, 3]], [[10, -1, -1]], [[-1, -1, -1]]])
    loss, gradients = loss_and_gradients(losses, {"w": jnp.array(2.0)}, {"ids": gold, "gold_x": gold})
    assert (float(loss), float(gradients["w"])) == pytest.approx((8, 4))


@pytest.mark.parametrize(("size", "is_lowered"), [(1e-8, False), (1e3, True)])
def test_loss_scaling_keeps_gradients_that_float16_would_lose(size, is_lowered):
    def losses(params, rows):
        return {"gold_x": size * jnp.sum(params["w"].astype(jnp.float16).astype(jnp.float32))}

    params, batch = {"w": jnp.ones(3)}, {"gold_x": np.zeros((1, 1), np.int32)}
    loss, gradients, scale = with_loss_scaling(losses, params, batch)
    np.testing.assert_allclose([loss / 3, *gradients["w"]], size, rtol=2e-3)
    assert (scale < 2**13) == is_lowered
    assert is_lowered or not loss_and_gradients(losses, params, batch)[1]["w"].any()


def test_training_only_the_rows_in_use_equals_training_all():
    options = options_with(weight_decay=0.5)

    def losses(params, rows):
        vectors = params["encoder"]["embeddings"]["words"]["embedding"][rows["ids"]]
        return {"gold_x": jnp.sum((vectors @ params["head"]["kernel"]) ** 2)}

    def trained(params, ids):
        stepper = Stepper(losses, params, options, steps=3, passes=1, mesh=sharding.make_mesh())
        batch = {"ids": np.array([ids] * jax.device_count()), "gold_x": np.array([ids] * jax.device_count())}
        advance, state = stepper.compile(batch), stepper.initial_state(params)
        for _ in range(3):
            state, _ = advance(state, batch)
        return jax.device_get(state.params)

    table, rows = np.random.default_rng(0).normal(size=(9, 4)).astype("f"), np.array([2, 7])
    params = {"encoder": {"embeddings": {"words": {"embedding": table}}}, "head": {"kernel": np.ones((4, 1), "f")}}
    whole = trained(jax.tree.map(np.copy, params), [7, 2, 7])
    part, rest = TrainableWeights(rows=rows).split(jax.tree.map(np.copy, params))
    narrow = TrainableWeights(rows=rows).join(trained(part, [1, 0, 1]), rest)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), whole, narrow)
    assert np.flatnonzero((whole["encoder"]["embeddings"]["words"]["embedding"] != table).any(axis=1)).tolist() == [
        2,
        7,
    ]


def test_muon_evens_out_the_update_of_the_encoders_kernels_and_leaves_the_rest_to_adamw():
    config = glossax.config("tiny")
    config.data.train, config.train.optimizer, config.train.learning_rate = "unused", "muon", 1.0
    options = read_settings(config, "pretrain").train
    optimizer = make_optimizer(options, Schedule.of(options, steps=1))
    gradient = jnp.diag(jnp.geomspace(1, 30, 16)) + 0.01
    gradients = {"encoder": {"kernel": gradient, "embedding": gradient}, "head": {"kernel": gradient}}
    params = jax.tree.map(jnp.zeros_like, gradients)
    updates, _ = optimizer.update(gradients, optimizer.init(params), params)

    # An orthogonal matrix whose entries have a root mean square of 0.2 has singular values of 0.2 * sqrt(16).
    np.testing.assert_allclose(np.linalg.svdvals(updates["encoder"]["kernel"]), 0.8, rtol=0.35)
    np.testing.assert_allclose([updates["encoder"]["embedding"], updates["head"]["kernel"]], -1, atol=1e-3)


def test_only_declared_arrays_are_taken_for_subword_ids():
    segment = {"ids": np.array([7, 6000]), "char_ids": np.array([7, 300, 6000])}
    declared = find_task("ud").piece_arrays
    rows = rows_in([segment], declared)
    renumbered = TrainableWeights(rows=rows).renumber(segment, declared)
    assert rows.tolist() == [0, 7, 6000]
    assert {name: values.tolist() for name, values in renumbered.items()} == {"ids": [1, 2], "char_ids": [7, 300, 6000]}
