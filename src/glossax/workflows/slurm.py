"""Slurm's options, as the flag `--sbatch` gives them."""

import shutil

from glossax.messages import UserError

_DEFAULTS = {"time": "4:00:00", "mem-per-cpu": "8G"}


def options(text: str | None) -> dict[str, str]:
    """Parses a text such as `partition=cpu,time=2:00:00`."""
    items = (item.strip().removeprefix("--").partition("=") for item in (text or "").split(","))
    given = {name: value for name, _, value in items if name}
    if not all(f"{name}{value}".isprintable() for name, value in given.items()):
        raise UserError("--sbatch must be one line of NAME=VALUE, with commas between")
    if not given.get("partition"):
        raise UserError("--executor=slurm needs a partition, as in --sbatch=partition=cpu,time=2:00:00")
    # Slurm refuses two ways to ask for memory.
    has_memory = any(name.startswith("mem") for name in given)
    return {name: value for name, value in _DEFAULTS.items() if not (has_memory and name.startswith("mem"))} | given


def check_available() -> None:
    if not shutil.which("sbatch"):
        raise UserError("--executor=slurm needs sbatch; run it on the cluster's login node")
