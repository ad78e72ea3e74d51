"""The commands and their flags."""

import argparse
import importlib.metadata
from collections.abc import Callable
from typing import Any

from glossax.cli import commands
from glossax.configs import presets_of

Parser = argparse.ArgumentParser

_MODEL = "a hub id, a Hugging Face folder, a run folder, or RUN@STEP"
_SENTENCES = "CoNLL-U, or a sentence a line with spaces between its words"
_COLUMNS = "the text and label columns, by name or number: A,B"


def parser() -> Parser:
    top = Parser(
        prog="glossax", description="Pretrain, adapt and fine-tune text encoders for any language.", allow_abbrev=False
    )
    top.add_argument("--version", action="version", version=f"glossax {importlib.metadata.version('glossax')}")
    group = top.add_subparsers(title="commands", metavar="COMMAND", dest="command", required=True)
    for add in (_training, _prediction, _analysis, _tpu):
        add(group)
    return top


def _command(
    group: Any, name: str, run: Callable[[argparse.Namespace], None], summary: str, /, **required: str
) -> Parser:
    sub: Parser = group.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    sub.set_defaults(run=run)
    for flag, description in required.items():
        sub.add_argument(f"--{flag}", required=True, type=_not_empty, help=description)
    return sub


def _options(sub: Parser, **descriptions: str) -> None:
    for flag, description in descriptions.items():
        sub.add_argument(f"--{flag}", type=_not_empty, help=description)


def _switches(sub: Parser, **descriptions: str) -> None:
    for flag, description in descriptions.items():
        sub.add_argument(f"--{flag}", action="store_true", help=description)


def _precision(sub: Parser) -> None:
    described = "of the model's arithmetic (default: auto, which suits the device)"
    sub.add_argument("--precision", choices=("auto", "float32", "bfloat16"), default="auto", help=described)


def _training(group: Any) -> None:
    def training(name: str, run: Callable[[argparse.Namespace], None], summary: str, more_keys: str = "") -> Parser:
        presets, sub = presets_of(name), _command(group, name, run, summary)
        only = presets[0] if len(presets) == 1 else None
        described = f"{', '.join(presets)}{' (the default)' if only else ''}, or a .py file with get_config()"
        sub.add_argument("--config", required=not only, default=only, type=_not_empty, help=described)
        sub.add_argument(
            "--workdir", required=True, type=_not_empty, help="the run folder; the same command resumes it"
        )
        sub.epilog = (
            "Set any key with --config.KEY=VALUE. The usual ones: model, seed, data.train, data.dev, data.test, "
            f"data.max_length, train.batch_size, train.steps or train.epochs, train.learning_rate. {more_keys}"
        )
        return sub

    sub = _command(group, "demo", commands.demo, "train a small tagger and parser from nothing, offline, in minutes")
    _options(sub, workdir="keep the runs in this folder")

    for sub in (
        training("pretrain", commands.train, "train a masked language model, or continue one on new text"),
        training("finetune", commands.train, "train a model for a task, on annotated data"),
    ):
        _switches(sub, dry_run="check the config, print it as JSON, and stop")

    summary = "find and train the best model for a new language: script, vocabulary and MLM-tuning"
    more_keys = "It also has task, data.raw, hours and compare, and model may list several."
    _switches(training("adapt", commands.adapt, summary, more_keys), dry_run="print the plan, and train nothing")

    summary = "compare many runs: grids, transfer, RANDOM-INIT, checkpoints and probes"
    sub = training("study", commands.study, summary, "A study also has task, seeds, vary.KEY=A,B and tune.KEY=A,B.")
    _switches(sub, dry_run="check the config and list the runs")
    sub.add_argument("--shard", type=_shard, default=(0, 1), metavar="I/N", help="run every Nth cell, from I (0 up)")

    summary = "tokenise a large corpus into the cache, ahead of pretraining and on any machine"
    sub = _command(group, "tokenize", commands.tokenize, summary, config="that of the run to come")
    sub.epilog = "Give it the --config.KEY=VALUE flags of `glossax pretrain`. --config.data.cache says where to write."

    workdir = "the folder of a run or a study, finished or not"
    _command(group, "report", commands.report, "draw report.html again", workdir=workdir)


