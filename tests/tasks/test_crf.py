import itertools

import numpy as np
import pytest

from glossax.tasks.ner import crf


def all_paths(emissions, transitions):
    paths = np.array(list(itertools.product(range(len(transitions)), repeat=len(emissions))))
    scores = emissions[np.arange(len(emissions)), paths].sum(1) + transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    return paths, scores


@pytest.mark.parametrize("length", [1, 2, 5])
def test_the_best_path_and_the_marginals_equal_brute_force(length):
    rng = np.random.default_rng(length)
    for _ in range(20):
        emissions, transitions = rng.normal(size=(length, 3)), rng.normal(size=(3, 3))
        transitions[0, 2] = -np.inf
        paths, scores = all_paths(emissions, transitions)
        assert crf.best_path(emissions, transitions).tolist() == paths[scores.argmax()].tolist()
        shares = np.exp(scores) / np.exp(scores).sum()
        expected = [[shares[paths[:, place] == tag].sum() for tag in range(3)] for place in range(length)]
        np.testing.assert_allclose(crf.Paths(emissions, transitions).marginals, expected, atol=1e-9)
        if length == 5:
            has_span = (paths[:, 1:3] == [1, 2]).all(axis=1) & (paths[:, 3] != 2)
            found = crf.Paths(emissions, transitions).probability(1, np.array([1, 2]), np.arange(3) != 2)
            assert found == pytest.approx(shares[has_span].sum())


def test_the_partition_equals_brute_force_over_the_nodes():
    rng = np.random.default_rng(0)
    emissions, transitions, is_node = rng.normal(size=(8, 7, 3)), rng.normal(size=(3, 3)), rng.random((8, 7)) < 0.6
    is_node[:, 0] = True
    rows = zip(emissions, is_node, strict=True)
    expected = [np.logaddexp.reduce(all_paths(row[nodes], transitions)[1]) for row, nodes in rows]
    np.testing.assert_allclose(crf.log_partition(emissions, transitions, is_node), expected, atol=1e-5)
