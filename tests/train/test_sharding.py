"""Meshes over stand-ins for the devices of GPU nodes and TPU slices."""

import dataclasses
import itertools

import jax
import numpy as np
import pytest
from jax._src import xla_bridge

from glossax import UserError
from glossax.devices import sharding


@dataclasses.dataclass(frozen=True)
class Device:
    id: int
    platform: str
    device_kind: str
    slice_index: int
    coords: tuple[int, ...] = ()
    core_on_chip: int = 0
    process_index: int = 0


def gpus(*per_node):
    nodes = [node for node, count in enumerate(per_node) for _ in range(count)]
    return [Device(number, "gpu", "NVIDIA H100 80GB HBM3", node) for number, node in enumerate(nodes)]


def tpus(kind, topology, slices=1):
    places = itertools.product(range(slices), itertools.product(*map(range, topology)))
    return [Device(number, "tpu", kind, index, coords) for number, (index, coords) in enumerate(places)]


@pytest.fixture
def arrange(monkeypatch):
    """The devices of the mesh that glossax makes of these."""

    def run(devices, fsdp, tensor):
        with monkeypatch.context() as patch:
            for module in (jax, xla_bridge):
                patch.setattr(module, "devices", lambda: devices)
            patch.setattr(jax, "device_count", lambda: len(devices))
            arranged = sharding.make_mesh(fsdp, tensor).devices
        assert arranged.shape == (len(devices) // (fsdp * tensor), fsdp, tensor)
        assert set(arranged.flat) == set(devices)
        return arranged

    return run


def slices_of(arranged):
    return np.vectorize(lambda device: device.slice_index)(arranged)


def test_on_two_gpu_nodes_the_data_axis_crosses_first_and_the_tensor_axis_last(arrange):
    assert slices_of(arrange(gpus(4, 4), 2, 2)).tolist() == [[[0, 0], [0, 0]], [[1, 1], [1, 1]]]
    assert slices_of(arrange(gpus(4, 4), 4, 2)).tolist() == [[[0, 0], [0, 0], [1, 1], [1, 1]]]
    assert slices_of(arrange(gpus(2, 1), 1, 1)).ravel().tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("kind", "topology"),
    [
        ("TPU v4", (4, 4, 4)),
        ("TPU v4", (2, 2, 1)),
        ("TPU v5", (4, 4, 4)),
        ("TPU v5p", (2, 2, 4)),
        ("TPU v5 lite", (4, 4, 1)),
        ("TPU v6 lite", (2, 4, 1)),
        ("TPU v6 lite", (4, 4, 1)),
        ("TPU v6 lite", (8, 8, 1)),
    ],
)
def test_every_mesh_that_divides_a_tpu_slice_can_be_made(kind, topology, arrange):
    devices = tpus(kind, topology)
    for fsdp, tensor in itertools.product([1, 2, 4, 8, 16, 32, 64], repeat=2):
        if fsdp * tensor <= len(devices):
            arrange(devices, fsdp, tensor)


def test_only_the_data_axis_crosses_tpu_slices(arrange):
    devices = tpus("TPU v6 lite", (4, 4, 1), slices=2)
    assert [set(group.flat) for group in slices_of(arrange(devices, 8, 1))] == [{0}, {0}, {1}, {1}]
    with pytest.raises(UserError, match="sees 16 x TPU v6 lite in each slice"):
        arrange(devices, 32, 1)


def test_a_mesh_that_the_devices_cannot_give_is_refused_with_what_there_is(arrange):
    with pytest.raises(UserError, match=r"sees 3 x NVIDIA H100 80GB HBM3\. Change those keys"):
        arrange(gpus(3), 2, 1)
