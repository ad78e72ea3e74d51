"""Compares glossax with PyTorch and transformers on the same treebank and model. They alternate, as whole commands.

finetune  an epoch on 200 sentences; the rate leaves out the first two steps, which may compile
mlm       twelve steps of MLM-tuning on the treebank's text
predict   300 sentences, tree decoding included, once the model is loaded and warm
command   three epochs on 300 sentences with 50 for dev, timed from start to exit, with an empty compilation cache
start     `predict` on one sentence, the second time; and `--help`
"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from timing import spread

from glossax.configs.common import MBERT
from glossax.text import conllu
from glossax.text.sources import locate

HERE = Path(__file__).parent
JOBS = ("finetune", "mlm", "predict", "command", "start")
FORMS = ("padded", "tuned")

# The allocator settings that glossax applies to itself. The tuned peer gets them too.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_ARENA_MAX": "1", "MALLOC_TRIM_THRESHOLD_": str(2**36)}

Figures = dict[str, float]


class Finished(NamedTuple):
    output: str
    figures: Figures


def run(*arguments: object, **environment: str) -> Finished:
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        command = [sys.executable, *map(str, arguments)]
        process = subprocess.Popen(command, stdout=output, stderr=errors, env=os.environ | environment)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
        peak = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
        return Finished(output.read(), {"seconds": seconds, "peak_gib": peak})


class Bench:
    """Each public method runs one round of a job, and returns the figures of each implementation by name."""

    def __init__(self, args: argparse.Namespace, folder: Path) -> None:
        self._model, self._folder, self._scale, self._forms = args.model, folder, args.scale, args.peers
        self._sentences = list(conllu.iterate(locate.one_file(args.treebank)))
        self.machine: dict[str, Any] = self._own("machine", args.model)
        self._rows = 4 if self.machine["device"] == "cpu" else 32
        self._scale *= self._rows / 4

    def finetune(self) -> dict[str, Figures]:
        results = {"glossax": self._finetune(200, 1)}
        results |= {form: self._peer_finetune(form, 200, 1) for form in self._forms}
        return self._with_percent_of_product_rate(results, "training", self.machine["flops_a_piece"])

    def mlm(self) -> dict[str, Figures]:
        text = self._part(len(self._sentences))
        own = self._train("pretrain", "mlm_tune", {"data.train": text, "data.dev": self._part(10), "train.steps": 12})
        peers = {form: self._peer("mlm", form, "training", input=text, steps=12) for form in self._forms}
        return {
            name: {"pieces_per_second": one["pieces_per_second"], "peak_gib": one["peak_gib"]}
            for name, one in ({"glossax": own} | peers).items()
        }

    def predict(self) -> dict[str, Figures]:
        model, text = self._trained(), self._part(300)
        if self._forms and not (self._folder / "model.pt").exists():
            self._peer_finetune("tuned", 60, 1)
        results = {"glossax": {"pieces_per_second": self._own("prediction_rate", model, text)}}
        for form in self._forms:
            results[form] = {
                "pieces_per_second": self._peer("predict", form, "prediction", input=text)["pieces_per_second"]
            }
        return self._with_percent_of_product_rate(results, "prediction", self.machine["flops_a_piece"] / 3)

    def command(self) -> dict[str, Figures]:
        shutil.rmtree(self._folder / "cache", ignore_errors=True)
        return {"glossax": self._finetune(300, 3), "tuned": self._peer_finetune("tuned", 300, 3)}

    def start(self) -> dict[str, Figures]:
        (text := self._folder / "one.txt").write_text(" ".join(self._sentences[0].words))
        predict = ("predict", f"--model={self._trained()}", f"--input={text}")
        self._glossax(*predict)
        return {"predict": self._glossax(*predict), "help": self._glossax("--help")}

    def _with_percent_of_product_rate(self, results: dict[str, Figures], use: str, flops: float) -> dict[str, Figures]:
        ceiling = self._own("product_rate", self.machine["precision"][use]) / flops
        return {
            name: one | {"percent_of_product_rate": 100 * one["pieces_per_second"] / ceiling}
            for name, one in results.items()
        }

    def _part(self, count: int) -> Path:
        """Writes the treebank's first `count` sentences, times the scale, to a file and returns its path."""
        path = self._folder / f"{count}.conllu"
        path.write_text(conllu.to_text(self._sentences[: max(round(count * self._scale), 1)]))
        return path

    def _trained(self) -> Path:
        if not (self._folder / "ud_plain").exists():
            self._finetune(60, 1)
        return self._folder / "ud_plain"

    def _finetune(self, count: int, epochs: int) -> Figures:
        keys = {"data.train": self._part(count), "data.dev": self._part(50), "train.epochs": epochs}
        return self._train("finetune", "ud_plain", keys | {"head.morphology": False})

    def _peer_finetune(self, form: str, count: int, epochs: int) -> Figures:
        return self._peer("finetune", form, "training", input=self._part(count), dev=self._part(50), epochs=epochs)

    def _train(self, command: str, preset: str, keys: dict[str, Any]) -> Figures:
        shutil.rmtree(workdir := self._folder / preset, ignore_errors=True)
        keys = keys | {"model": self._model, "train.batch_size": self._rows, "train.log_every": 1}
        flags = [f"--config.{key}={value}" for key, value in keys.items()]
        figures = self._glossax(command, f"--config={preset}", f"--workdir={workdir}", *flags)
        lines = list(map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines()))
        rates = np.array([line["tokens_per_second"] for line in lines])
        return figures | {"pieces_per_second": 1 / float(np.mean(1 / rates[min(2, len(rates) - 1) :]))}

    def _glossax(self, *arguments: str) -> Figures:
        return run("-m", "glossax", *arguments, GLOSSAX_CACHE=str(self._folder / "cache")).figures

    def _own(self, *arguments: object) -> Any:
        return json.loads(run(HERE / "own.py", *arguments).output)

    def _peer(self, job: str, form: str, use: str, **flags: object) -> Figures:
        flags |= {"form": form, "model": self._model, "rows": self._rows, "folder": self._folder}
        flags |= {"precision": self.machine["precision"][use]}
        words = [f"--{name}={value}" for name, value in flags.items()]
        output, figures = run(HERE / "peer.py", job, *words, **(ALLOCATOR if form == "tuned" else {}))
        return figures | {"pieces_per_second": float(output)}


