"""The word feature `layers`: a learned mix of the encoder's layers (Peters et al. 2018)."""

from collections.abc import Mapping, Sequence

import numpy as np
from etils import epy

from glossax.models.arrays import Array, Batch, Params
from glossax.models.model import Labels
from glossax.tasks.features.states import Words
from glossax.text.packing import Arrays

with epy.lazy_imports():
    import flax.linen as nn
    import jax
    import jax.numpy as jnp

    from glossax.models.layers import dense

NAME = "layers"
VECTORS = "vectors"  # the array [length, groups, width] that it reads

# Neighbouring layers are averaged, so that a word's cached vectors take 6 kB at base size.
_GROUPS = 4
_WIDTH = 256

# Adam moves each weight by about the learning rate in a step, which is too slow for a few logits.
_MIX_SPEED = 5


def groups(layers: int) -> list[list[int]]:
    """Returns the numbers of the hidden states in each group."""
    return [group.tolist() for group in np.array_split(np.arange(1, layers + 1), min(layers, _GROUPS))]


def statistics(vectors: Sequence[np.ndarray]) -> Params:
    """Returns the parameters of `embed` that standardise these sentences' vectors."""
    joined = np.concatenate(vectors, dtype=np.float32)
    deviation = joined.std(axis=0)
    # A dimension may hardly vary in a few words, and vary as much as the others in the next.
    return {"mean": joined.mean(axis=0), "scale": 1 / np.maximum(deviation, 0.1 * np.median(deviation) + 1e-6)}


class Layers:
    width = _WIDTH

    def learn_labels(self, words: Words) -> Labels:
        return {}

    def arrays(self, words: Words, indices: Mapping[str, Mapping[str, int]]) -> Arrays:
        return {}  # its array comes from the encoder

    def embed(self, module: "nn.Module", batch: Batch, label_counts: Mapping[str, int], dtype: str) -> Array:
        vectors = batch[VECTORS].astype(jnp.float32)
        # A few dimensions of an encoder's vectors are far larger than the rest. `statistics` evens them out.
        mean = jax.lax.stop_gradient(module.param("mean", nn.initializers.zeros, vectors.shape[-2:]))
        scale = jax.lax.stop_gradient(module.param("scale", nn.initializers.ones, vectors.shape[-2:]))
        shares = nn.softmax(_MIX_SPEED * module.param("logits", nn.initializers.zeros, vectors.shape[-2:-1]))
        mixed = jnp.sum((vectors - mean) * scale * shares[:, None], axis=-2)
        return dense.Dense(_WIDTH, dtype, nn.initializers.glorot_uniform(), name="projection")(mixed)
