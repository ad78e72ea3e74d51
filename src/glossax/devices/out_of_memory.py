"""Recognises out-of-memory errors and suggests a remedy. Imports no JAX, so that the command line can use it."""

import errno
import re

IN_TRAINING = (
    "Raise train.accumulation or set train.remat=true, and run the command again. "
    "If the model itself is too large, choose a smaller one, or share it among devices with mesh.fsdp"
)
_OTHERWISE = "Close other programs that use it, or choose a smaller model or a machine with more memory"

# XLA's status is RESOURCE_EXHAUSTED on an accelerator, and may be INTERNAL on a CPU.
_XLA_WORDS = re.compile(r"RESOURCE_EXHAUSTED|out of memory|std::bad_alloc", re.IGNORECASE)


def shortage(error: BaseException | None) -> BaseException | None:
    """Returns the out-of-memory error that `error` is, or that it was raised from. Returns None if there is none."""
    while error is not None and not _is_failed_allocation(error):
        error = error.__cause__ or error.__context__
    return error


def explain(error: BaseException, is_training: bool) -> str | None:
    """Returns a one-line message with the cause and the remedy, or None if `error` has nothing to do with memory."""
    if (cause := shortage(error)) is None:
        return None
    detail = str(cause).strip().partition("\n")[0].removeprefix("RESOURCE_EXHAUSTED: ")[:200].rstrip(".")
    remedy = IN_TRAINING if is_training else _OTHERWISE
    return f"memory ran out ({detail}). {remedy}" if detail else f"memory ran out. {remedy}"


def _is_failed_allocation(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    # JAX raises a ValueError for some allocations. So does tensorstore for a full disk or quota, with the same status.
    if isinstance(error, ValueError):
        return str(error).startswith("RESOURCE_EXHAUSTED") and bool(re.search("memory|allocat", str(error)))
    if type(error).__name__ == "JaxRuntimeError":
        return bool(_XLA_WORDS.search(str(error)))
    return isinstance(error, MemoryError)
