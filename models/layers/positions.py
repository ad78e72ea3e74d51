"""Ways for attention to know how far apart two pieces are. They are part of a configuration, so they load without JAX.

`distances` [queries, keys] is a key's place minus a query's. Queries and keys are [rows, length, heads, size].
"""

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from etils import epy

from glossax.models.arrays import Array

if TYPE_CHECKING:
    from glossax.models.config import EncoderConfig

with epy.lazy_imports():
    import flax.linen as nn
    import jax.numpy as jnp

    from glossax.models.layers import dense, products

Project = Callable[[str, Array], Array]  # applies a layer's own `query` or `key` projection


@dataclasses.dataclass(frozen=True)
class Relative:
    adds_scores: ClassVar[bool] = True  # which a fused attention kernel cannot do
    terms: ClassVar[int] = 1  # how many products an attention score adds up, and is scaled for

    def shared(self, config: "EncoderConfig", distances: Array) -> Any:
        """Returns what all layers need. It runs in the module that has the layers, and may make parameters there."""
        return None

    def turned(self, x: Array, positions: Array, is_local: bool) -> Array:
        """Returns queries or keys with their `positions` [rows, length] worked in."""
        return x

    def scores(self, shared: Any, query: Array, key: Array, project: Project) -> Array | None:
        """Returns what to add to a layer's scaled attention scores [rows, heads, queries, keys]."""
        return shared


@dataclasses.dataclass(frozen=True)
class Rotary(Relative):
    """Rotary positions (Su et al. 2021), which pair the two halves of a head."""

    base: float
    local_base: float = 10_000.0  # in layers whose attention is local
    # Llama 3 slows its long waves by a factor, from the first number of turns in its original context to the second.
    slowing: tuple[float, float, float, int] | None = None

    adds_scores = False

    def turned(self, x: Array, positions: Array, is_local: bool) -> Array:
        rates = (self.local_base if is_local else self.base) ** -(jnp.arange(0, x.shape[-1], 2) / x.shape[-1])
        if self.slowing:
            factor, fewest, most, context = self.slowing
            kept = jnp.clip((context * rates / (2 * math.pi) - fewest) / (most - fewest), 0, 1)
            rates *= kept + (1 - kept) / factor
        angles = positions[..., None, None] * rates
        first, second = jnp.split(x, 2, axis=-1)
        cos, sin = jnp.cos(angles), jnp.sin(angles)
        return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1).astype(x.dtype)


@dataclasses.dataclass(frozen=True)
class Alibi(Relative):
    """A fixed penalty on distance, with a slope for each head (Press et al. 2022)."""

    def shared(self, config: "EncoderConfig", distances: Array) -> Array:
        whole = 2 ** math.floor(math.log2(config.heads))
        steps = np.concatenate([np.arange(whole) + 1, np.arange(config.heads - whole) + 0.5])
        return -(2 ** (-8 * steps / whole)).astype(np.float32)[:, None, None] * jnp.abs(distances)


@dataclasses.dataclass(frozen=True)
class Buckets(Relative):
    """A learned score for each head and range of distances (Raffel et al. 2020). Far ranges are wider."""

    count: int
    farthest: int

    def shared(self, config: "EncoderConfig", distances: Array) -> Array:
        count = self.count if config.causal else self.count // 2
        exact, sizes = count // 2, np.arange(self.farthest + 1)
        growth = np.log(np.maximum(sizes, 1).astype(np.float32) / exact) / math.log(self.farthest / exact)
        buckets = np.where(sizes < exact, sizes, np.minimum(exact + (growth * (count - exact)).astype(int), count - 1))
        ahead = np.zeros(self.farthest, int) if config.causal else count + buckets[1:]
        start = nn.initializers.constant(self._start(count, config.heads))
        table = nn.Embed(self.count, config.heads, embedding_init=start, name="relative")
        by_distance = table(np.append(buckets[::-1], ahead))
        return by_distance[jnp.clip(distances, -self.farthest, self.farthest) + self.farthest].transpose(2, 0, 1)

    def _start(self, per_side: int, heads: int) -> np.ndarray:
        """Returns scores [buckets, heads] that fall with distance. Heads lean to the left and to the right in turn.

        Adam moves a score by about its rate in a step, so random scores would take thousands of steps to tell order.
        """
        side, rank = np.divmod(np.arange(self.count)[:, None], per_side)
        slopes = np.geomspace(1, 1 / 8, -(-heads // 2)).repeat(2)[:heads]
        is_other_side = (side != np.arange(heads) % 2) & (per_side < self.count)
        return -slopes * rank * np.where(is_other_side, 3, 1)


@dataclasses.dataclass(frozen=True)
class Disentangled(Relative):
    """Scores of content against distance and of distance against content (He et al. 2021)."""

    span: int  # the table has twice as many rows
    farthest: int  # distances beyond half the span grow logarithmically, to fill it at this one

    terms = 3

    def shared(self, config: "EncoderConfig", distances: Array) -> tuple[Array, Array]:
        middle, sizes = self.span // 2, np.arange(1, 2 * self.farthest + 1)
        if self.farthest > self.span:
            growth = np.log(sizes.astype(np.float32) / middle) / np.log(np.float32((self.farthest - 1) / middle))
            sizes = np.where(sizes <= middle, sizes, np.ceil(growth * (middle - 1)).astype(int) + middle)
        rows = np.clip(self.span + np.concatenate([sizes[::-1], [0], -sizes]), 0, 2 * self.span - 1)
        table = dense.table(config, 2 * self.span, config.width, "relative").embedding
        row_of_pair = jnp.asarray(rows, jnp.int32)[jnp.clip(distances, -len(sizes), len(sizes)) + len(sizes)]
        return dense.layer_norm(config, "relative_norm")(table), row_of_pair

    def scores(self, shared: tuple[Array, Array], query: Array, key: Array, project: Project) -> Array:
        table, row_of_pair = shared

        def against(content: Array, projection: str, rows: Array) -> Array:
            places = project(projection, table).reshape(len(table), *content.shape[2:]).astype(content.dtype)
            exactness = products.precision(content.dtype.name)
            scores = jnp.einsum("rlhd,phd->rhlp", content, places, precision=exactness).astype(jnp.float32)
            return jnp.take_along_axis(scores, rows[None, None], axis=-1, mode="promise_in_bounds")

        both = against(query, "key", row_of_pair) + against(key, "query", row_of_pair.T).swapaxes(2, 3)
        return both * (self.terms * query.shape[-1]) ** -0.5


def sinusoids(count: int, width: int) -> np.ndarray:
    """Returns absolute position embeddings [count, width] with unit variance, in which nearby positions are similar."""
    angles = np.arange(count)[:, None] * np.geomspace(1.5, 0.01, width // 2)
    return (2**0.5 * np.concatenate([np.sin(angles), np.cos(angles)], axis=1)).astype(np.float32)
