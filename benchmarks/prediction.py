"""Times models that tag and parse on one core, beside UDPipe 1 trained on the same treebank, and plots LAS by speed.

python benchmarks/prediction.py --train=train.conllu --dev=dev.conllu --test=test.conllu --workdir=runs/speed \
    Default=runs/ud Student=student-onnx

Each system turns the test file's words into CoNLL-U. Start-up is timed apart, as a whole command on one sentence.
"""

import argparse
import functools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import timing
from matplotlib import ticker
from matplotlib.figure import Figure
from segmentation import udpipe_sentences
from udtools import udeval
from ufal import udpipe

import glossax
from glossax.tasks.task import Request
from glossax.text import conllu
from glossax.workflows import model_sources
from glossax.workflows.inference import predict

PEER = "UDPipe 1"


def with_udpipe(args: argparse.Namespace, path: Path, words: Path, output: Path) -> timing.Turn:
    if not path.exists():
        data = map(udpipe_sentences, (args.train, args.dev))
        path.write_bytes(udpipe.Trainer.train("morphodita_parsito", *data, "none", "", ""))
    model = udpipe.Model.load(str(path))

    def turn() -> float:
        pipeline = udpipe.Pipeline(model, "conllu", "", "", "conllu")
        output.write_text(pipeline.process(words.read_text(encoding="utf-8")), encoding="utf-8")
        return 1

    return turn


def with_glossax(name: str, words: Path, output: Path) -> timing.Turn:
    source = model_sources.find_to_run(name)
    head, task = predict.choose_task(source.heads, name, None)
    runner = predict.load_runner(source).with_head(head)

    def turn() -> float:
        predicted = predict.predict_all(task, runner, list(task.read_input(words, Request())))
        output.write_text("".join(task.write(predicted)), encoding="utf-8")
        return 1

    return turn


def seconds_to_start(name: str, sentence: Path) -> float:
    command = [sys.executable, "-m", "glossax", "predict", f"--model={name}", f"--input={sentence}"]
    run = functools.partial(subprocess.run, command, check=True, capture_output=True)
    run()  # fills the caches
    start = time.perf_counter()
    run()
    return round(time.perf_counter() - start, 2)


def megabytes(path: Path) -> float:
    return round(sum(file.stat().st_size for file in ([path] if path.is_file() else path.iterdir())) / 1e6, 1)


def plot(report: dict[str, dict], path: Path) -> None:
    figure = Figure(figsize=(9, 4), layout="constrained")
    axes = figure.subplots()
    for name, own in report.items():
        place = own["words_per_second"]["median"], own["las"]
        axes.plot(*place, "s" if name == PEER else "o", markersize=8, label=f"{name}, {own['megabytes']:,.0f} MB")
    axes.set(xscale="log", xlabel="Words a second, on one core", ylabel="Test LAS")
    axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.xaxis.set_minor_formatter(ticker.NullFormatter())
    axes.grid(alpha=0.3, which="both")
    figure.legend(frameon=False, loc="outside right upper")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "dev", "test", "workdir"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("models", nargs="*", metavar="NAME=MODEL")
    args = parser.parse_args()
    args.workdir.mkdir(parents=True, exist_ok=True)
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    models = dict(entry.split("=", 1) for entry in args.models)
    bare = [conllu.Sentence.from_words(one.words, path="", line_number=1) for one in conllu.read(args.test)]
    (words := args.workdir / "words.conllu").write_text(conllu.to_text(bare), encoding="utf-8")
    (sentence := args.workdir / "sentence.conllu").write_text(conllu.to_text(bare[:1]), encoding="utf-8")
    outputs = {name: args.workdir / f"{number}.conllu" for number, name in enumerate([PEER, *models])}
    peer = args.workdir / "parser.udpipe"

    with glossax.quiet():
        turns = {PEER: with_udpipe(args, peer, words, outputs[PEER])}
        turns |= {name: with_glossax(model, words, outputs[name]) for name, model in models.items()}
        rates = timing.rates(turns, args.rounds)

    report = {}
    for name, output in outputs.items():
        gold = conllu.read(args.test)  # with its multiword tokens, which the scorer compares the text by
        columns = ({key: one.column(key) for key in ("upos", "head", "deprel")} for one in conllu.read(output))
        output.write_text(conllu.to_text(map(conllu.Sentence.with_columns, gold, columns)), encoding="utf-8")
        scores = udeval.evaluate(udeval.load_conllu_file(str(args.test)), udeval.load_conllu_file(str(output)))
        report[name] = {
            "upos": round(100 * scores["UPOS"].f1, 2),
            "las": round(100 * scores["LAS"].f1, 2),
            "words_per_second": timing.spread(np.round(rates[name] * sum(map(len, bare)))),
            "times_udpipe": timing.spread(rates[name] / rates[PEER]),
            "megabytes": megabytes(peer if name == PEER else model_sources.find_to_run(models[name]).folder),
        }
        if name != PEER:
            report[name]["times_first_model"] = timing.spread(rates[name] / rates[next(iter(models))])
            report[name]["seconds_to_start"] = seconds_to_start(models[name], sentence)
    plot(report, args.workdir / "speed.png")
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
