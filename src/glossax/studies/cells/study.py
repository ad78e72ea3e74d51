"""Runs a study: trains and measures each cell that is not yet done, and then writes the report."""

import contextlib
import os
import signal
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from glossax.configs import keys
from glossax.configs.keys.key import Kind
from glossax.devices import discovery
from glossax.messages import UserError, note, plural, warn
from glossax.report.blocks import Page, Table
from glossax.report.pages import study_page
from glossax.report.render import page, tables
from glossax.storage import files
from glossax.storage.run_layout import RunLayout
from glossax.storage.versions import FORMAT_VERSION
from glossax.studies.cells import measures, plan, translated, worker
from glossax.studies.cells.corpora import Corpus
from glossax.studies.cells.plan import Cell
from glossax.studies.cells.worker import Job
from glossax.train.folder.run_folder import RunFolder
from glossax.workflows import settings
from glossax.workflows.defaults import Defaults


def study(config: ConfigDict, workdir: str | os.PathLike[str]) -> dict[str, Any]:
    return report(_advance(config, workdir, (0, 1), dry_run=False))[1]


def run_command(config: ConfigDict, workdir: str, shard: tuple[int, int], dry_run: bool) -> None:
    """Runs `glossax study`, and prints the result tables.

    `shard` is (I, N) from `--shard`: this process runs every Nth fine-tuning cell, starting with number I.
    """
    folder = _advance(config, workdir, shard, dry_run)
    if dry_run:
        return
    drawn, results = report(folder)
    for block in drawn.blocks:
        if isinstance(block, Table) and not block.is_detail:
            print(tables.to_text(block))
    note(f"report: {RunLayout(folder).report}")
    if results["failed"]:
        raise ChildProcessError(f"{plural(results['failed'], 'run')} failed; the same command tries again")


def _advance(config: ConfigDict, workdir: str | os.PathLike[str], shard: tuple[int, int], dry_run: bool) -> Path:
    values, folder = settings.checked_values(config, "study"), files.local_path(workdir)
    stored = _read_record(folder, values["study"])
    if not dry_run:
        discovery.check_for_children()

    values |= translated.sources(values)
    defaults = Defaults(stored)
    planner = plan.Planner(values, folder, defaults)
    cells = planner.cells()
    measurer = measures.Planner(values, planner.checksum)
    jobs = {
        cell.name: Job(str(folder.absolute()), cell.name, cell.values, list(measurer.of(cell)), values["keep_weights"])
        for cell in cells
    }
    record = _record(values, cells, jobs, measurer.targets) | {"defaults": defaults.to_json()}
    _check_extends(stored, record, folder)
    for cell in cells:
        planner.check_finished(cell)

    by_name = {cell.name: cell for cell in reversed(cells)}
    own = [name for name in jobs if by_name[name].source][shard[0] :: shard[1]]
    pretrainings = [by_name[name].pretraining for name in own if not jobs[name].is_done()]
    needed = {cell.name for cell in pretrainings if cell}
    listed = [name for name in jobs if name in own or name in needed or shard[1] == 1]
    waiting = [name for name in listed if not jobs[name].is_done()]
    note(f"{plural(len(listed), 'run')}, {len(waiting):,} to do:")
    for name in listed:
        (print if dry_run else note)(f"{'to do' if name in waiting else 'done ':5}  {name}  {by_name[name].label}")
    if dry_run:
        return folder

    files.write_json(RunLayout(folder).config, record)
    with _terminate_as_interrupt():
        try:
            # The first round skips cells that another process is running, and the second waits for them.
            for wait in (False, True):
                for name in list(waiting):
                    before = by_name[name].pretraining
                    is_ready = wait or not before or before.name not in waiting
                    pretraining = jobs[before.name] if before else None
                    if is_ready and _attempt(jobs[name], pretraining, by_name[name].label, wait):
                        waiting.remove(name)
        except KeyboardInterrupt:
            raise KeyboardInterrupt("the same command resumes the study") from None
    return folder


