"""Messages to the user: the error for their mistakes, and the logger `glossax` for notes, warnings and errors."""

import contextlib
import logging
import math
import sys
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from tqdm import tqdm


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause, with file and line where there is one."""


class LimitError(UserError):
    """An input is larger than a stated limit."""


class _StandardErrorHandler(logging.Handler):
    """Prints each message to standard error, above the progress bar if there is one."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + self.format(record), file=sys.stderr)


LOGGER = logging.getLogger("glossax")
LOGGER.addHandler(_StandardErrorHandler())
# Libraries that use absl give the root logger a handler, which would print each message a second time.
LOGGER.propagate = False
if LOGGER.level == logging.NOTSET:  # a program may have set a level before it imported glossax
    LOGGER.setLevel(logging.INFO)

_warned: ContextVar[set[str]] = ContextVar("warned")


def note(message: str) -> None:
    LOGGER.info(message, stacklevel=2)


def note_once(message: str) -> None:
    """Like `note`, but `each_warning_once` drops its repeats."""
    _log_once(logging.INFO, message)


def warn(message: str, kind: str | None = None) -> None:
    """Warnings of one `kind` count as repeats even if their words differ, as they do for each block of a long file."""
    _log_once(logging.WARNING, message, kind)


def _log_once(level: int, message: str, kind: str | None = None) -> None:
    warned = _warned.get(set())
    if LOGGER.isEnabledFor(level) and (kind or message) not in warned:
        warned.add(kind or message)
        LOGGER.log(level, message, stacklevel=3)


def shows_progress() -> bool:
    return LOGGER.isEnabledFor(logging.INFO)


def progress_bar(**options: Any) -> tqdm:
    """A tqdm bar that is drawn only on a terminal, and only if notes are shown. It disappears when it is closed."""
    return tqdm(disable=None if shows_progress() else True, leave=False, **options)


@contextlib.contextmanager
def silenced(below: int = logging.ERROR) -> Iterator[None]:
    """Hides progress bars, and messages below a level. `each_warning_once` does not count a hidden warning."""
    level = LOGGER.level
    LOGGER.setLevel(max(level, below))
    try:
        yield
    finally:
        LOGGER.setLevel(level)


@contextlib.contextmanager
def hiding(path: str) -> Iterator[None]:
    """Hides the messages that name a temporary file or folder, which would mean nothing to the user."""

    def is_shown(record: logging.LogRecord) -> bool:
        return path not in record.getMessage()

    LOGGER.addFilter(is_shown)
    try:
        yield
    finally:
        LOGGER.removeFilter(is_shown)


@contextlib.contextmanager
def each_warning_once() -> Iterator[None]:
    """Drops repeats of a warning, for work that reads the same data several times."""
    token = _warned.set(set())
    try:
        yield
    finally:
        _warned.reset(token)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def duration(seconds: float) -> str:
    minutes = math.ceil(seconds / 60)
    return f"{minutes / 60:,.1f} hours" if minutes >= 120 else plural(minutes, "minute")


def format_scores(scores: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.{4 if 'loss' in name else 2}f}" for name, value in scores.items())
