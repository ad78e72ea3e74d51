"""Checks that JAX can use the requested device, before any work depends on it."""

import os
import subprocess
import sys

from etils import epy

from glossax.messages import UserError

with epy.lazy_imports():
    import jax

_VARIABLES = ("JAX_PLATFORMS", "JAX_PLATFORM_NAME")  # the environment variables that select JAX's kind of device


def check() -> None:
    """Starts JAX's backends, or raises UserError. From then on, this process holds the accelerators."""
    try:
        jax.devices()
    except (RuntimeError, AssertionError) as error:  # JAX raises AssertionError when CUDA has no GPU
        reason = str(error).strip().partition("\n")[0].partition(" (set JAX_")[0].partition(" (you may need")[0]
        reason = reason[:300].rstrip(".") or "none is visible"
        asked = " and ".join(f"{name}={os.environ[name]}" for name in _VARIABLES if os.environ.get(name))
        what = f"the device that {asked} asks for" if asked else "this machine's accelerator"
        raise UserError(
            f"JAX cannot use {what} ({reason}). Check that the machine has it free and that glossax is installed with "
            "the extra [cuda] or [tpu], or set JAX_PLATFORMS=cpu to do without it"
        ) from None


def check_for_children() -> None:
    """Runs `check` in a subprocess, so that this process leaves the accelerators free for its child processes."""
    if any(os.environ.get(name, "") not in ("", "cpu") for name in _VARIABLES):
        done = subprocess.run([sys.executable, "-P", "-m", __name__], capture_output=True, text=True)
        if done.stdout:
            raise UserError(done.stdout.strip())


def allocate_on_demand() -> None:
    """Stops JAX from reserving 75% of each GPU's memory at once. Call this before JAX starts its backends."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


if __name__ == "__main__":
    try:
        check()
    except UserError as refusal:
        print(refusal)
