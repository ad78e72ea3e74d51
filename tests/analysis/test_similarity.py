import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from glossax.analysis.similarity import cka, retrieved

RNG = np.random.default_rng(0)
X = RNG.normal(3, 1, (2, 21, 6)).astype(np.float32)
Y = (X @ RNG.normal(size=(6, 6)) + RNG.normal(size=X.shape)).astype(np.float32)
each_kernel = pytest.mark.parametrize("kernel", ["linear", "rbf"])


def gram(x, kernel):
    squared = pdist(x, "sqeuclidean")
    return x @ x.T if kernel == "linear" else np.exp(-squareform(squared) / (2 * np.median(squared)))


@each_kernel
@pytest.mark.parametrize("count", [21, 6])  # an even and an odd number of pairs
def test_cka_is_normalised_hsic(kernel, count):
    centring = np.eye(count) - 1 / count

    def hsic(a, b):
        return np.trace(gram(a.astype(float), kernel) @ centring @ gram(b.astype(float), kernel) @ centring)

    expected = [hsic(x, y) / np.sqrt(hsic(x, x) * hsic(y, y)) for x, y in zip(X[:, :count], Y[:, :count], strict=True)]
    np.testing.assert_allclose(cka(X[:, :count], Y[:, :count], kernel), expected, atol=1e-5)


@each_kernel
def test_cka_is_unchanged_by_rotation_scaling_and_shifting(kernel):
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(6, 6)))[0]
    np.testing.assert_allclose(cka(X, 7 * Y @ rotation + 5, kernel), cka(X, Y, kernel), atol=1e-5)
    np.testing.assert_allclose(cka(X, 0.01 * X @ rotation, kernel), 1, atol=1e-5)


def test_retrieval_ignores_a_languages_offset_and_forgives_a_repeated_sentence():
    source = X.copy()
    source[:, 5] = source[:, 4]
    target = source + 100
    target[1, [0, 1]] = target[1, [1, 0]]
    assert retrieved(source, target).tolist() == [21, 19]
