"""The biaffine dependency parser of Dozat and Manning (2017)."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models.layers.dense import Dense
from glossax.models.layers.dropout import Dropout
from glossax.models.layers.products import precision

ARC_WIDTH = 500
RELATION_WIDTH = 100

# Distances below `_EXACT` have a bucket each. Beyond that there are three buckets for each doubling.
_EXACT, _FARTHEST = 8, 16
_FAR = 64  # a distance in the last bucket


class Projection(nn.Module):
    features: int
    dropout: float
    dtype: str

    @nn.compact
    def __call__(self, states: Array, seeds: Array | None) -> Array:
        x = Dense(self.features, self.dtype, name="dense")(states)
        return Dropout(self.dropout)(nn.leaky_relu(x, 0.1), seeds)


class Parser(nn.Module):
    relation_count: int
    dropout: float
    dtype: str
    scores_distance: bool = False  # whether a word also scores how far, and to which side, its head is

    def setup(self) -> None:
        self.arc_dependent = Projection(ARC_WIDTH, self.dropout, self.dtype)
        self.arc_head = Projection(ARC_WIDTH, self.dropout, self.dtype)
        self.relation_dependent = Projection(RELATION_WIDTH, self.dropout, self.dtype)
        self.relation_head = Projection(RELATION_WIDTH, self.dropout, self.dtype)

        # A biaffine product is computed as an affine map of the dependent, followed by a dot product with the head.
        zeros = nn.initializers.zeros
        self.arc_product = Dense(ARC_WIDTH, self.dtype, zeros)
        self.relation_product = Dense(self.relation_count * (RELATION_WIDTH + 1), self.dtype, zeros)
        if self.scores_distance:
            self.distance = Dense(2 * _FARTHEST + 1, self.dtype, zeros)

    def arcs(self, states: Array, positions: Array, seeds: Array | None = None) -> Array:
        """Returns arc scores [rows, dependent, head] for `states` [rows, length, width]. A root is at position 0."""
        dependents, heads = self.arc_dependent(states, seeds), self.arc_head(states, seeds)
        scores = jnp.einsum(
            "rdw,rhw->rdh",
            self.arc_product(dependents),
            heads,
            precision=precision(self.dtype),
            preferred_element_type=jnp.float32,
        )
        if not self.scores_distance:
            return scores
        by_bucket = self.distance(dependents).astype(jnp.float32)
        by_head = jnp.take_along_axis(by_bucket, _distance_buckets(states.shape[1])[None], axis=-1)
        return scores + jnp.where(positions[:, None, :] == 0, 0, by_head)

    def relations(self, states: Array, heads: Array, seeds: Array | None = None) -> Array:
        """Returns scores [rows, length, relations] for the arcs from `heads` [rows, length], which index the row."""
        chosen = jnp.take_along_axis(self.relation_head(states, seeds), heads[..., None], axis=1)
        chosen = jnp.concatenate([chosen, jnp.ones_like(chosen[..., :1])], axis=-1)
        dependents = self.relation_product(self.relation_dependent(states, seeds))
        dependents = dependents.reshape(*heads.shape, self.relation_count, RELATION_WIDTH + 1)
        return jnp.einsum(
            "rdcw,rdw->rdc", dependents, chosen, precision=precision(self.dtype), preferred_element_type=jnp.float32
        )


def _distance_buckets(length: int) -> Array:
    """Returns [dependent, head]: the bucket of each signed distance, from 0 to twice `_FARTHEST`."""
    distances = np.arange(_FAR + 1)
    coarse = _EXACT + np.floor(3 * np.log2(np.maximum(distances, _EXACT) / _EXACT)).astype(int)
    buckets = jnp.asarray(np.minimum(np.where(distances < _EXACT, distances, coarse), _FARTHEST))
    offsets = jnp.arange(length) - jnp.arange(length)[:, None]
    return _FARTHEST + jnp.sign(offsets) * buckets[jnp.minimum(jnp.abs(offsets), _FAR)]
