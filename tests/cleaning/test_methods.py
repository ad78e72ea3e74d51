import itertools
import random

import numpy as np
import pytest

from glossax.cleaning import characters, copies, ngrams
from tests.samples import SAMPLE


@pytest.mark.parametrize("context", [[0, 1], [3, 3], [5, 0], [2, 5]])
def test_probabilities_sum_to_one_after_any_context(context):
    model = ngrams.fit_stream(np.random.default_rng(0).integers(5, size=60), vocabulary=6, order=3)
    assert sum(model.probabilities(np.array([*context, token]))[-1] for token in range(6)) == pytest.approx(1)


def test_minhash_estimates_the_jaccard_similarity_and_finds_the_near_copies():
    rng, words = random.Random(0), (SAMPLE / "raw.txt").read_text().split()
    texts = []
    for _ in range(20):
        own = rng.sample(words, 30)
        texts += [" ".join(own), " ".join(own[:29]).upper(), " ".join(own[:12] + rng.sample(words, 18))]
    letters = ["".join(filter(str.isalnum, text.lower())) for text in texts]
    runs = [{own[max(end - 7, 0) : end] for end in range(1, len(own) + 1)} for own in letters]
    rows = copies.signatures(characters.encode(texts))
    pairs = itertools.combinations(range(len(texts)), 2)
    errors = [np.mean(rows[a] == rows[b]) - len(runs[a] & runs[b]) / len(runs[a] | runs[b]) for a, b in pairs]
    assert max(map(abs, errors)) < 0.2
    assert copies.near_originals(rows, np.arange(60)).tolist() == [n - (n % 3 == 1) for n in range(60)]
