"""The (data, fsdp, tensor) mesh, and how parameters and batches are sharded over it."""

import math
import re
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental import mesh_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from glossax.devices import compilation_cache, hosts, placement
from glossax.devices.placement import ROW_AXES, TENSOR_AXIS
from glossax.messages import UserError

# The first rule that matches a parameter's path gives a mesh axis for each of its dimensions. Consecutive matrix
# products are split as in Megatron-LM, so that each pair needs only one all-reduce.
_RULES = (
    (r"(query|key|value|mlp_in)/kernel$", ("fsdp", "tensor")),
    (r"(output|mlp_out)/kernel$", ("tensor", "fsdp")),
    (r"words/embedding$", ("tensor", "fsdp")),
    (r"embedding$", (None, "fsdp")),
    (r"kernel$", ("fsdp", None)),
)


def make_mesh(fsdp: int = 1, tensor: int = 1) -> Mesh:
    hosts.start()
    compilation_cache.keep()
    return mesh_of(jax.devices(), fsdp, tensor)


def mesh_of(devices: Sequence[jax.Device], fsdp: int, tensor: int) -> Mesh:
    return Mesh(_arranged(devices, fsdp, tensor), (*ROW_AXES, TENSOR_AXIS), axis_types=(AxisType.Auto,) * 3)


def _arranged(devices: Sequence[jax.Device], fsdp: int, tensor: int) -> np.ndarray:
    """Returns the devices as an array [data, fsdp, tensor], in which the last axes have the fastest links.

    Only the `data` axis spans TPU slices. GPUs are numbered node by node, so any axis may span nodes, and `data` is the
    first to do so.
    """
    is_tpu = devices[0].platform == "tpu"
    slices = len({getattr(device, "slice_index", 0) for device in devices}) if is_tpu else 1
    count = len(devices) // slices
    if count % (fsdp * tensor):
        where = " in each slice" if slices > 1 else ""
        raise UserError(
            f"mesh.fsdp={fsdp} times mesh.tensor={tensor} must divide the number of devices, and JAX sees "
            f"{count} x {devices[0].device_kind}{where}. Change those keys, or run on a multiple of {fsdp * tensor}"
        )
    shape = (count // (fsdp * tensor), fsdp, tensor)
    if slices > 1:
        return mesh_utils.create_hybrid_device_mesh(shape, (slices, 1, 1), devices, allow_split_physical_axes=True)
    return mesh_utils.create_device_mesh(shape, devices, allow_split_physical_axes=True)


def narrowed(mesh: Mesh, rows: int) -> Mesh:
    """Returns the mesh without the data-parallel replicas to which a batch of so many rows would give only padding.

    Every replica slows the step's all-reduce. With several hosts the mesh stays whole, since each must take part.
    """
    replicas = math.ceil(rows / mesh.shape["fsdp"])
    if hosts.are_several() or replicas >= mesh.shape["data"]:
        return mesh
    return Mesh(mesh.devices[:replicas], mesh.axis_names, axis_types=mesh.axis_types)


def row_shards(mesh: Mesh) -> int:
    return math.prod(mesh.shape[axis] for axis in ROW_AXES)


def row_sharding(mesh: Mesh) -> NamedSharding:
    return NamedSharding(mesh, PartitionSpec(ROW_AXES))


def state_sharding(tree: Any, mesh: Mesh) -> Any:
    """Returns a sharding for each leaf of the parameters or of the optimiser state.

    The same rules serve both, because the path of a leaf of optimiser state ends in the path of its parameter.
    """

    def sharding(path: tuple[Any, ...], leaf: Any) -> NamedSharding:
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        axes: Sequence[str | None] = next((axes for pattern, axes in _RULES if re.search(pattern, name)), ())
        if axes and "head/" in name and len(leaf.shape) == 3:
            axes = (None, *axes)  # the members of an ensemble are stacked on a first axis
        # A dimension is not sharded unless its size is a multiple of the axis's size.
        fitting = [
            axis if axis and size % mesh.shape[axis] == 0 else None
            for axis, size in zip(axes, leaf.shape, strict=False)
        ]
        return NamedSharding(mesh, PartitionSpec(*fitting))

    return jax.tree.map_with_path(sharding, tree)


def gathered(params: Any, mesh: Mesh) -> Any:
    """Returns the parameters all-gathered along the `fsdp` axis, for use inside a jitted step.

    If the parameters stayed sharded, XLA would gather the activations of the whole batch instead.
    """
    if mesh.shape["fsdp"] == 1:
        return params

    def gather(value: Any, sharding: NamedSharding) -> Any:
        spec = PartitionSpec(*(axis if axis == TENSOR_AXIS else None for axis in sharding.spec))
        return jax.lax.with_sharding_constraint(value, NamedSharding(mesh, spec))

    return jax.tree.map(gather, params, state_sharding(params, mesh))


def place(tree: Any, mesh: Mesh) -> Any:
    return placement.to_devices(tree, state_sharding(tree, mesh))


def bytes_per_device(tree: Any) -> int:
    return sum(math.prod(x.sharding.shard_shape(x.shape)) * x.dtype.itemsize for x in jax.tree.leaves(tree))
