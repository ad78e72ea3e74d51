"""The engine that runs an ONNX export, on the CPU with ONNX Runtime."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import loky
import numpy as np

from glossax.messages import UserError
from glossax.models import huggingface
from glossax.models.backbone import Backbone
from glossax.models.engine import Graph, Groups
from glossax.models.inference import Runner
from glossax.models.model import Model
from glossax.models.onnx import layout
from glossax.storage import files
from glossax.text.inputs import loading
from glossax.text.packing import Arrays

# By default ONNX Runtime sends events to Microsoft under a lasting device id. It reads this variable when it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as errors

_DTYPES = {"tensor(float)": "float32"}  # the others have NumPy's names
_UNREADABLE = (
    errors.Fail,
    errors.InvalidProtobuf,
    errors.InvalidGraph,
    errors.InvalidArgument,
    errors.RuntimeException,
)


class _Sessions(dict[str, onnxruntime.InferenceSession]):
    """Opens each graph when it is first needed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __missing__(self, name: str) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = loky.cpu_count(only_physical_cores=True)  # which heeds a container's limits
        options.add_session_config_entry("session.force_spinning_stop", "1")  # the next graph has its own threads
        options.enable_mem_pattern = False  # it would keep a plan for every shape of batch
        for path in (self.folder / name, self.folder / layout.WEIGHTS):
            if not path.is_file():
                raise UserError(f"{path} is missing; copy the whole folder, or export the model again")
        try:
            self[name] = onnxruntime.InferenceSession(self.folder / name, options, ["CPUExecutionProvider"])
        except _UNREADABLE as error:
            raise UserError(f"{self.folder / name} or its weights cannot be read: {str(error)[:300]}") from None
        return self[name]


@dataclasses.dataclass(frozen=True)
class OnnxEngine:
    sessions: _Sessions
    head: str
    member: int | None = None

    devices = 1
    pieces_at_once = 1024
    compiles = False
    keeps_vectors = False

    def with_head(self, name: str) -> "OnnxEngine":
        return OnnxEngine(self.sessions, name)

    def with_member(self, number: int) -> "OnnxEngine":
        return OnnxEngine(self.sessions, self.head, number)

    def run(self, graph: Graph, batch: Arrays) -> Arrays:
        found = self._run(layout.file_name(self.head, self.member, graph), graph.outputs, batch)
        return dict(zip(graph.outputs, found, strict=True))

    def states(self, config: Backbone, groups: Groups, batch: Arrays) -> np.ndarray:
        names = [[layout.state_name(layer % (config.layers + 1)) for layer in group] for group in groups]
        wanted = tuple({name for group in names for name in group})
        states = dict(zip(wanted, self._run(layout.ENCODER, wanted, batch), strict=True))
        return np.stack([sum(states[name] for name in group) / len(group) for group in names], axis=2)

    def call(self, function: Callable[[Any], Any], batch: Arrays) -> Any:
        raise layout.needs_jax(self.sessions.folder)

    def start_fetching(self, results: Any) -> Any:
        return results

    def fetch(self, results: Any) -> Any:
        return results

    def _run(self, file: str, outputs: tuple[str, ...], batch: Arrays) -> list[np.ndarray]:
        session = self.sessions[file]
        inputs = {
            port.name: batch[port.name].astype(_DTYPES.get(port.type, port.type[len("tensor(") : -1]), copy=False)
            for port in session.get_inputs()
        }
        return session.run([f"output.{name}" for name in outputs], inputs)


def make_runner(folder: Path) -> Runner:
    ours = huggingface.read_glossax_json(folder)
    model = Model(
        config=huggingface.load_config(folder),
        tokenizer=loading.load(folder),
        params={},
        heads=huggingface.read_heads(folder),
        trained_length=ours["trained_length"],
        hf_config=files.read_json(folder / huggingface.CONFIG),
    )
    return Runner(model, OnnxEngine(_Sessions(folder), next(iter(model.heads), "")))


def for_segmenter(folder: Path) -> OnnxEngine:
    return OnnxEngine(_Sessions(folder), layout.SEGMENTER)