def summary(rounds: list[dict[str, Figures]]) -> dict[str, dict[str, Figures]]:
    """Returns each figure's median and range over the rounds, including glossax's speed-up over each peer."""
    columns: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for results in rounds:
        for name, figures in results.items():
            ratios = {}
            if name in FORMS:
                ratios["glossax_times_rate"] = results["glossax"]["pieces_per_second"] / figures["pieces_per_second"]
                if "seconds" in figures:
                    ratios["glossax_times_whole"] = figures["seconds"] / results["glossax"]["seconds"]
            for figure, value in (figures | ratios).items():
                columns[name][figure].append(value)
    return {name: {key: spread(np.array(one)) for key, one in own.items()} for name, own in columns.items()}


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return f"{os.cpu_count()} x {named[1] if named else platform.processor()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--treebank", default="ud:wo_wtb/train", help="a CoNLL-U file")
    parser.add_argument("--model", default=MBERT, help="a hub id or a Hugging Face folder")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--peers", nargs="*", choices=FORMS, default=FORMS, help="`command` always has the tuned one")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--scale", type=float, default=1, help="multiplies the numbers of sentences (a GPU multiplies them by 8 more)"
    )
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args, Path(folder))
        print(json.dumps({"processor": processor()} | bench.machine), flush=True)
        for job in args.jobs:
            print(json.dumps({job: summary([getattr(bench, job)() for _ in range(args.rounds)])}), flush=True)


if __name__ == "__main__":
    main()
