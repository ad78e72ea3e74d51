"""A teacher's probabilities as a student's targets (Hinton et al. 2015).

Only the teacher's likeliest classes are kept. That bounds the memory, and drops the flat tail that label smoothing has
taught it.
"""

import numpy as np
from etils import epy

from glossax.models.arrays import Array
from glossax.text.packing import IGNORE, Arrays

with epy.lazy_imports():
    import jax
    import jax.numpy as jnp

CLASSES, LOGITS = "soft_classes_", "soft_logits_"  # before an output's name, in a segment
IMPOSSIBLE = -1e4  # the logit of a class that is not among the likeliest

_KEPT = 8


def likeliest(name: str, logits: np.ndarray) -> Arrays:
    """Returns the arrays [count, _KEPT] for `logits` [count, classes]. Places that are left over are impossible."""
    classes = np.argsort(-logits, axis=-1, kind="stable")[:, :_KEPT]
    kept = np.maximum(np.take_along_axis(logits, classes, axis=-1) - logits.max(axis=-1, keepdims=True), IMPOSSIBLE)
    missing = ((0, 0), (0, _KEPT - classes.shape[1]))
    return {
        CLASSES + name: np.pad(classes, missing).astype(np.int32),
        LOGITS + name: np.pad(kept, missing, constant_values=IMPOSSIBLE).astype(np.float32),
    }


def restored(name: str, arrays: Arrays, classes: int) -> np.ndarray:
    """Returns logits [count, classes] from the result of `likeliest`."""
    logits = np.full((len(arrays[LOGITS + name]), classes), IMPOSSIBLE, np.float32)
    np.maximum.at(logits, (np.arange(len(logits))[:, None], arrays[CLASSES + name]), arrays[LOGITS + name])
    return logits


def divergence(logits: Array, classes: Array, teacher_logits: Array, gold: Array, temperature: float) -> Array:
    """Returns the KL divergence of the student's `logits` [..., all classes] from the teacher, both softened.

    It is summed over the places where `gold` [...] has a target, and scaled by the square of the temperature, which
    keeps the size of its gradient.
    """
    wanted = jax.nn.log_softmax(teacher_logits / temperature)
    found = jnp.take_along_axis(jax.nn.log_softmax(logits.astype(jnp.float32) / temperature), classes, axis=-1)
    by_place = jnp.sum(jnp.where(teacher_logits > IMPOSSIBLE, jnp.exp(wanted) * (wanted - found), 0), axis=-1)
    return temperature**2 * jnp.sum(jnp.where(gold != IGNORE, by_place, 0))


def binary_divergence(logits: Array, teacher_logits: Array, gold: Array, temperature: float) -> Array:
    """As `divergence`, where each of the labels [..., labels] is a choice of its own between no and yes."""
    student, teacher = (jnp.stack([jnp.zeros_like(own), own], axis=-1) for own in (logits, teacher_logits))
    return divergence(student, jnp.broadcast_to(jnp.arange(2), student.shape), teacher, gold[..., None], temperature)
