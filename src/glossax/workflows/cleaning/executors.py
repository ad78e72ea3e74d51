"""Runs the stages of a cleaning by one of datatrove's executors: on this machine, on Ray or on Slurm."""

import contextlib
import dataclasses
import shlex
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import loky
from datatrove.executor import LocalPipelineExecutor, RayPipelineExecutor, SlurmPipelineExecutor
from datatrove.executor.base import PipelineExecutor
from datatrove.pipeline.base import PipelineStep
from datatrove.utils.logging import logger

from glossax.messages import UserError, note, progress_bar
from glossax.workflows import slurm
from glossax.workflows.cleaning.job import Job

LOCAL, RAY, SLURM = EXECUTORS = "local", "ray", "slurm"

_ERROR = "error.txt"

# It would print a page for each task. Workers import this module too.
logger.disable("datatrove")


class Stage(PipelineStep):
    """Work that is divided among `tasks`. Stages hand over through files, and not through datatrove's documents."""

    type = "glossax"

    def __init__(self, name: str, work: Callable[[Job, int, int], None], job: Job, tasks: int = 1) -> None:
        self.name, self.work, self.job, self.tasks = name, work, job, tasks
        super().__init__()

    def run(self, data: None = None, rank: int = 0, world_size: int = 1) -> None:
        try:
            self.work(self.job, rank, world_size)
        except Exception as error:  # Ray's executor does not pass it on
            (self.job.work / _ERROR).write_text(str(error) if isinstance(error, UserError) else repr(error))
            raise


@dataclasses.dataclass(frozen=True, kw_only=True)
class Executor:
    name: str = LOCAL
    workers: int | None = None  # tasks at once
    sbatch: str | None = None  # as in `partition=cpu,time=2:00:00`

    def __post_init__(self) -> None:
        if self.name not in EXECUTORS:
            raise UserError(f"executor must be one of {', '.join(EXECUTORS)}, not {self.name!r}")
        if self.workers is not None and self.workers < 1:
            raise UserError(f"workers must be at least 1, not {self.workers}")
        if self.sbatch and self.name != SLURM:
            raise UserError("--sbatch is for --executor=slurm")
        if self.name == SLURM:
            slurm.options(self.sbatch)

    def run(self, stages: Sequence[Stage], logs: Path) -> bool:
        """Returns whether the stages have finished. On Slurm they are only submitted."""
        if self.name == SLURM:
            self._submit(stages, logs)
            return False
        if self.name == RAY:
            _connect_to_ray()
        for number, stage in enumerate(stages):
            (stage.job.work / _ERROR).unlink(missing_ok=True)
            kind = RayPipelineExecutor if self.name == RAY else LocalPipelineExecutor
            workers = min(self.workers or (stage.tasks if self.name == RAY else loky.cpu_count()), stage.tasks)
            executor = kind([stage], tasks=stage.tasks, workers=workers, logging_dir=str(logs / str(number)))
            note(f"{number + 1}/{len(stages)}: {stage.name}")
            with _progress(executor, stage.tasks):
                executor.run()
            if executor.get_incomplete_ranks():
                cause = stage.job.work / _ERROR
                raise UserError(cause.read_text() if cause.exists() else "Ray lost a task; the same command resumes")
        return True

    def _submit(self, stages: Sequence[Stage], logs: Path) -> None:
        slurm.check_available()
        if shlex.quote(str(logs)) != str(logs) or "%" in str(logs):
            raise UserError(f"{logs}: a Slurm script cannot name this folder; choose an --output with a plain path")
        options, last = slurm.options(self.sbatch), None
        own: dict[str, Any] = {name: options.pop(name, "") for name in ("partition", "time", "qos")}
        own["env_command"] = f"export PATH={shlex.quote(str(Path(sys.executable).parent))}:$PATH"
        own |= {"job_name": "glossax-clean", "workers": self.workers or -1, "sbatch_args": options}
        for number, stage in enumerate(stages):
            last = SlurmPipelineExecutor([stage], stage.tasks, logging_dir=str(logs / str(number)), depends=last, **own)
        assert last
        try:
            last.launch_job()
        except subprocess.CalledProcessError:
            raise UserError("sbatch refused the job, for the reason above; check --sbatch") from None
        note(f"submitted to Slurm; the last job is {last.job_id}, and the logs are in {logs}")


@contextlib.contextmanager
def _progress(executor: PipelineExecutor, tasks: int) -> Iterator[None]:
    """Shows how many tasks are done. An executor tells that only through its files."""
    is_over = threading.Event()

    def watch() -> None:
        with progress_bar(total=tasks, unit=" tasks", delay=3, smoothing=0) as bar:
            while not is_over.wait(1):
                bar.update(tasks - len(executor.get_incomplete_ranks()) - bar.n)

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        is_over.set()
        watcher.join()


def _connect_to_ray() -> None:
    import ray

    if not ray.is_initialized():
        try:
            ray.init("auto", logging_level="ERROR", log_to_driver=False)
        except ConnectionError:
            raise UserError("found no Ray cluster; start one with `ray start --head`, or set RAY_ADDRESS") from None
