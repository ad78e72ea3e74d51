"""`glossax study`: advances a study of any kind, and then writes its report."""

import contextlib
import json
import os
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from glossax.messages import UserError, note, plural, warn
from glossax.report.blocks import Finding, Page, Table
from glossax.report.pages import study_page, typology_page
from glossax.report.render import page, tables
from glossax.storage import files
from glossax.storage.run_layout import RunLayout
from glossax.studies.cells import study as cells
from glossax.studies.cells.worker import Job
from glossax.studies.typology import study as typology
from glossax.train.folder.run_folder import RunFolder
from glossax.workflows import settings


def study(config: ConfigDict, workdir: str | os.PathLike[str]) -> dict[str, Any]:
    return report(advance(config, workdir, (0, 1), dry_run=False))[1]


def run_command(config: ConfigDict, workdir: str, shard: tuple[int, int], dry_run: bool, as_json: bool) -> None:
    """Runs `glossax study`, and prints the result tables.

    `shard` is (I, N) from `--shard`: this process runs every Nth fine-tuning cell, starting with number I.
    """
    folder = advance(config, workdir, shard, dry_run)
    if dry_run:
        return
    drawn, results = report(folder)
    if as_json:
        print(json.dumps(results))
    for block in () if as_json else drawn.blocks:
        if isinstance(block, Finding):
            print(block.text, end="\n\n")
        elif isinstance(block, Table) and not block.is_detail:
            print(tables.to_text(block))
    note(f"report: {RunLayout(folder).report}")
    if results["failed"]:
        raise ChildProcessError(f"{plural(results['failed'], 'run')} failed; the same command tries again")


def advance(config: ConfigDict, workdir: str | os.PathLike[str], shard: tuple[int, int], dry_run: bool) -> Path:
    values, folder = settings.checked_values(config, "study"), files.local_path(workdir)
    stored = _read_record(folder, values["study"])
    if values["study"] == "typology":
        typology.advance(values, folder, shard, dry_run)
    else:
        cells.advance(values, folder, stored, shard, dry_run)
    return folder


def report(folder: Path) -> tuple[Page, dict[str, Any]]:
    """Writes the report and `results.json` from the cells that are done so far. Returns the page and the results."""
    lock = Job(str(folder), "report", {}, [], False).lock(wait=True)
    with lock or contextlib.nullcontext():
        is_typology = files.read_json(RunLayout(folder).config)["study"] == "typology"
        drawn, results = typology_page.build(folder) if is_typology else study_page.build(folder)
        page.write(drawn, folder)
        files.write_json(RunLayout(folder).results, results)
    for message in results["warnings"]:
        warn(message)
    return drawn, results


def _read_record(folder: Path, kind: str) -> dict[str, Any] | None:
    record = RunFolder(folder).read_any_record()
    if record is None:
        RunFolder(folder).check_unused()
    elif record.get("study") != kind:
        what = f"a study of the kind {record['study']}" if "study" in record else "a run"
        raise UserError(f"{folder} holds {what}; choose another --workdir")
    return record
