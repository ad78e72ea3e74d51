"""How glossax speaks to its user: one error type, and notes on standard error."""

import sys
from collections.abc import Mapping

from tqdm import tqdm


class UserError(Exception):
    """A mistake that the user can mend. The message names the cause, with file and line where there is one."""


def note(message: str) -> None:
    """Print to standard error, above the progress bar if there is one."""
    tqdm.write(message, file=sys.stderr)


def warn(message: str) -> None:
    note(f"warning: {message}")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def format_scores(scores: Mapping[str, float]) -> str:
    return "  ".join(f"{name} {value:.{4 if 'loss' in name else 2}f}" for name, value in scores.items())
