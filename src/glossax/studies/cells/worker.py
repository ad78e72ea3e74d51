"""Runs one cell in its own process, so that a crash does not end the study and its memory is freed afterwards."""

import fcntl
import json
import logging
import os
import signal
import subprocess
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

from glossax.configs import PRESETS, keys
from glossax.configs.keys.key import Kind
from glossax.devices import hosts, out_of_memory
from glossax.messages import LOGGER, UserError, note
from glossax.storage import files, written
from glossax.storage.run_layout import CELLS, FINDINGS, FINGERPRINTS, REPORT_FILES
from glossax.studies.cells import measures
from glossax.studies.cells.measures import Measure
from glossax.train.folder.run_folder import RunFolder
from glossax.workflows import settings
from glossax.workflows.training import resuming
from glossax.workflows.training.finetune import finetune
from glossax.workflows.training.pretrain import pretrain

_INTERRUPTED = 130


class Job(NamedTuple):
    study: str
    name: str
    values: settings.Values
    measures: Sequence[Measure]
    keep_weights: bool

    @property
    def run(self) -> RunFolder:
        return RunFolder(Path(self.study) / CELLS / self.name)

    @property
    def failure(self) -> Path:
        return self.run.failure

    def is_done(self) -> bool:
        return self.run.has_finished and all(one.path(Path(self.study)).exists() for one in self.measures)

    def lock(self, wait: bool) -> IO[bytes] | None:
        """Locks the cell, and returns the open lock file. Returns None if it is already locked and `wait` is false.

        The cell's subprocess inherits the file, so the lock lasts until both processes have closed it or have died.
        """
        self.run.path.parent.mkdir(parents=True, exist_ok=True)
        file = self.run.path.with_name(f".{self.name}.lock").open("ab")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            file.close()
            return None
        return file


def launch(job: Job, lock: IO[bytes]) -> None:
    """Runs the cell in a subprocess, and waits until it has finished or failed.

    On Ctrl-C, it waits for the subprocess to save a checkpoint, and then raises KeyboardInterrupt.
    """
    # Each cell trains on one host, even if several machines share the study.
    environment = os.environ | {hosts.COUNT: "1"}
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, pass_fds=[lock.fileno()]) as process:
        try:
            process.communicate(json.dumps({"job": job, "log_level": LOGGER.getEffectiveLevel()}).encode())
        except KeyboardInterrupt:
            process.terminate()
            process.wait()
            raise
    if process.returncode in (_INTERRUPTED, -signal.SIGINT, -signal.SIGTERM):
        raise KeyboardInterrupt
    if process.returncode and not job.failure.exists():
        message = f"its process ended with status {process.returncode}"
        # The kernel ends a process with SIGKILL when the machine's memory has run out.
        if process.returncode == -signal.SIGKILL:
            message += f", perhaps for lack of memory. {out_of_memory.IN_TRAINING}"
        job.failure.write_text(message)


def execute(job: Job) -> None:
    """Runs the cell in this process. If it fails, the reason is written to a `.failed` file beside its folder."""
    try:
        _execute(job)
    except Exception as error:  # any error fails only this cell, and the study goes on
        advice = out_of_memory.explain(error, is_training=True)
        if not (advice or isinstance(error, UserError | FloatingPointError | OSError)):
            traceback.print_exc()
        job.failure.write_text(advice or str(error) or type(error).__name__, errors="replace")


def _execute(job: Job) -> None:
    run = job.run
    if PRESETS[job.values["preset"]] == "pretrain":
        pretrain(_settings(job, run), run.path)
        return

    again = RunFolder(run.path.with_suffix(".again"))
    if not run.has_finished:
        finetune(_settings(job, run), run.path)
    elif not (run.has_model and run.initial.exists()):
        note("training again for the new measures, since the weights were not kept")
        run = again
        finetune(_settings(job, run), run.path)
    measures.take(job.measures, run, Path(job.study), job.run.predictions)

    _remove_repeat(again, job.run)
    if not job.keep_weights:
        job.run.remove_model()
        job.run.remove_checkpoints()


def _remove_repeat(again: RunFolder, first: RunFolder) -> None:
    """Deletes the temporary run `again`, which retrained the cell `first` because its weights had not been kept.

    Files that the user has added stay, and so do the folders that hold them.
    """
    if not again.path.exists():
        return
    again.results.unlink(missing_ok=True)
    again.remove_drafts()
    again.remove_checkpoints()
    again.remove_model()

    # The repeated run's prediction files have the same names as the first run's. Each name starts with a key of
    # `findings.json`, such as `dev`.
    findings = first.findings
    prefixes = tuple(f"{key}-" for key in files.read_json(findings)) if findings.exists() else ()
    names = [path.name for path in first.predictions.glob("*") if path.name.startswith(prefixes)]
    files.remove_from(again.predictions, names)
    files.remove_from(again.tensorboard, [path.name for path in again.tensorboard.glob("events.out.tfevents.*")])
    for manifest in list(again.path.glob(".glossax-*.json")):
        files.remove_from(again.path, [*written.listed(manifest), manifest.name])
    files.remove_from(again.path / REPORT_FILES, [])
    files.remove_from(again.path, [again.metrics.name, FINDINGS, FINGERPRINTS])

    # If the user's files remain in the folder, `config.json` stays too, so that a later run can train in it.
    if list(again.path.glob("*")) == [again.config]:
        files.remove_from(again.path, [again.config.name])


def _settings(job: Job, run: RunFolder) -> settings.Settings:
    """Returns the settings with which to train the cell. A resumed cell keeps the model paths that it started with.

    The model may have been moved since. It is still the same model, because the cell's name depends on its checksum.
    """
    record = run.read_record() if run.initial.exists() else None
    if record is None:
        return settings.from_values(job.values)
    stored = resuming.stored_values(record)
    return settings.from_values(job.values | {key: stored[key] for key in keys.of_kind(job.values, Kind.MODEL)})


if __name__ == "__main__":
    logging.getLogger("absl").setLevel(logging.ERROR)
    request = json.load(sys.stdin)
    LOGGER.setLevel(request["log_level"])
    given = Job(*request["job"])
    try:
        execute(given._replace(measures=[Measure(*fields) for fields in given.measures]))
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
