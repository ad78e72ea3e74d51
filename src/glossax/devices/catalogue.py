"""The makers' figures for accelerators, and the names by which a user asks about them. Imports no JAX."""

import re
from typing import NamedTuple

from glossax.messages import UserError

CPU, GPU, TPU = "cpu", "gpu", "tpu"

_JAX_SHARE_OF_GPU = 0.75  # what JAX takes of a GPU's memory, by default


class Chip(NamedTuple):
    platform: str
    gibibytes: float
    teraflops: float  # of dense products in half precision
    kinds: tuple[str, ...]  # JAX's `device_kind` for it
    compute_capability: str = ""  # of a GPU, as JAX gives it

    @property
    def usable_bytes(self) -> float:
        return self.gibibytes * 2**30 * (_JAX_SHARE_OF_GPU if self.platform == GPU else 1)


CHIPS = {
    "t4": Chip(GPU, 15, 65, ("Tesla T4",), "7.5"),
    "v100": Chip(GPU, 16, 125, ("Tesla V100-SXM2-16GB",), "7.0"),
    "v100-32": Chip(GPU, 32, 125, ("Tesla V100-SXM2-32GB",), "7.0"),
    "l4": Chip(GPU, 22.5, 121, ("NVIDIA L4",), "8.9"),
    "a100": Chip(GPU, 40, 312, ("NVIDIA A100-SXM4-40GB", "NVIDIA A100-PCIE-40GB"), "8.0"),
    "a100-80": Chip(GPU, 80, 312, ("NVIDIA A100-SXM4-80GB", "NVIDIA A100 80GB PCIe"), "8.0"),
    "h100": Chip(GPU, 79.6, 989, ("NVIDIA H100 80GB HBM3",), "9.0"),
    "h100-pcie": Chip(GPU, 79.6, 756, ("NVIDIA H100 PCIe",), "9.0"),
    "h200": Chip(GPU, 140.4, 989, ("NVIDIA H200",), "9.0"),
    "v3": Chip(TPU, 16, 61.5, ("TPU v3",)),  # to JAX, a device is half a chip
    "v4": Chip(TPU, 32, 275, ("TPU v4",)),
    "v5litepod": Chip(TPU, 16, 197, ("TPU v5 lite", "TPU v5e")),
    "v5p": Chip(TPU, 95, 459, ("TPU v5", "TPU v5p")),
    "v6e": Chip(TPU, 32, 918, ("TPU v6 lite", "TPU v6e")),
}


class Machine(NamedTuple):
    chip: Chip | None  # None for this machine's CPU
    devices: int


def of_kind(device_kind: str) -> Chip | None:
    return next((chip for chip in CHIPS.values() if device_kind in chip.kinds), None)


def name_of(device_kind: str, devices: int) -> str | None:
    """Returns the name that `find` takes for so many of JAX's devices, or None for an unknown kind."""
    for key, chip in CHIPS.items():
        if device_kind in chip.kinds:
            return f"{devices}x{key}" if chip.platform == GPU else f"{key}-{devices * _cores(key)}"
    return None


def find(name: str) -> Machine:
    """Returns the machine called `cpu`, `h100`, `8xh100` or, as gcloud names a slice, `v6e-16`."""
    plain = re.sub(r"\s", "", name.lower()).replace("v5e-", "v5litepod-")
    if plain == CPU:
        return Machine(None, 1)
    gpus = [key for key, chip in CHIPS.items() if chip.platform == GPU]
    tpus = [key for key, chip in CHIPS.items() if chip.platform == TPU]
    if match := re.fullmatch(rf"(?:([1-9]\d{{0,4}})x)?({'|'.join(gpus)})", plain):
        return Machine(CHIPS[match[2]], int(match[1] or 1))
    if match := re.fullmatch(rf"({'|'.join(tpus)})-([1-9]\d{{0,4}})", plain):
        return Machine(CHIPS[match[1]], max(int(match[2]) // _cores(match[1]), 1))
    raise UserError(
        f"unknown device {name!r}; give {CPU}, a GPU ({', '.join(gpus)}), several as in 8xh100, "
        f"or a TPU slice ({', '.join(f'{key}-N' for key in tpus)})"
    )


def _cores(key: str) -> int:
    """Returns how much one of JAX's devices adds to the number in a slice's name, which for some TPUs counts cores."""
    return 2 if key in ("v4", "v5p") else 1
