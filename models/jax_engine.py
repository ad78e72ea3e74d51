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
from glossax.models.engine import Graph, Groups, Network
from glossax.models.inference import Runner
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

    def with_head(self, name: str) -> "JaxEngine":
        return self._with(self.params["head"][name]) if self.has_several_heads else self

    def with_member(self, number: int) -> "JaxEngine":
        return self._with(jax.tree.map(operator.itemgetter(number), self.params["head"]))

    def run(self, graph: Graph, batch: Arrays) -> Arrays:
        return self.call(functools.partial(outputs, graph.network(), graph.outputs, self.params), batch)

    def states(self, config: Backbone, groups: Groups, batch: Arrays) -> np.ndarray:
        run = functools.partial(_mean_states, config, tuple(map(tuple, groups)), self.params["encoder"])
        return self.call(run, batch)

    def call(self, function: Callable[[Any], Any], batch: Arrays) -> Any:
        results = function(placement.to_devices(batch, self.row_sharding))
        return results if hosts.are_several() else jax.copy_to_host_async(results)

    def fetch(self, results: Any) -> Any:
        return placement.to_host(results)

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
