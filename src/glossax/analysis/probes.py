"""Linear probes of frozen vectors, and the choice of the dimensions that tell most (Stańczak et al. 2022)."""

import functools

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

PENALTY = 1e-3  # times half the squared weights, beside the mean loss on `standardised` vectors

_STEPS = 150
_SHRINKAGE = 0.01  # of a covariance towards its diagonal

_dot = functools.partial(jnp.matmul, precision=jax.lax.Precision.HIGHEST)


@jax.jit
def standardised(vectors: Array, like: Array) -> Array:
    """Centres and scales [count, width] so that those of `like` have a mean squared length of 1, and appends a 1/2."""
    scaled = (vectors - like.mean(axis=0)) / (jnp.maximum(like.std(axis=0), 1e-6) * like.shape[1] ** 0.5)
    return jnp.pad(scaled, ((0, 0), (0, 1)), constant_values=0.5)


@functools.partial(jax.jit, static_argnums=3)
def fit(vectors: Array, labels: Array, is_training: Array, classes: int) -> Array:
    """Returns the weights [problems, width, classes] of logistic regressions, by accelerated gradient descent.

    The problems share `vectors` [count, width]. Each has its own `labels` and `is_training`, [problems, count].
    """

    def one(labels: Array, is_training: Array) -> Array:
        shares = is_training[:, None] / jnp.maximum(is_training.sum(), 1)

        def power(_: Array, direction: Array) -> Array:
            return _dot(vectors.T, shares * _dot(vectors, direction / jnp.maximum(jnp.linalg.norm(direction), 1e-12)))

        # The softmax's curvature is at most half the largest eigenvalue of the vectors' second moments.
        curvature = 0.6 * jnp.linalg.norm(jax.lax.fori_loop(0, 12, power, jnp.ones((vectors.shape[1], 1)))) + PENALTY
        momentum = 1 - 2 / (1 + jnp.sqrt(curvature / PENALTY))

        def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            weights, ahead = state
            errors = jax.nn.softmax(_dot(vectors, ahead)) - jax.nn.one_hot(labels, classes)
            new = ahead - (_dot(vectors.T, shares * errors) + PENALTY * ahead) / curvature
            return new, new + momentum * (new - weights)

        zeros = jnp.zeros((vectors.shape[1], classes))
        return jnp.asarray(jax.lax.fori_loop(0, _STEPS, step, (zeros, zeros))[0])

    return jax.vmap(one)(labels, is_training)


@functools.partial(jax.jit, static_argnums=4)
def predictions(vectors: ArrayLike, others: ArrayLike, labels: Array, is_training: Array, classes: int) -> Array:
    """Returns [2, problems, count]: the classes that `fit` gives to `vectors`, and to as many `others`."""
    both = [standardised(jnp.asarray(own, jnp.float32), jnp.asarray(vectors, jnp.float32)) for own in (vectors, others)]
    weights = fit(both[0], labels, is_training, classes)
    return jnp.stack([_dot(own, weights).argmax(axis=-1) for own in both])


@functools.partial(jax.jit, static_argnums=(2, 3))
def telling_dimensions(vectors: Array, labels: Array, classes: int, count: int) -> Array:
    """Chooses `count` of the columns of `vectors`, one by one. Each most separates the classes, given the earlier ones.

    The probe is Gaussian with one covariance, so it is defined on any subset of the columns. The separation is the
    squared Mahalanobis distance of the classes' means from the whole mean, weighted by their sizes.
    """
    members = jax.nn.one_hot(labels, classes)
    centred = vectors - vectors.mean(axis=0)
    means = _dot(members.T, centred) / jnp.maximum(members.sum(axis=0), 1)[:, None]
    within = centred - means[labels]
    covariance = _dot(within.T, within) / len(vectors)
    covariance += jnp.diag(_SHRINKAGE * jnp.diag(covariance) + 1e-12)

    def choose(state: tuple[Array, Array, Array], _: None) -> tuple[tuple[Array, Array, Array], Array]:
        means, covariance, is_taken = state
        best = jnp.argmax(jnp.where(is_taken, -1, _dot(members.mean(axis=0), means**2) / jnp.diag(covariance)))
        slopes = covariance[best] / covariance[best, best]  # what the chosen column explains is taken from the others
        return (
            means - means[:, best, None] * slopes,
            covariance - covariance[:, best, None] * slopes,
            is_taken.at[best].set(True),
        ), best

    return jax.lax.scan(choose, (means, covariance, jnp.zeros(vectors.shape[1], bool)), length=count)[1]
