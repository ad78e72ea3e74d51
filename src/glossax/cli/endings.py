"""The last lines of a command: where its result is, and the command that usually comes next."""

import argparse
import shlex
from collections.abc import Callable
from pathlib import Path

from glossax.messages import note
from glossax.storage.run_layout import RunLayout

Steps = Callable[[argparse.Namespace], list[str]]

_TRAIN = "--config.data.train=FILE"
_NEW_RUN = "--workdir=FOLDER"

_BYTES_WORTH_DELETING = 50e6


def _predict(args: argparse.Namespace) -> list[str]:
    return ["predict", f"--model={args.workdir}", "--input=FILE"]


def _after_export(args: argparse.Namespace) -> list[str]:
    return ["serve", f"--model={args.output}"] if args.format == "onnx" else []


def _after_project(args: argparse.Namespace) -> list[str]:
    preset = args.task or ("ud" if args.output.lower().endswith(".conllu") else "TASK")
    return ["finetune", f"--config={preset}", f"--config.data.train={args.output}", _NEW_RUN]


_NEXT: dict[str, Steps] = {
    "clean": lambda args: ["adapt", f"--config.data.raw={args.output}", _TRAIN, _NEW_RUN],
    "align": lambda args: [
        "project",
        "--source=ANNOTATED",
        f"--target={args.target}",
        f"--links={args.output}",
        "--output=FILE",
    ],
    "project": _after_project,
    "vectors": lambda args: ["finetune", "--config=ud", f"--config.data.vectors={args.output}", _TRAIN, _NEW_RUN],
    "pretrain": lambda args: ["finetune", "--config=ud", f"--config.model={args.workdir}", _TRAIN, _NEW_RUN],
    "finetune": _predict,
    "adapt": _predict,
    "select": lambda args: [
        "finetune",
        "--config=TASK",
        f"--config.model={args.model}",
        f"{_TRAIN},CORRECTED",
        _NEW_RUN,
    ],
    "distill": lambda args: [
        "export",
        f"--model={args.workdir}",
        "--format=onnx",
        "--quantize=int8",
        "--output=FOLDER",
    ],
    "export": _after_export,
}


def say(args: argparse.Namespace, result: str, place: str | None) -> None:
    """`result` names what the command wrote to `place`. One that went to standard output needs no ending."""
    if place is None:
        return
    note(f"{result}: {place}")
    if words := _NEXT.get(args.command, lambda _: [])(args):
        note(f"next: {shlex.join(['glossax', *words])}")


def say_of_run(args: argparse.Namespace) -> None:
    checkpoints = RunLayout(Path(args.workdir).expanduser()).checkpoints
    size = sum(path.stat().st_size for path in checkpoints.rglob("*") if path.is_file())
    if size >= _BYTES_WORTH_DELETING:
        note(f"{checkpoints} has {size / 1e6:,.0f} MB; delete it unless you want {args.workdir}@STEP")
    say(args, "model", args.workdir)