def _prediction(group: Any) -> None:
    task = "which head, if the model has several (default: its first)"
    adapter = "a model whose language adapter to swap in"

    read = "a file, or - for standard input"
    sub = _command(group, "predict", commands.predict, "annotate a file", model=_MODEL, input=read)
    _options(sub, output="a file in the task's format (default: standard output)")
    _switches(
        sub,
        raw="split running text into sentences and words first",
        complete="keep the annotation that the input already has",
        confidence="add the probability of each prediction",
    )
    _options(sub, task=task, columns=_COLUMNS, adapter=adapter)
    _precision(sub)

    read = "gold files, or text for a language model"
    sub = _command(group, "evaluate", commands.evaluate, "score a model", model=_MODEL, input=read)
    _options(sub, task=task, columns=_COLUMNS, adapter=adapter)
    _switches(sub, json="print JSON")
    _precision(sub)

    files = {"gold": "the right answers", "system": "predictions"}
    sub = _command(group, "score", commands.score, "score predictions", task="such as ud, ner, nli or qa", **files)
    _options(sub, columns=_COLUMNS)
    _switches(sub, json="print JSON")

    summary = "write a vector for each word"
    sub = _command(group, "embed", commands.embed, summary, model=_MODEL, input=_SENTENCES, output="an .npz file")
    sub.add_argument("--layers", type=_numbers, help="hidden states to average, such as 9,10 (default: the last four)")
    sub.add_argument("--pooling", choices=("mean", "first"), default="mean", help="over a word's pieces")
    _precision(sub)

    summary = "write a model in Hugging Face format, with its card"
    _options(_command(group, "export", commands.export, summary, model=_MODEL, output="a folder"), adapter=adapter)


def _analysis(group: Any) -> None:
    task = "read the input as that of this task, or as text"

    sub = _command(
        group,
        "similarity",
        commands.similarity,
        "compare sentences with their translations at each layer",
        model=f"{_MODEL}; or several, with commas between",
        source=_SENTENCES,
        target="files parallel to the source",
    )
    sub.add_argument("--limit", type=int, help="use only the first N sentences")
    sub.add_argument("--kernel", choices=("linear", "rbf"), default="linear", help="of CKA")
    _options(sub, output="a folder for the figures and their report")
    _switches(sub, json="print CKA as JSON", retrieval="print retrieval accuracy, not CKA, in the JSON")

    sub = _command(group, "inspect", commands.inspect, "describe a data set", input="files of any task, or text")
    _options(
        sub,
        model="also say how well its tokenizer reads the data",
        against="also say how far the data is from these files",
        task=task,
        columns=_COLUMNS,
    )
    _switches(sub, json="print JSON")

    sub = _command(
        group,
        "transliterate",
        commands.transliterate,
        "convert text or annotated data to another script",
        scheme="uyghur, sorani, cyrillic, georgian, uroman, or a file with two columns",
        input="a file of any task, or text, or - for standard input",
    )
    _options(sub, output="a file (default: standard output)", task=task, columns=_COLUMNS)


def _tpu(group: Any) -> None:
    summary = "run on a Cloud TPU slice, through preemptions, and delete it at the end"
    tpu = _command(group, "tpu", commands.tpu, summary)
    actions = tpu.add_subparsers(title="actions", metavar="ACTION", dest="action", required=True)

    def action(name: str, summary: str) -> Parser:
        sub = _command(
            actions, name, commands.tpu, summary, name="of the slice", zone="such as us-east5-b", project="its id"
        )
        _switches(sub, dry_run="print the gcloud commands, and run none")
        return sub

    sub = action("launch", "start or resume a run, creating its slice if need be, and watch it")
    _options(
        sub,
        type="of a slice to create, such as v5litepod-16; without it, the slice must exist",
        runtime="its software version (default: the usual one for its type)",
    )
    _switches(
        sub,
        spot="cheaper, and may be preempted",
        queued="ask for it as a queued resource",
        detach="return once the run has started, and do not watch it",
    )
    sub.add_argument("arguments", nargs="*", metavar="COMMAND", help="after --: pretrain or finetune, and its flags")
    action("status", "show the state of a slice and of its run")
    sub = action("logs", "print the end of a worker's log")
    sub.add_argument("--worker", type=int, default=0, help="counting from 0")
    sub.add_argument("--lines", type=int, default=50)
    action("delete", "delete a slice that glossax has created")


def _not_empty(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("needs a value")
    return text


def _numbers(text: str) -> list[int]:
    try:
        return [int(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a comma-separated list of numbers") from None


def _shard(text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal() and int(number) < int(count)):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 0 to N-1")
    return int(number), int(count)
