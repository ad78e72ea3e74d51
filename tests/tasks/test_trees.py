import itertools

import numpy as np
import pytest

from glossax.tasks.ud.mst import best_tree
from tests.samples import is_tree


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5, 6])
def test_the_decoder_equals_brute_force(count):
    trees = np.array([heads for heads in itertools.product(range(count + 1), repeat=count) if is_tree(heads)])
    words, rng = np.arange(count), np.random.default_rng(count)
    for trial in range(150):
        # Some with ties, and some where every word would rather be the root.
        scores = rng.integers(0, 3, (count, count + 1)) * 1.0 if trial % 3 == 0 else rng.normal(size=(count, count + 1))
        scores[:, 0] += 5 * (trial % 2)
        heads = best_tree(scores)
        assert is_tree(heads)
        assert scores[words, heads].sum() == pytest.approx(scores[words, trees].sum(axis=1).max())


def test_a_long_sentence_recovers_a_planted_tree():
    rng = np.random.default_rng(0)
    heads = np.array([0, *(rng.integers(1, word) for word in range(2, 1001))])
    scores = rng.random((1000, 1001))
    scores[np.arange(1000), heads] += 1
    assert (best_tree(scores) == heads).all()
