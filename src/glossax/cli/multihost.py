"""Runs a command on every host. Only the leader prints, and a failure on one host ends all."""

import contextlib
import os
import sys
import traceback
from collections.abc import Callable, Sequence
from pathlib import Path

from glossax import messages
from glossax.devices import allocator, discovery, hosts
from glossax.messages import UserError


def run(
    command: Callable[[], None],
    status_of: Callable[[Callable[[], None]], int],
    arguments: Sequence[str],
    is_inference: bool,
) -> int:
    """Runs `command` on this host, and returns the exit status.

    `status_of` calls a function and turns its errors into an exit status. All hosts must have the same `arguments`.
    """

    def run_on_this_host() -> None:
        if is_inference:
            discovery.allocate_on_demand()  # so that inference can share a GPU with a training run
        is_distributed = hosts.wanted() is not None
        if is_distributed:
            allocator.keep_freed_memory()
            hosts.start()
        if not hosts.agree("\0".join(arguments)):
            raise UserError(f"the hosts were given different commands; for each to work alone, set {hosts.COUNT}=1")
        if hosts.is_leader():
            return command()
        # On a TPU slice every worker keeps its messages, since each has its own log and the user may read any of them.
        with (
            Path(os.devnull).open("w") as nowhere,
            contextlib.redirect_stdout(nowhere),
            contextlib.nullcontext() if hosts.is_tpu_vm() else messages.silenced(),
        ):
            return command()

    try:
        status = status_of(run_on_this_host)
    except Exception:
        if not hosts.are_several():
            raise
        traceback.print_exc()
        messages.LOGGER.error("this host has failed, or another has; the same command resumes a run")
        status = 1
    if hosts.are_several() and status not in (0, 130):
        # Exit at once. On a normal exit JAX would wait minutes for the other hosts, which may be waiting for this one.
        sys.stderr.flush()
        os._exit(status)
    return status
