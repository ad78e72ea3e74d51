"""Facts about the machine: its peak FLOP/s, instruction set, preferred precision and memory."""

import math
import platform
import re
from pathlib import Path
from typing import TypeAlias

import jax
from jax.sharding import Mesh

from glossax.devices import catalogue

VOLTA, AMPERE = 7.0, 8.0  # the first compute capabilities with fast float16, and with bfloat16

Device: TypeAlias = "jax.Device | catalogue.Chip"  # one that this machine has, or one that a plan is made for

_MEMINFO, _OWN_CGROUP, _CGROUPS = Path("/proc/meminfo"), Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def is_accelerator() -> bool:
    return jax.default_backend() != "cpu"


def describe(mesh: Mesh) -> str:
    axes = ", ".join(f"{axis}={size}" for axis, size in mesh.shape.items())
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return f"{mesh.size} x {mesh.devices.flat[0].device_kind}{hosts} ({axes})"


def peak_flops(mesh: Mesh) -> float | None:
    """Returns the peak FLOP/s of all the mesh's devices together, or None for an unknown kind of device."""
    chip = catalogue.of_kind(mesh.devices.flat[0].device_kind)
    return chip.teraflops * 1e12 * mesh.size if chip else None


def instructions() -> list[str]:
    """Returns the processor's architecture and, on Linux, the extensions of its instruction set."""
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    listed = re.search(r"^(?:flags|Features)\s*:(.*)", text, re.MULTILINE)
    return [platform.machine(), *(listed[1].split() if listed else ())]


def cuda_capability(device: Device) -> float | None:
    """Returns the compute capability of an NVIDIA GPU, or None for any other device.

    The device's name need not contain NVIDIA, so this checks that the capability is a number. AMD's GPUs report a word.
    """
    capability = getattr(device, "compute_capability", None) or ""
    return float(capability) if re.fullmatch(r"\d+\.\d+", capability) else None


def default_dtype() -> str:
    """Returns the dtype in which to predict: bfloat16 on an accelerator that supports it, and otherwise float32.

    It is never float16, in which a model that was not trained in it may overflow.
    """
    return "bfloat16" if is_accelerator() and fastest_dtype(jax.local_devices()[0]) == "bfloat16" else "float32"


def training_dtype(width: int) -> str:
    """Returns the dtype in which to train an encoder of this width.

    On a CPU, bfloat16 is faster only if the processor has instructions for it and the matrix products are large.
    """
    if not is_accelerator():
        return "bfloat16" if width >= 512 and "avx512_bf16" in instructions() else "float32"
    return fastest_dtype(jax.local_devices()[0])


def fastest_dtype(accelerator: Device) -> str:
    capability = cuda_capability(accelerator)
    if capability is None or capability >= AMPERE:
        return "bfloat16"
    return "float16" if capability >= VOLTA else "float32"


def memory_limit() -> float:
    """Returns the bytes that each of this machine's devices may use."""
    if not is_accelerator():
        return _host_memory() / jax.local_device_count()
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 11e9)


def program_bytes(program: jax.stages.Compiled) -> int:
    """Returns the memory that a compiled program needs on each device: its arguments, results and scratch space."""
    if not (sizes := program.memory_analysis()):
        return 0
    new_results = sizes.output_size_in_bytes - sizes.alias_size_in_bytes
    return sizes.argument_size_in_bytes + new_results + sizes.temp_size_in_bytes


def _host_memory() -> float:
    """Returns the bytes of memory and swap that this process may use, within any cgroup limit; infinity off Linux."""
    if not _MEMINFO.exists():
        return math.inf
    kilobytes = dict(re.findall(r"^(\w+):\s*(\d+)", _MEMINFO.read_text(), re.MULTILINE))
    limits = [1024 * int(kilobytes["MemTotal"])]
    groups = re.findall(r"^0::/(.*)", _OWN_CGROUP.read_text(), re.MULTILINE) if _OWN_CGROUP.exists() else []
    for group in map(Path, groups):
        for folder in (group, *group.parents):
            path = _CGROUPS / folder / "memory.max"
            if path.exists() and (text := path.read_text().strip()) != "max":
                limits.append(int(text))
    return min(limits) + 1024 * int(kilobytes["SwapTotal"])
