"""The engine that compiles a model's networks with JAX, and runs them on all devices."""

import dataclasses
import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from glossax.devices import hardware, hosts, placement, sharding
from glossax.models.arrays import Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.engine import Form, Graph, Groups, Network
from glossax.models.inference import LARGEST_HALF, Runner
from glossax.models.model import Model
from glossax.text.packing import Arrays


@dataclasses.dataclass(frozen=True)
class JaxEngine:
    params: Params  # on the devices
    row_sharding: jax.sharding.Sharding
    has_several_heads: bool = False

    @property
    def devices(self) -> int:
        return self.row_sharding.num_devices

    @property
    def pieces_at_once(self) -> int:
        return 16384 if hardware.is_accelerator() else 1024

    @property
    def compiles(self) -> bool:
        return True

    @property
    def keeps_vectors(self) -> bool:
        return hardware.is_accelerator() and not hosts.are_several()

    def with_head(self, name: str) -> "JaxEngine":
        return self._with(self.params["head"][name]) if self.has_several_heads else self

    def with_member(self, number: int) -> "JaxEngine":
        return self._with(jax.tree.map(operator.itemgetter(number), self.params["head"]))

    def run(self, graph: Graph, batch: Arrays) -> Arrays:
        return outputs(graph.network(), graph.outputs, self.params, self._placed(batch))

    def states(self, config: Backbone, groups: Groups, batch: Arrays) -> np.ndarray:
        run = functools.partial(_mean_states, config, tuple(map(tuple, groups)), self.params["encoder"])
        return self.call(run, batch)

    def pooled(self, config: Backbone, groups: Groups, batch: Arrays, form: Form) -> Array:
        return _pooled(config, tuple(map(tuple, groups)), form, self.params["encoder"], self._placed(batch))

    def gathered(self, table: Array, places: np.ndarray, others: Any | None) -> Array:
        return _gathered(table, *self._placed((places, others)))

    def call(self, function: Callable[[Any], Any], batch: Arrays) -> Any:
        return function(self._placed(batch))

    def start_fetching(self, results: Any) -> Any:
        return results if hosts.are_several() else jax.copy_to_host_async(results)

    def fetch(self, results: Any) -> Any:
        return placement.to_host(results)

    def _placed(self, batch: Any) -> Any:
        return placement.to_devices(batch, self.row_sharding)

    def _with(self, head: Params) -> "JaxEngine":
        return JaxEngine(self.params | {"head": head}, self.row_sharding)


def make_runner(model: Model, mesh: Mesh, dtype: str) -> Runner:
    params = sharding.place(model.params, mesh)
    placed = dataclasses.replace(model, config=dataclasses.replace(model.config, dtype=dtype), params=params)
    return Runner(placed, JaxEngine(params, sharding.row_sharding(mesh), len(model.heads) > 1))


def on_one_device(head: Params) -> JaxEngine:
    """Returns an engine for a small network that needs no encoder. Each host runs it alone."""
    device = jax.sharding.SingleDeviceSharding(jax.local_devices()[0])
    return JaxEngine({"head": jax.device_put(head, device)}, device)


@functools.partial(jax.jit, static_argnums=(0, 1))
def outputs(network: Network, wanted: tuple[str, ...], params: Params, batch: Batch) -> dict[str, Array]:
    """The compiler removes the work that only the other outputs need."""
    computed = network(params, batch)
    return {name: computed[name] for name in wanted}


@functools.partial(jax.jit, static_argnums=(0, 1))
def _mean_states(config: Backbone, groups: tuple[tuple[int, ...], ...], params: Params, batch: Batch) -> Array:
    states = config.states(params, batch)
    return jnp.stack([jnp.mean(jnp.stack([states[layer] for layer in group]), axis=0) for group in groups], axis=2)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _pooled(config: Backbone, groups: tuple[tuple[int, ...], ...], form: Form, params: Params, batch: Batch) -> Array:
    places, is_pooled = jnp.arange(batch["positions"].shape[1]), (batch["pooled_at"] >= 0) & (batch["segments"] > 0)
    in_row = jnp.where(is_pooled, places - batch["positions"] + batch["pooled_at"], -1)
    is_part = in_row[:, None, :] == places[:, None]
    shares = is_part / jnp.maximum(is_part.sum(axis=-1, keepdims=True), 1)
    vectors = jnp.einsum("rwp,rpgd->rwgd", shares, _mean_states(config, groups, params, batch), precision="highest")
    if form.is_half:
        vectors = jnp.clip(vectors, -LARGEST_HALF, LARGEST_HALF).astype(jnp.float16)
    return vectors[:, :, 0] if form.is_single else vectors


@jax.jit
def _gathered(table: Array, places: Array, others: Array | None) -> Array:
    found = table.reshape(-1, *table.shape[2:])[jnp.maximum(places, 0)]
    return jnp.where(jnp.expand_dims(places >= 0, range(2, found.ndim)), found, 0 if others is None else others)
