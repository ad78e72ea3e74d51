"""Trains and measures each cell of a study that is not yet done."""

import contextlib
import signal
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from glossax.configs import PRESETS, keys
from glossax.configs.keys.key import Kind
from glossax.devices import discovery
from glossax.messages import UserError, note, plural
from glossax.report.pages.tickets import OWN
from glossax.storage import files
from glossax.storage.run_layout import RunLayout
from glossax.storage.versions import FORMAT_VERSION
from glossax.studies import cost
from glossax.studies.cells import measures, plan, tickets, translated, worker
from glossax.studies.cells.corpora import Corpus
from glossax.studies.cells.plan import Cell
from glossax.studies.cells.suite import Suite
from glossax.studies.cells.worker import Job
from glossax.workflows import settings
from glossax.workflows.defaults import Defaults


def advance(
    values: settings.Values, folder: Path, stored: dict[str, Any] | None, shard: tuple[int, int], dry_run: bool
) -> None:
    """`stored` is the record that the folder holds, if any."""
    if not dry_run:
        discovery.check_for_children()

    suite = Suite(values) if values["study"] == "benchmark" else None
    values = values | (suite.keys if suite else translated.sources(values))
    defaults = Defaults(stored)
    planner = plan.Planner(values, folder, defaults)
    cells = planner.cells()
    if values["study"] == "tickets":
        cells = tickets.with_rounds(cells, values, folder)
    measurer = measures.Planner(values, planner.checksum, suite)
    kept = {other.name for cell in cells for other in cell.needs}
    kept |= {cell.name for cell in cells if values["keep_weights"] or cell.where.get("mask") == OWN}
    jobs = {
        cell.name: Job(str(folder.absolute()), cell.name, cell.values, list(measurer.of(cell)), cell.name in kept)
        for cell in cells
    }
    record = _record(values, cells, jobs, measurer.targets) | {"defaults": defaults.to_json()}
    if suite:
        record["suite"] = suite.facts()
    _check_extends(stored, record, folder)
    for cell in cells:
        planner.check_finished(cell)

    by_name = {cell.name: cell for cell in reversed(cells)}
    own = [name for name in jobs if by_name[name].source][shard[0] :: shard[1]]
    needed = set(own)
    for name in reversed(jobs):  # a cell comes after those that it needs
        if name in needed and not jobs[name].is_done():
            needed |= {cell.name for cell in by_name[name].needs}
    listed = [name for name in jobs if name in needed or shard[1] == 1]
    waiting = [name for name in listed if not jobs[name].is_done()]
    note(f"{plural(len(listed), 'run')}, {len(waiting):,} to do:")
    for name in listed:
        (print if dry_run else note)(f"{'to do' if name in waiting else 'done ':5}  {name}  {by_name[name].label}")
    if waiting:
        note(cost.describe(sum(by_name[name].flops for name in waiting)))
    if dry_run:
        return

    files.write_json(RunLayout(folder).config, record)
    with _terminate_as_interrupt():
        try:
            # The first round skips cells that another process is running, and the second waits for them.
            for wait in (False, True):
                for name in list(waiting):
                    needs = [jobs[cell.name] for cell in by_name[name].needs]
                    is_ready = wait or not any(job.name in waiting for job in needs)
                    if is_ready and _attempt(jobs[name], needs, by_name[name].label, wait):
                        waiting.remove(name)
        except KeyboardInterrupt:
            raise KeyboardInterrupt("the same command resumes the study") from None


def _attempt(job: Job, needs: Sequence[Job], label: str, wait: bool) -> bool:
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
        if failed := [one for one in needs if not one.is_done()]:
            kind = "its pretraining" if PRESETS[failed[0].values["preset"]] == "pretrain" else "the run for its mask"
            job.failure.write_text(f"{kind}, {failed[0].name}, failed")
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
