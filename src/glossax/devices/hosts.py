"""Multi-host runs, through JAX's distributed runtime. Every host runs the same command, and only the leader writes."""

import functools
import importlib.util
import os
import re
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from etils import epy

from glossax.devices import discovery
from glossax.messages import UserError

with epy.lazy_imports():
    import jax
    import jax.numpy as jnp
    from jax.experimental import multihost_utils

    from glossax.devices import placement

COUNT, NUMBER, COORDINATOR = "GLOSSAX_HOSTS", "GLOSSAX_HOST", "GLOSSAX_COORDINATOR"


def wanted() -> dict[str, Any] | None:
    """Returns the arguments for `jax.distributed.initialize`, or None if this is an ordinary single machine."""
    count, number, coordinator = map(os.environ.get, (COUNT, NUMBER, COORDINATOR))
    if count == "1":
        return None
    if count or number or coordinator:
        if not (coordinator and f"{count}{number}".isdecimal() and int(number or 0) < int(count or 0)):
            raise UserError(f"several hosts need {COUNT}=N, {NUMBER} from 0 to N-1, and {COORDINATOR}=ADDRESS:PORT")
        return {
            "coordinator_address": coordinator,
            "num_processes": int(count or 0),
            "process_id": int(number or 0),
            "cluster_detection_method": "deactivate",
        }
    # SLURM_NTASKS is also set in a batch script. Only processes that `srun` starts have the SLURM_STEP variables.
    if os.environ.get("SLURM_STEP_NODELIST") and int(os.environ.get("SLURM_NTASKS", 1)) > 1:
        return {"cluster_detection_method": "slurm", "local_device_ids": _own_gpus()}
    return {} if is_tpu_vm() else None


def _own_gpus() -> list[int] | None:
    """Returns this Slurm task's share of the visible GPUs, as indices among them, or None to let JAX choose.

    By default JAX takes the one GPU numbered SLURM_LOCALID. That GPU does not exist if each task sees only its own, and
    the other GPUs stay idle if a node has fewer tasks than GPUs.
    """
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if not listed or os.environ.get("JAX_LOCAL_DEVICE_IDS"):
        return None
    visible = list(range(len(listed.split(","))))
    # 2(x3),1 means two tasks on each of the first three nodes, and one on the fourth.
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ["SLURM_STEP_TASKS_PER_NODE"])
    tasks = [int(count) for count, nodes in runs for _ in range(int(nodes or 1))][int(os.environ["SLURM_NODEID"])]
    if len(visible) < tasks or os.environ.get("SLURM_GPUS_PER_TASK") == str(len(visible)):
        return visible
    share, task = len(visible) // tasks, int(os.environ["SLURM_LOCALID"])
    return visible[task * share : (task + 1) * share]


def is_tpu_vm() -> bool:
    """Returns whether this is a Cloud TPU VM, on which JAX can find the other hosts by itself.

    A notebook with a TPU does not count. It has no metadata server, and sets TPU_SKIP_MDS_QUERY for that reason.
    """
    if os.environ.get("JAX_PLATFORMS") == "cpu" or not importlib.util.find_spec("libtpu"):
        return False
    has_chips = any(Path("/dev").glob("accel*")) or any(Path("/dev/vfio").glob("[0-9]*"))
    return has_chips and ("TPU_SKIP_MDS_QUERY" not in os.environ or "," in os.environ.get("TPU_WORKER_HOSTNAMES", ""))


@functools.cache
def start() -> None:
    """Connects to the other hosts, if there are any, and finds the devices. Call this before using any device."""
    if not jax.distributed.is_initialized() and (arguments := wanted()) is not None:
        # JAX's preemption service would swallow SIGTERM outside the training loop. The loop does not need it, because
        # it makes the hosts agree on a step to stop at.
        jax.config.update("jax_enable_preemption_service", False)
        jax.distributed.initialize(**arguments)
    discovery.check()


def are_several() -> bool:
    """It does not import JAX, which an ONNX model does without."""
    return sys.modules.get("jax") is not None and jax.distributed.is_initialized() and jax.process_count() > 1


def is_leader() -> bool:
    return not are_several() or jax.process_index() == 0


def place() -> tuple[int, int]:
    """Returns this host's index and the number of hosts."""
    return (jax.process_index(), jax.process_count()) if are_several() else (0, 1)


def highest(value: int) -> int:
    """Returns the maximum of `value` over all hosts. Blocks until every host has called it."""
    return int(multihost_utils.process_allgather(np.int32(value)).max()) if are_several() else value


def wait() -> None:
    highest(0)


def agree(text: str) -> bool:
    """Returns whether every host passed the same text."""
    checksum = zlib.crc32(text.encode(errors="replace")) >> 1
    return highest(checksum) == -highest(-checksum)


class DelayedMax:
    """Returns the maximum over hosts of the previous call's value. The delay avoids blocking on the device."""

    def __init__(self, mesh: "jax.sharding.Mesh") -> None:
        self._size = mesh.size
        self._sharding = jax.NamedSharding(mesh, jax.P(mesh.axis_names))
        self._max = jax.jit(jnp.max, out_shardings=jax.NamedSharding(mesh, jax.P()))
        self._pending: Any = 0

    def __call__(self, value: int) -> int:
        if not are_several():
            return value
        per_device = placement.to_devices(np.full(self._size, value, np.int32), self._sharding)
        previous = self._pending
        self._pending = self._max(per_device)
        return int(previous)
