import numpy as np

from glossax.train.batches import Batches, Mixture, Packed

LENGTHS = np.random.default_rng(0).integers(3, 20, 203)
SEGMENTS = [
    {"ids": np.full(length, index + 1), "gold_x": np.zeros(length, int)} for index, length in enumerate(LENGTHS)
]


def make(seed=0):
    return Batches(Packed(SEGMENTS, 32, seed), lambda row, rng, step_info: row, batch_size=7, seed=seed)


def test_each_example_is_seen_once_an_epoch_with_new_neighbours():
    batches = make()
    neighbours = []
    for epoch in range(3):
        steps = [batches.at(epoch * batches.steps_per_epoch + 1 + i, 8) for i in range(batches.steps_per_epoch)]
        ids = np.concatenate([batch["ids"] for batch in steps])
        assert np.bincount(ids.ravel())[1:].tolist() == LENGTHS.tolist()
        assert sum((batch["gold_x"] >= 0).sum() for batch in steps) == LENGTHS.sum()
        neighbours.append({frozenset(row) for row in ids})
    assert len(neighbours[0] & neighbours[1]) < len(neighbours[0]) / 4


def test_a_batch_depends_only_on_seed_and_step():
    in_order = make()
    for step in range(1, 31):
        expected = in_order.at(step, 7)
    with_more_padding = make().at(30, 16)
    assert all((with_more_padding[name][:7] == expected[name]).all() for name in expected)
    assert (make(seed=1).at(30, 7)["ids"] != expected["ids"]).any()


def test_an_epoch_of_a_mixture_goes_through_each_set_as_often_as_its_weight():
    others = [{"ids": np.full(32, 1000 + index)} for index in range(14)]
    small = Batches(Packed(others, 32, 1), lambda row, rng, step_info: row, batch_size=7, seed=1)
    mixture = Mixture([make(), small], [1, 3], seed=0)
    for epoch in range(2):
        first = 1 + epoch * mixture.steps_per_epoch
        steps = [mixture.at(step, 7)["ids"] for step in range(first, first + mixture.steps_per_epoch)]
        counts = np.bincount(np.ravel(steps))
        assert counts[1:204].tolist() == LENGTHS.tolist()
        assert counts[1000:].tolist() == [3 * 32] * 14
        is_small = [ids.max() >= 1000 for ids in steps]
        assert is_small != sorted(is_small)
