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
    """The exit status. On a single machine this is just `status_of(command)`."""

    def run_on_this_host() -> None:
        if is_inference:
            discovery.allocate_on_demand()  # so that it can share a GPU with a run
        is_distributed = hosts.wanted() is not None
        if is_distributed:
            allocator.keep_freed_memory()
        if is_distributed or is_inference:
            hosts.start()  # a missing device is found before any download
        if not hosts.agree("\0".join(arguments)):
            raise UserError(f"the hosts were given different commands; for each to work alone, set {hosts.COUNT}=1")
        if hosts.is_leader():
            return command()
        # The workers of a TPU slice have a log each, and the one that a user reads may not be the leader's.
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
        # On a normal exit JAX would wait minutes for the others, which may be waiting for this one.
        sys.stderr.flush()
        os._exit(status)
    return status
