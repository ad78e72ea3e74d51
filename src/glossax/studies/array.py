"""Submits a study to Slurm, as an array of tasks that each run one of its shards."""

import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from glossax.messages import UserError, note, plural
from glossax.workflows import slurm


def submit(flags: Sequence[str], folder: Path, tasks: int, options: dict[str, str]) -> None:
    """`flags` are those of `glossax study`. The tasks start in the present folder, so relative paths hold."""
    slurm.check_available()
    (logs := folder / "slurm").mkdir(parents=True, exist_ok=True)
    own = {"job-name": "glossax-study", "output": str(logs).replace("%", "%%") + "/%A_%a.log"}
    own |= options | {"array": f"0-{tasks - 1}"}
    command = shlex.join([sys.executable, "-P", "-m", "glossax", "study", *flags])
    done = subprocess.run(
        ["sbatch", "--parsable", *(f"--{name}={value}" if value else f"--{name}" for name, value in own.items())],
        input=f'#!/bin/sh\nexec {command} --shard="$SLURM_ARRAY_TASK_ID/{tasks}"\n',
        stdout=subprocess.PIPE,
        text=True,
        check=False,
    )
    if done.returncode:
        raise UserError("sbatch refused the job, for the reason above; check --sbatch")
    note(f"submitted to Slurm as job {done.stdout.strip()}, with {plural(tasks, 'task')}; the logs are in {logs}")
