"""The types of parameters and batches, for modules that must also load without JAX."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jax import Array as Array
else:
    Array = Any

Params = dict[str, Any]
Batch = Mapping[str, Array]
