import itertools
import random

import numpy as np
import pytest

from glossax.alignment import links, neural, statistical


def evidence():
    """Two pairs, of 3 by 4 words and of 2 by 3."""
    rng = np.random.default_rng(0)
    return rng.random((2, 3, 4)), rng.random((2, 4)), np.arange(3) < [[3], [2]], np.arange(4) < [[4], [3]]


def test_the_diagonal_model_is_that_of_dyer():
    emitted, from_none, *masks = evidence()
    found = statistical.diagonal_posteriors(emitted, from_none, *masks)
    prior = np.exp([-4 * abs(i / 2 - 3 / 3) for i in (1, 2)])
    joint = 0.92 * prior / prior.sum() * emitted[1, :2, 2]
    np.testing.assert_allclose(found[1, :, 2], [*joint / (joint.sum() + 0.08 * from_none[1, 2]), 0])
    assert not found[1, :, 3].any()


def test_the_markov_model_equals_a_sum_over_all_alignments():
    emitted, from_none, *masks = evidence()
    jumps = np.random.default_rng(1).random(21)
    posteriors, counts = np.zeros(emitted.shape), np.zeros(21)
    for pair, (given, steps) in enumerate([(3, 4), (2, 3)]):
        paths = []
        for path in itertools.product([None, *range(given)], repeat=steps):
            weight, at, made = 1.0, -1, []
            for step, word in enumerate(path):
                if word is None:
                    weight *= 0.08 * from_none[pair, step]
                    continue
                weight *= 0.92 * emitted[pair, word, step] * jumps[10 + word - at] / jumps[10 - at :][:given].sum()
                made.append((word, step, 10 + word - at))
                at = word
            paths.append((weight, made))
        total = sum(weight for weight, _ in paths)
        for weight, made in paths:
            for word, step, jump in made:
                posteriors[pair, word, step] += weight / total
                counts[jump] += weight / total
    found = statistical.markov_posteriors(emitted, from_none, *masks, jumps)
    np.testing.assert_allclose(found[0], posteriors)
    np.testing.assert_allclose(found[1], counts)


def test_a_planted_dictionary_is_found_in_another_order_and_among_extra_words():
    rng, pairs, planted = random.Random(0), [], []
    for _ in range(300):
        words = rng.sample(range(60), rng.randint(2, 9))
        order = [*range(1, len(words)), None, 0]  # a particle, and then the first word
        pairs.append(([f"s{n}" for n in words], ["ko" if i is None else f"t{words[i]}" for i in order]))
        planted.append({(i, j) for j, i in enumerate(order) if i is not None})
    assert [links.grown(*both) for both in statistical.align(pairs)] == planted


def test_words_link_if_any_of_their_pieces_do():
    pieces = 10 * np.eye(5)
    assert neural.align(pieces[:4], pieces[[3, 1, 0]], np.array([0, 2, 3]), np.array([0, 1])) == {(0, 1), (2, 0)}


def test_sentences_are_paired_whatever_sets_their_languages_apart():
    sentences = np.random.default_rng(0).normal(size=(20, 3, 16))
    assert neural.mutual_share(sentences, sentences + 50) == 100
    assert neural.mutual_share(sentences, sentences[[1, 0, *range(2, 20)]]) == 90


def test_growing_adds_neighbours_and_lone_links_but_no_second_link_from_afar():
    assert links.grown({(0, 0), (0, 1), (4, 4)}, {(0, 0), (3, 0), (1, 2)}) == {(0, 0), (0, 1), (1, 2), (4, 4)}


def test_a_possible_link_counts_for_precision_alone():
    found = links.scores([{(0, 0), (1, 1), (2, 2)}], [{(0, 0), (3, 3)}], [{(0, 0), (3, 3), (1, 1)}])
    assert found == pytest.approx({"precision": 200 / 3, "recall": 50, "error_rate": 40})
