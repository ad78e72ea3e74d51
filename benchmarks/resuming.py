"""Kills a pretraining run after a checkpoint, resumes it, and compares its losses with those of an unbroken run."""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

# A GPU adds in no fixed order, so its runs drift apart.
MOST_DIFFERENCE = 0.02


def logged(run: Path, name: str) -> np.ndarray:
    return np.array([json.loads(line)[name] for line in (run / "metrics.jsonl").read_text().splitlines()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `glossax pretrain`.")
    parser.add_argument("--workdir", type=Path, required=True, help="a new folder for the two runs")
    parser.add_argument("--steps", type=int, default=200)
    args, flags = parser.parse_known_args()

    interval = args.steps // 4
    keys = {"train.steps": args.steps, "train.checkpoint_every": interval, "train.log_every": 1}
    command = [sys.executable, "-m", "glossax", "pretrain", *flags, *(f"--config.{k}={v}" for k, v in keys.items())]
    unbroken, broken = args.workdir / "unbroken", args.workdir / "broken"
    subprocess.run([*command, f"--workdir={unbroken}"], check=True, stdout=sys.stderr)

    with subprocess.Popen([*command, f"--workdir={broken}"], stdout=sys.stderr) as process:
        while process.poll() is None and not (broken / "checkpoints" / str(interval)).exists():
            time.sleep(0.01)
        process.kill()
    said = subprocess.run([*command, f"--workdir={broken}"], check=True, capture_output=True, text=True).stderr
    if "resuming from step" not in said:
        sys.exit(f"the run did not resume:\n{said}")

    difference = float(np.abs(logged(broken, "loss") - logged(unbroken, "loss")).max())
    speed = round(float(np.median(logged(unbroken, "tokens_per_second"))))
    print(json.dumps({"largest_difference_of_losses": difference, "pieces_per_second": speed}))
    if not difference < MOST_DIFFERENCE:
        sys.exit("the resumed run differs from the unbroken one")


if __name__ == "__main__":
    main()
