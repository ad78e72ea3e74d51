"""Tunes glibc's allocator, from which XLA takes a step's scratch memory on a CPU. Does nothing without glibc."""

import contextlib
import ctypes
import importlib.util
import os
import platform
import resource
import threading
from collections.abc import Iterator

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_WATCH_SECONDS = 0.05

# A peak creeps up for hundreds of steps. Each release has the next step fault all its scratch memory in again.
_NEW_PEAK_KILOBYTES = 32_000


def keep_freed_memory() -> None:
    """Stops glibc from returning each step's buffers to the kernel, which would zero them again for the next step.

    Call this before a second thread allocates memory, and so before JAX first uses a device. Such a thread leaves a
    malloc arena behind, and XLA threads that are assigned to it map their large buffers again at every step.

    An accelerator's host keeps the usual settings. Its many threads would otherwise wait for one lock.
    """
    if _LIBC and not _may_use_accelerator():
        for option, value in ((_M_TRIM_THRESHOLD, -1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            _LIBC.mallopt(option, value)


def _may_use_accelerator() -> bool:
    """Judges by what is installed, since asking JAX would start its threads. GPU support comes as a JAX plugin."""
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        return False
    return any(importlib.util.find_spec(name) for name in ("libtpu", "jax_plugins"))


def release() -> None:
    """Returns the heap's free memory to the kernel."""
    if _LIBC:
        _LIBC.malloc_trim(0)


@contextlib.contextmanager
def watching() -> Iterator[None]:
    """Returns free memory to the kernel whenever the process reaches a new peak.

    glibc often cannot fit an aligned block into the hole that the same block left, and puts it elsewhere. That would
    waste one step's scratch memory, which is 600 MB for a base-size model. A thread watches for it, so that the hole is
    returned before the step has filled its new block.
    """
    if not _LIBC or _may_use_accelerator():
        yield
        return
    is_over = threading.Event()

    def watch() -> None:
        at_release = 0
        while not is_over.wait(_WATCH_SECONDS):
            if (peak := resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) > at_release + _NEW_PEAK_KILOBYTES:
                at_release = peak
                release()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()
