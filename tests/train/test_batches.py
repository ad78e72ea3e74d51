import numpy as np

from glossax.train.batches import Batches

LENGTHS = np.random.default_rng(0).integers(3, 20, 203)
SEGMENTS = [
    {"ids": np.full(length, index + 1), "gold_x": np.zeros(length, int)} for index, length in enumerate(LENGTHS)
]


def make(seed=0):
    return Batches(SEGMENTS, LENGTHS, lambda row, rng: row, row_length=32, batch_size=7, seed=seed)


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
