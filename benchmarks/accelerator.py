"""Runs every check and benchmark of an accelerator, offline, on random weights and made-up text.

Each is a script of this folder, in a process of its own. One that fails or runs out of time is recorded, and the rest
still run. The results file is rewritten after each. On a CPU, the same scripts run at a small size.
"""

import argparse
import contextlib
import functools
import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import made_up

HERE = Path(__file__).parent

Commands = dict[str, list[object]]  # by name: a script and its arguments


def plan(folder: Path, is_cpu: bool) -> tuple[Commands, Commands]:
    """Writes the data. Returns the checks, which may share the device, and the benchmarks, most important first."""
    made_up.write_text(text := folder / "text.txt", 1000 if is_cpu else 60_000)
    made_up.write_treebank(treebank := folder / "treebank.conllu", 100 if is_cpu else 2400)

    def pretraining(model: str, rows: int, length: int) -> list[str]:
        keys = {"model": model, "data.train": text, "data.max_length": length, "train.batch_size": rows}
        keys |= {"architecture": "camembert", "vocab.size": 500 if is_cpu else 8000, "train.eval_every": 1000}
        return ["--config=camembert_base", *(f"--config.{key}={value}" for key, value in keys.items())]

    small = pretraining("tiny", 4, 128) if is_cpu else pretraining("small", 64, 512)
    large = small if is_cpu else pretraining("base", 32, 512)
    checks: Commands = {
        "arithmetic": ["arithmetic.py", f"--size={'tiny' if is_cpu else 'small'}"],
        "resuming": ["resuming.py", f"--workdir={folder}", f"--steps={40 if is_cpu else 200}", *small],
        "memory": ["memory.py", "pretrain", *large, "--config.train.steps=3", f"--workdir={folder / 'encoder'}"],
    }
    if not is_cpu:
        checks["arithmetic of a parser"] = ["arithmetic.py", "--architecture=modernbert", "--task=ud"]

    peers = ["tuned"] if importlib.util.find_spec("torch") else []
    flags = [f"--treebank={treebank}", f"--model={folder / 'encoder' / 'model'}", "--rounds=1", "--peers", *peers]
    benchmarks: Commands = {
        "pretraining steps": ["throughput.py"],
        "fine-tuning and prediction": ["commands.py", *flags, "--jobs", "finetune", "predict"],
        "default recipe": ["recipe.py", f"--treebank={treebank}"],
        "batches": ["pipeline.py", f"--text={text}", f"--workers={min(max((os.cpu_count() or 1) // 2, 1), 12)}"],
    }
    if is_cpu:
        benchmarks["pretraining steps"] += ["--size=tiny", "--vocab_size=200", "--rounds=1"]
        benchmarks["default recipe"] += ["--width=16", "--steps=2", "--rounds=1"]
        benchmarks["batches"] += ["--rounds=1"]
    return checks, benchmarks


def run(command: list[object], deadline: float, **environment: str) -> dict[str, Any]:
    """Returns whether the script passed, its seconds, the JSON objects that it printed, and any error."""
    started = time.monotonic()
    words = [sys.executable, str(HERE / str(command[0])), *map(str, command[1:])]
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, env=os.environ | environment, start_new_session=True, **pipes) as process:
        try:
            output, errors = process.communicate(timeout=max(deadline - started, 0))
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output, errors = process.communicate()[0], "there was no time left"
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            raise

    result = {"passed": not process.returncode, "seconds": round(time.monotonic() - started)}
    for start in (match.start() for match in re.finditer(r"^{", output, re.MULTILINE)):
        with contextlib.suppress(ValueError):
            result |= json.JSONDecoder().raw_decode(output, start)[0]
    return result | ({"error": errors[-3000:]} if process.returncode else {})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", type=Path, default=Path("build/accelerator.json"))
    parser.add_argument("--minutes", type=float, default=9.5, help="the limit for all of them together")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="fine-tuning needs the model that `memory` trains")
    args = parser.parse_args()

    deadline = time.monotonic() + 60 * args.minutes
    results: dict[str, dict[str, Any]] = {}
    args.output.parent.mkdir(parents=True, exist_ok=True)

    def record(name: str, result: dict[str, Any]) -> None:
        results[name] = result
        args.output.write_text(json.dumps(results, indent=2) + "\n")
        print(f"{name}: {'passed' if result['passed'] else 'FAILED'} in {result['seconds']} s", flush=True)

    with tempfile.TemporaryDirectory(prefix="glossax-") as scratch:
        os.environ |= {"GLOSSAX_CACHE": f"{scratch}/cache", "HF_HUB_OFFLINE": "1"}
        record("device", run(["own.py", "device"], deadline))
        platform = results["device"].get("platform", "cpu")
        checks, benchmarks = (
            {name: command for name, command in commands.items() if name in (args.only or commands)}
            for commands in plan(Path(scratch), platform == "cpu")
        )
        # The checks mostly compile. Only one process at a time can use a TPU.
        with ThreadPoolExecutor({"gpu": 4, "cpu": 2}.get(platform, 1)) as pool:
            sharing = functools.partial(run, deadline=deadline, XLA_PYTHON_CLIENT_PREALLOCATE="false")
            for name, result in zip(checks, pool.map(sharing, checks.values()), strict=True):
                record(name, result)
        for name, command in benchmarks.items():
            record(name, run(command, deadline))
    print(f"the results are in {args.output}")
    sys.exit(not all(result["passed"] for result in results.values()))


if __name__ == "__main__":
    main()
