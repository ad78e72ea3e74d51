"""Finding out that a device is missing before any work depends on it."""

import os
import subprocess
import sys

import jax

from glossax.messages import UserError

_VARIABLES = ("JAX_PLATFORMS", "JAX_PLATFORM_NAME")  # by which a user asks JAX for a kind of device


def check() -> None:
    """Start JAX's backends. This process then holds its accelerators."""
    try:
        jax.devices()
    except (RuntimeError, AssertionError) as error:  # JAX only asserts if it is asked for CUDA and sees no GPU
        reason = str(error).strip().partition("\n")[0].partition(" (set JAX_")[0].partition(" (you may need")[0]
        reason = reason[:300].rstrip(".") or "none is visible"
        asked = " and ".join(f"{name}={os.environ[name]}" for name in _VARIABLES if os.environ.get(name))
        what = f"the device that {asked} asks for" if asked else "this machine's accelerator"
        raise UserError(
            f"JAX cannot use {what} ({reason}). Check that the machine has it free and that glossax is installed with "
            "the extra [cuda] or [tpu], or set JAX_PLATFORMS=cpu to do without it"
        ) from None


def check_for_children() -> None:
    """Like `check`, for a process that must leave the accelerators to those that it starts."""
    if any(os.environ.get(name, "") not in ("", "cpu") for name in _VARIABLES):
        done = subprocess.run([sys.executable, "-P", "-m", __name__], capture_output=True, text=True)
        if done.stdout:
            raise UserError(done.stdout.strip())


def allocate_on_demand() -> None:
    """By default JAX takes 75% of each GPU's memory at once. Call this before it starts its backends."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


if __name__ == "__main__":
    try:
        check()
    except UserError as refusal:
        print(refusal)
