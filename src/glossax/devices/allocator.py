"""Steering glibc's allocator, from which XLA takes a step's scratch memory on a CPU. Elsewhere this does nothing."""

import ctypes
import platform

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Stop each step's buffers from going back to the kernel, which would have to zero them again for the next.

    Call it before any second thread allocates, and so before JAX first touches a device. Such a thread leaves an arena
    behind, and XLA's threads that land in it map their large buffers afresh at each step.
    """
    if _LIBC:
        for option, value in ((_M_TRIM_THRESHOLD, -1), (_M_MMAP_MAX, 0), (_M_ARENA_MAX, 1)):
            _LIBC.mallopt(option, value)


def release() -> None:
    """Give back whatever is free now."""
    if _LIBC:
        _LIBC.malloc_trim(0)


class Watcher:
    """Gives free memory back whenever the heap has grown.

    glibc often cannot fit an aligned block into the hole that the same block left, and takes a new place for it. Each
    time would strand one step's scratch memory, which is 600 MB at base size.
    """

    def __init__(self) -> None:
        self._end = 0

    def check(self) -> None:
        if _LIBC:
            _LIBC.sbrk.restype = ctypes.c_void_p
            if _LIBC.sbrk(ctypes.c_ssize_t(0)) > self._end:
                release()
            self._end = _LIBC.sbrk(ctypes.c_ssize_t(0))
