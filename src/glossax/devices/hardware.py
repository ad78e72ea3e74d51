"""What a run needs to know about the machine under it."""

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
    hosts = f" on {jax.process_count()} hosts" * (jax.process_count() > 1)
    return f"{mesh.size} x {mesh.devices.flat[0].device_kind}{hosts} ({axes})"


def peak_flops(mesh: Mesh) -> float | None:
    """Of all devices together, if they are of a known kind."""
    tflops = _PEAK_TFLOPS.get(mesh.devices.flat[0].device_kind)
    return tflops and tflops * 1e12 * mesh.size


def instructions() -> list[str]:
    """The processor's kind and, on Linux, the extensions of its instruction set."""
    cpuinfo = Path("/proc/cpuinfo")
    listed = cpuinfo.exists() and re.search(r"^(?:flags|Features)\s*:(.*)", cpuinfo.read_text(), re.MULTILINE)
    return [platform.machine(), *(listed[1].split() if listed else ())]


def cuda_capability(device: jax.Device) -> float | None:
    """The compute capability of an NVIDIA GPU. Its name need not say NVIDIA, and AMD's GPUs give a word here."""
    capability = getattr(device, "compute_capability", None) or ""
    return float(capability) if re.fullmatch(r"\d+\.\d+", capability) else None


def default_dtype() -> str:
    """bfloat16 on an accelerator that has it. An older GPU would round to it, and then compute in float32 anyway."""
    if jax.default_backend() == "cpu":
        return "float32"
    return "bfloat16" if (cuda_capability(jax.local_devices()[0]) or AMPERE) >= AMPERE else "float32"


def training_dtype(width: int) -> str:
    """On a CPU, bfloat16 pays only where there are instructions for it and the products are large."""
    if jax.default_backend() == "cpu" and width >= 512 and "avx512_bf16" in instructions():
        return "bfloat16"
    return default_dtype()


def check_fits(program: jax.stages.Compiled) -> None:
    """Raise MemoryError for a step that would need more memory than this process may have.

    An accelerator refuses such a step by itself. Linux grants the memory, and later kills the process without a word.
    """
    if jax.default_backend() != "cpu" or not (sizes := program.memory_analysis()):
        return
    needed = (sizes.argument_size_in_bytes + sizes.temp_size_in_bytes) * jax.local_device_count()
    if needed > (limit := _host_memory()):
        raise MemoryError(f"a step needs {needed / 1e9:.1f} GB, and this machine allows {limit / 1e9:.1f}")


def _host_memory() -> float:
    """Bytes of memory and swap, or less in a container or a job that has a limit. It is known only on Linux."""
    if not _MEMINFO.exists():
        return math.inf
    kilobytes = dict(re.findall(r"^(\w+):\s*(\d+)", _MEMINFO.read_text(), re.MULTILINE))
    limits = [1024 * int(kilobytes["MemTotal"])]
    groups = re.findall(r"^0::/(.*)", _OWN_CGROUP.read_text(), re.MULTILINE) if _OWN_CGROUP.exists() else []
    for group in map(Path, groups):
        paths = [_CGROUPS / folder / "memory.max" for folder in (group, *group.parents)]
        limits += [int(text) for path in paths if path.exists() and (text := path.read_text().strip()) != "max"]
    return min(limits) + 1024 * int(kilobytes["SwapTotal"])
