"""How glossax speaks to its user: one error type, and notes on standard error."""

import contextlib
import sys
from collections.abc import Iterator, Mapping
from contextvars import ContextVar

from tqdm import tqdm

_warned: ContextVar[set[str]] = ContextVar("warned")


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause, with file and line where there is one."""


def note(message: str) -> None:
    """Print to standard error, above the progress bar if there is one."""
    tqdm.write(message, file=sys.stderr)


def warn(message: str) -> None:
    if message not in (warned := _warned.get(set())):
        warned.add(message)
        note(f"warning: {message}")


@contextlib.contextmanager
def each_warning_once() -> Iterator[None]:
    """For work that makes several runs on the same data."""
    token = _warned.set(set())
    try:
        yield
    finally:
        _warned.reset(token)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def format_scores(scores: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.{4 if 'loss' in name else 2}f}" for name, value in scores.items())
