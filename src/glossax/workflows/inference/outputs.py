"""Checks that `--output` does not overwrite a file that the same command reads."""

import io
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from glossax.messages import UserError
from glossax.models import huggingface
from glossax.models.onnx import layout
from glossax.report.pages import card
from glossax.storage import files
from glossax.storage.run_layout import RunLayout
from glossax.text.inputs import loading
from glossax.text.sources import locate
from glossax.train.folder import run_folder
from glossax.workflows import model_sources

_MODEL_FILES = (*run_folder.MODEL_FILES, *loading.OLDER_FILES, huggingface.WEIGHTS_INDEX, card.NAME)
_WEIGHTS = ("*.safetensors", "pytorch_model*.bin", *layout.PATTERNS)


def output_file(output: str, input: str, path: Path) -> Path:
    """Returns the path of `output`. Raises UserError if it cannot be written, or if it is the input file.

    `input` is the input as the user named it, which may be `-` for standard input. `path` is the file that is read.
    """
    target = files.output_file(output)
    check_not_input(target, [path])
    if input in locate.STANDARD_INPUT and target.exists() and _feeds_standard_input(target):
        raise UserError(f"cannot write {target}: it is the input; choose another --output")
    return target


def check_not_input(target: Path, inputs: Iterable[Path]) -> None:
    _refuse([target], inputs, "the input")


def check_not_model(source: model_sources.Source, *targets: Path) -> None:
    _refuse(targets, _files_of(source), "part of the model")


def _refuse(targets: Iterable[Path], paths: Iterable[Path], role: str) -> None:
    for path, target in itertools.product(paths, targets):
        if _is_same(target, path):
            raise UserError(f"cannot write {target}: it is {role}, {path}; choose another --output")


def _feeds_standard_input(path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(sys.stdin.fileno()), path.stat())
    except io.UnsupportedOperation:  # a program has replaced `sys.stdin` with a stream that is not a file
        return False


def _is_same(first: Path, second: Path) -> bool:
    """Returns whether two paths name the same file, allowing for links and for file systems that ignore case."""
    if first.exists() and second.exists():
        return first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def _files_of(source: model_sources.Source) -> Iterator[Path]:
    """Yields the paths that `--output` must not overwrite.

    They are the model's files, including missing ones that would be loaded if they existed, and the files of the run
    that it comes from. The same goes for the model that supplies its language adapter.
    """
    folder = source.folder
    yield folder
    yield from (folder / name for name in _MODEL_FILES)
    for pattern in _WEIGHTS:
        yield from folder.glob(pattern)

    for run in map(RunLayout, folder.absolute().parents[:2]):
        if folder.absolute() in (run.model, run.initial) and run.config.exists():
            yield from (run.config, run.results, run.metrics)
            yield from (run.model / name for name in run_folder.MODEL_FILES)
            yield from run.checkpoints.glob("*/**/*")
    if source.adapter and not source.adapts_by_name:
        yield from _files_of(model_sources.find_model(source.adapter))
