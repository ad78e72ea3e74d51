"""The command line's entry point: it runs a command and returns its exit status."""

import atexit
import functools
import gc
import io
import logging
import os
import sys
from collections.abc import Callable, Sequence

from glossax import installation
from glossax.cli import arguments
from glossax.devices import out_of_memory
from glossax.messages import LOGGER, UserError, note

_TRAINING = ("demo", "pretrain", "finetune", "distill", "adapt", "study")
_INFERENCE = ("predict", "select", "evaluate", "embed", "similarity", "bias")
_ON_EVERY_HOST = ("tokenize", "pretrain", "finetune", "distill", *_INFERENCE)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status.

    The status is 0 for success, 1 for divergence or a system error, 2 for a user's mistake, and 130 if interrupted.
    """
    # Importing and tracing make many objects that last. Collecting as often as usual would take a tenth of a short run.
    gc.set_threshold(100_000, 20, 100)
    atexit.register(gc.freeze)
    parser = arguments.parser()
    words = list(sys.argv[1:] if argv is None else argv)
    args, rest = parser.parse_known_args(words or ["--help"])
    if rest and "config" not in args:
        advice = "; the command to run goes after --" if "arguments" in args else ""
        parser.error(f"unrecognized arguments: {' '.join(rest)}{advice}")
    args.overrides = rest
    logging.getLogger("absl").setLevel(logging.ERROR)  # orbax logs routine events as warnings
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the terminal may lack the letters of the user's data

    status_of = functools.partial(_status, is_training=args.command in _TRAINING)
    if args.command not in _ON_EVERY_HOST or getattr(args, "dry_run", False):
        return status_of(lambda: args.run(args))
    from glossax.cli import multihost

    return multihost.run(lambda: args.run(args), status_of, words, is_inference=args.command in _INFERENCE)


def _status(command: Callable[[], None], is_training: bool) -> int:
    try:
        command()
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has closed the pipe. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except ModuleNotFoundError as error:
        if not (advice := installation.advice(error.name or "")):
            raise
        LOGGER.error(advice)
        return 2
    except Exception as error:
        if advice := out_of_memory.explain(error, is_training):
            LOGGER.error(advice)
            return 1
        if not isinstance(error, UserError | FloatingPointError | OSError):
            raise
        LOGGER.error(str(error))
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt as interrupt:
        note(f"interrupted: {interrupt}" if interrupt.args else "interrupted")
        return 130
    return 0
