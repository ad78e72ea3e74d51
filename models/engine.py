"""The interface between a task and whatever computes its networks: JAX, or ONNX Runtime."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.text.packing import Arrays

Groups = Sequence[Sequence[int]]  # of hidden states


class Form(NamedTuple):
    """How word vectors are returned."""

    is_half: bool = False  # in float16
    is_single: bool = False  # without the axis of groups, of which there is one


class Network(NamedTuple):
    """A pure function of a model's parameters and a batch. Equal networks share a compiled program."""

    function: Callable[[Any, Params, Batch], dict[str, Array]]
    setting: Hashable  # its first argument, such as a Flax module

    def __call__(self, params: Params, batch: Batch) -> dict[str, Array]:
        return self.function(self.setting, params, batch)


class Graph(NamedTuple):
    """Some outputs of one of a head's networks. An ONNX export has a file for each graph that prediction runs."""

    name: str
    outputs: tuple[str, ...]
    network: Callable[[], Network]  # called only by JAX, so that ONNX Runtime needs no Flax


class Engine(Protocol):
    """Takes NumPy arrays. It may return before it has computed its results, which `fetch` then waits for."""

    @property
    def devices(self) -> int:
        """The rows of a batch must be a multiple of this."""

    @property
    def pieces_at_once(self) -> int:
        """The size of a batch that keeps one device busy."""

    @property
    def compiles(self) -> bool:
        """Whether each new shape of batch costs a compilation."""

    @property
    def keeps_vectors(self) -> bool:
        """Whether vectors are best left on the devices between networks. If so, it is a `KeepingEngine`."""

    def with_head(self, name: str) -> "Engine":
        """Returns the engine for one of the model's heads."""

    def with_member(self, number: int) -> "Engine":
        """Returns the engine for one network of the head's ensemble."""

    def run(self, graph: Graph, batch: Arrays) -> Arrays: ...

    def states(self, config: Backbone, groups: Groups, batch: Arrays) -> np.ndarray:
        """Returns the mean of each group of the encoder's hidden states, as [rows, length, groups, width]."""

    def call(self, function: Callable[[Any], Any], batch: Arrays) -> Any:
        """Runs any JAX function on the batch. Only JAX can do this."""

    def start_fetching(self, results: Any) -> Any:
        """Begins to copy the results to the host, and returns them."""

    def fetch(self, results: Any) -> Any:
        """Returns the results of `run`, `states` or `call` as NumPy arrays."""


class KeepingEngine(Engine, Protocol):
    def pooled(self, config: Backbone, groups: Groups, batch: Arrays, form: Form) -> Any:
        """As `states`, pooled: the batch's `pooled_at` has each piece's new place in its segment, or -1."""

    def gathered(self, table: Any, places: np.ndarray, others: Any | None) -> Any:
        """Returns the vectors of `table` [rows, length, ...] at `places`, and at negative places `others` or zeros."""
