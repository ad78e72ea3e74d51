"""Moving arrays between the host and devices that may belong to several hosts."""

from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

ROW_AXES, TENSOR_AXIS = ("data", "fsdp"), "tensor"  # names of the mesh's axes


def to_devices(tree: Any, shardings: Any) -> Any:
    """Puts a tree of arrays on the devices. Each host reads only the parts that its own devices hold."""
    if jax.process_count() == 1:
        return jax.device_put(tree, shardings)

    def place(sharding: jax.sharding.Sharding, value: Any) -> jax.Array:
        if isinstance(value, jax.Array) and not value.is_fully_addressable:
            return jax.device_put(value, sharding)
        return jax.make_array_from_callback(np.shape(value), sharding, np.asarray(value).__getitem__)

    return jax.tree.map(place, jax.tree.broadcast(shardings, tree), tree)


def to_host(tree: Any) -> Any:
    """Gathers a tree of sharded arrays, and returns it as NumPy arrays on every host. All hosts must call this."""

    def gather(value: Any) -> Any:
        is_spread = isinstance(value, jax.Array) and not (value.is_fully_addressable or value.is_fully_replicated)
        return multihost_utils.process_allgather(value, tiled=True) if is_spread else value

    return jax.device_get(jax.tree.map(gather, tree))