def report(folder: Path) -> tuple[Page, dict[str, Any]]:
    """Writes the report and `results.json` from the cells that are done so far. Returns the page and the results."""
    lock = Job(str(folder), "report", {}, [], False).lock(wait=True)
    with lock or contextlib.nullcontext():
        drawn, results = study_page.build(folder)
        page.write(drawn, folder)
        files.write_json(RunLayout(folder).results, results)
    for message in results["warnings"]:
        warn(message)
    return drawn, results


def _attempt(job: Job, pretraining: Job | None, label: str, wait: bool) -> bool:
    """Runs a cell, and returns True once it has finished or failed.

    If another process is running the cell, this waits for it if `wait` is true, and otherwise returns False.
    """
    lock = job.lock(wait=False)
    if lock is None and wait:
        note(f"waiting for {job.name}, which another process is running")
        lock = job.lock(wait=True)
    if lock is None:
        return False
    with lock:
        if job.is_done():
            return True
        note(f"\n== {job.name}  {label}")
        job.failure.unlink(missing_ok=True)
        if pretraining and not pretraining.is_done():
            job.failure.write_text(f"its pretraining, {pretraining.name}, failed")
        else:
            worker.launch(job, lock)
        if job.failure.exists():
            note(f"{job.name} failed: {job.failure.read_text()}")
    return True


def _record(
    values: settings.Values, cells: Sequence[Cell], jobs: dict[str, Job], targets: Sequence[Corpus]
) -> dict[str, Any]:
    corpora = [*targets, *(cell.source for cell in cells if cell.source)]
    return {
        "format_version": FORMAT_VERSION,
        "study": values["study"],
        "config": {key: value for key, value in values.items() if value is not None},
        "languages": {corpus.name: corpus.language for corpus in corpora},
        "cells": [
            {
                "name": cell.name,
                "where": cell.where,
                "tuned": cell.tuned,
                "seed": cell.values["seed"],
                "identity": cell.identity,
                "is_pretraining": cell.source is None,
                "pretraining": cell.pretraining and cell.pretraining.name,
                "checkpoint_of": cell.checkpoint_of,
                "measures": [[m.role, m.target, m.path(Path()).as_posix()] for m in jobs[cell.name].measures],
            }
            for cell in cells
        ],
    }


def _read_record(folder: Path, kind: str) -> dict[str, Any] | None:
    record = RunFolder(folder).read_any_record()
    if record is None:
        RunFolder(folder).check_unused()
    elif record.get("study") != kind:
        what = f"a study of the kind {record['study']}" if "study" in record else "a run"
        raise UserError(f"{folder} holds {what}; choose another --workdir")
    return record


def _check_extends(stored: dict[str, Any] | None, record: dict[str, Any], folder: Path) -> None:
    """Raises UserError if the new config conflicts with a finished cell of the study stored in `folder`.

    Adding cells is allowed. A conflict is a cell with the same varied values, tuned values and seed as a finished one,
    but with other settings or data.
    """

    def place(cell: dict[str, Any]) -> str:
        return plan.digest([cell["where"], cell["tuned"], cell["seed"]])

    finished = [cell for cell in (stored or {}).get("cells", ()) if RunLayout(folder).cell(cell["name"]).has_finished]
    before = {place(cell): cell for cell in finished}
    for cell in record["cells"]:
        if (old := before.get(place(cell))) and old["name"] != cell["name"]:
            differences = "".join(_differences(old["identity"], cell["identity"]))
            raise UserError(
                f"{folder} holds a different study; in its finished run {old['name']}:{differences}\n"
                "Use a new --workdir, or compare the two with --config.vary.KEY=OLD,NEW"
            )


def _differences(old: settings.Values, new: settings.Values) -> Iterator[str]:
    for key in old | new:
        if (was := old.get(key, "the default")) != (now := new.get(key, "the default")):
            is_data = keys.find(key).kind == Kind.SPLIT or (plan.is_digest(was) and plan.is_digest(now))
            yield f"\n  {key}: " + ("its files have changed" if is_data else f"was {was}, now {now}")


@contextlib.contextmanager
def _terminate_as_interrupt() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
