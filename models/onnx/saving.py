"""Writes a model's graphs. Which ones it has is found by watching it predict, so a task need not list them."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from glossax.messages import UserError
from glossax.models import jax_engine
from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.engine import Graph, Groups
from glossax.models.jax_engine import JaxEngine
from glossax.models.onnx import layout, translate
from glossax.models.onnx.builder import Weights
from glossax.text.packing import Arrays


class Call(NamedTuple):
    function: Callable[[Params, Batch], dict[str, Array]]
    params: Params
    example: Arrays
    may_quantize: bool = True


@dataclasses.dataclass(frozen=True)
class Recorder:
    """An engine that runs JAX, and notes in `calls` each graph that it is asked for, by the name of its file."""

    engine: JaxEngine
    calls: dict[str, Call]
    head: str
    member: int | None = None

    pieces_at_once = 1024
    compiles = True
    keeps_vectors = False

    @property
    def devices(self) -> int:
        return self.engine.devices

    def with_head(self, name: str) -> "Recorder":
        return Recorder(self.engine.with_head(name), self.calls, name)

    def with_member(self, number: int) -> "Recorder":
        return Recorder(self.engine.with_member(number), self.calls, self.head, number)

    def run(self, graph: Graph, batch: Arrays) -> Arrays:
        function = functools.partial(jax_engine.outputs, graph.network(), graph.outputs)
        call = Call(function, self.engine.params, batch, may_quantize=self.head != layout.SEGMENTER)
        self.calls[layout.file_name(self.head, self.member, graph)] = call
        return self.engine.run(graph, batch)

    def states(self, config: Backbone, groups: Groups, batch: Arrays) -> np.ndarray:
        return self.engine.states(config, groups, batch)

    def call(self, function: Callable[[Any], Any], batch: Arrays) -> Any:
        raise UserError(f"the head {self.head} predicts with a bare JAX function; to be exported, it must run a Graph")

    def start_fetching(self, results: Any) -> Any:
        return results

    def fetch(self, results: Any) -> Any:
        return self.engine.fetch(results)


def encoder_call(config: Backbone, params: Params) -> Call:
    def states(params: Params, batch: Batch) -> dict[str, Array]:
        return {layout.state_name(layer): own for layer, own in enumerate(config.states(params, batch))}

    return Call(states, params["encoder"], config.blank_batch())


def save(calls: dict[str, Call], folder: Path, quantizes: bool) -> None:
    with (folder / layout.WEIGHTS).open("wb") as file:
        weights = Weights(file, layout.WEIGHTS)
        for name, (function, params, example, may_quantize) in calls.items():
            try:
                graph = translate.to_onnx(function, params, example, weights, quantizes and may_quantize)
            except NotImplementedError as error:
                raise UserError(f"cannot write {name}: glossax has no ONNX form for {error}") from None
            (folder / name).write_bytes(graph.SerializeToString())
