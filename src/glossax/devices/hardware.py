"""Facts about the machine: its peak FLOP/s, instruction set, preferred precision and memory."""

import math
import platform
import re
from pathlib import Path

import jax
from jax.sharding import Mesh

AMPERE = 8.0  # the first compute capability that has bfloat16

_MEMINFO, _OWN_CGROUP, _CGROUPS = Path("/proc/meminfo"), Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


# Dense bf16 TFLOP/s of one JAX device, by `device_kind`. A TPU v3 device is half a chip.
_PEAK_TFLOPS = {
    "TPU v3": 61.5,
    "TPU v4": 275,
    "TPU v5 lite": 197,
    "TPU v5e": 197,
    "TPU v5": 459,
    "TPU v5p": 459,
    "TPU v6 lite": 918,
    "TPU v6e": 918,
    "NVIDIA A100-SXM4-40GB": 312,
    "NVIDIA A100-SXM4-80GB": 312,
    "NVIDIA A100 80GB PCIe": 312,
    "NVIDIA H100 80GB HBM3": 989,
    "NVIDIA H100 PCIe": 756,
    "NVIDIA H200": 989,
}


def describe(mesh: Mesh) -> str:
    axes = ", ".join(f"{axis}={size}" for axis, size in mesh.shape.items())
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return f"{mesh.size} x {mesh.devices.flat[0].device_kind}{hosts} ({axes})"


def peak_flops(mesh: Mesh) -> float | None:
    """Returns the peak FLOP/s of all the mesh's devices together, or None for an unknown kind of device."""
    tflops = _PEAK_TFLOPS.get(mesh.devices.flat[0].device_kind)
    return None if tflops is None else tflops * 1e12 * mesh.size


def instructions() -> list[str]:
    """Returns the processor's architecture and, on Linux, the extensions of its instruction set."""
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    listed = re.search(r"^(?:flags|Features)\s*:(.*)", text, re.MULTILINE)
    return [platform.machine(), *(listed[1].split() if listed else ())]


def cuda_capability(device: jax.Device) -> float | None:
    """Returns the compute capability of an NVIDIA GPU, or None for any other device.

    The device's name need not contain NVIDIA, so this checks that the capability is a number. AMD's GPUs report a word.
    """
    capability = getattr(device, "compute_capability", None) or ""
    return float(capability) if re.fullmatch(r"\d+\.\d+", capability) else None


def default_dtype() -> str:
    """Returns bfloat16 on an accelerator that supports it, and otherwise float32.

    An older GPU would round its inputs to bfloat16, and then compute in float32 anyway.
    """
    if jax.default_backend() == "cpu":
        return "float32"
    capability = cuda_capability(jax.local_devices()[0])
    return "float32" if capability and capability < AMPERE else "bfloat16"


def training_dtype(width: int) -> str:
    """Returns the dtype in which to train an encoder of this width.

    On a CPU, bfloat16 is faster only if the processor has instructions for it and the matrix products are large.
    """
    if jax.default_backend() == "cpu" and width >= 512 and "avx512_bf16" in instructions():
        return "bfloat16"
    return default_dtype()


def check_fits(program: jax.stages.Compiled) -> None:
    """Raises MemoryError if the compiled step needs more memory than this process may use.

    Only a CPU needs the check. An accelerator refuses such a step by itself, whereas Linux grants the memory and later
    kills the process with no message.
    """
    if jax.default_backend() != "cpu" or not (sizes := program.memory_analysis()):
        return
    needed = (sizes.argument_size_in_bytes + sizes.temp_size_in_bytes) * jax.local_device_count()
    if needed > (limit := _host_memory()):
        raise MemoryError(f"a step needs {needed / 1e9:.1f} GB, and this machine allows {limit / 1e9:.1f}")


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
