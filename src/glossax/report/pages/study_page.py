"""Builds the report page of a study, and the contents of its `results.json`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from glossax.messages import plural
from glossax.report.blocks import Block, Cell, Finding, Heading, Link, Note, Number, Page, Table
from glossax.report.pages import benchmark, grids, outcomes, run_page, tickets, transfer
from glossax.report.pages.outcomes import Outcome, Row
from glossax.report.render import page, tables
from glossax.storage import files, run_layout


def build(folder: Path) -> tuple[Page, dict[str, Any]]:
    record = files.read_json(folder / run_layout.CONFIG)
    cells = outcomes.load(folder, record["cells"])
    trials = outcomes.trials(cells)
    rows = list(map(outcomes.choose, trials))

    distinct = list({one.cell["name"]: one for one in cells}.values())
    statuses, warnings = Counter(one.status for one in distinct), _warnings(distinct)
    found = list(_findings(record, rows, folder)) if rows else []
    findings = [block for block in found if isinstance(block, Finding)]
    blocks: list[Block] = [*findings, *(Note(text, is_warning=True) for text in warnings)]
    blocks += [block for block in found if not isinstance(block, Finding)]
    blocks += [Heading("Runs"), *_tuning(trials), _runs(cells), config_table(record)]
    subtitle = f"A {record['study']} study: " + ", ".join(f"{plural(n, 'run')} {word}" for word, n in statuses.items())
    drawn = Page(folder.resolve().name, subtitle, blocks)
    return drawn, {
        "finished": statuses["finished"],
        "failed": statuses["failed"],
        "unfinished": statuses["unfinished"],
        "findings": [one.text for one in findings],
        "warnings": warnings,
        "tables": table_records(drawn),
        "cells": [_summary(one) for one in cells],
    }


def config_table(record: Mapping[str, Any]) -> Table:
    return Table("Config", ["key", "value"], [[key, str(own)] for key, own in record["config"].items()], is_detail=True)


def table_records(drawn: Page) -> dict[str, list[dict[str, Any]]]:
    """The page's tables of results, as `results.json` has them."""
    shown = {
        name: block for index, name in page.names(drawn).items() if isinstance(block := drawn.blocks[index], Table)
    }
    return {name: tables.records(table) for name, table in shown.items() if name not in ("config", "all-runs")}


def _findings(record: dict[str, Any], rows: Sequence[Row], folder: Path) -> Iterator[Block]:
    match record["study"]:
        case "transfer":
            return transfer.transfer(rows, record["languages"])
        case "random_init":
            return transfer.random_init(rows, record["languages"])
        case "checkpoints":
            return grids.checkpoints(rows, folder)
        case "tickets":
            return tickets.tickets(rows)
        case "benchmark":
            return benchmark.benchmark(rows, record["suite"])
        case "probe":
            return grids.probes(rows)
    return grids.grid(rows)


def _warnings(cells: Sequence[Outcome]) -> list[str]:
    warnings = [f"{one.cell['name']} failed: {one.message}" for one in cells if one.status == "failed"]
    if waiting := sum(one.status == "unfinished" for one in cells):
        warnings.append(f"the tables lack {plural(waiting, 'unfinished run')}")
    if at_chance := [one.cell["name"] for one in cells if _is_at_chance(one)]:
        warnings.append(f"{plural(len(at_chance), 'run')} stayed at chance: {', '.join(at_chance)}")
    shared = (
        text
        for one in cells
        for findings in (one.findings, one.measures["scores"])
        for text in run_page.shared_warnings(one.results, findings)
    )
    return warnings + list(dict.fromkeys(shared))


def _is_at_chance(one: Outcome) -> bool:
    is_control = one.cell["where"].get("head.control") or one.cell["where"].get("mask") in (
        tickets.RANDOM,
        tickets.DROPPED,
    )
    return not is_control and bool(run_page.chance_warnings(one.results, one.findings))


def _tuning(trials: Sequence[Sequence[Row]]) -> Iterator[Table]:
    if not any(len(rows) > 1 for rows in trials):
        return
    axes, tuned = outcomes.varying([rows[0].where for rows in trials]), list(trials[0][0].tuned)
    table: list[list[Cell]] = []
    for rows in trials:
        for row in rows:
            dev = row.findings("dev")
            place = [outcomes.shown((row.where | row.tuned).get(key)) for key in (*axes, *tuned)]
            mean = outcomes.score(dev, dev[0]["metric"]) if dev else None
            table.append([*place, mean, "chosen" if row is outcomes.choose(rows) else None])
    yield Table("Tuning on dev data", [*axes, *tuned, "dev score", "choice"], table, is_detail=True)


def _runs(cells: Sequence[Outcome]) -> Table:
    places = [one.cell["where"] | one.cell["tuned"] | {"seed": one.cell["seed"]} for one in cells]
    axes = outcomes.varying(places)
    rows: list[list[Cell]] = []
    for one, place in zip(cells, places, strict=True):
        name, metric = one.cell["name"], one.findings.get("dev", {}).get("metric", "loss")
        value = one.results.get("dev", {}).get(metric)
        rows.append(
            [
                Link(name, f"{run_layout.CELLS}/{name}/{run_layout.REPORT}") if one.results else name,
                *(outcomes.shown(place[key]) if key in place else None for key in axes),
                "at chance" if _is_at_chance(one) else one.status,
                *([None, None] if value is None else [metric, Number(value)]),
            ]
        )
    return Table("All runs", ["run", *axes, "status", "dev score", "value"], rows, is_detail=True)


def _summary(one: Outcome) -> dict[str, Any]:
    summary = {key: one.cell[key] for key in ("name", "where", "tuned", "seed")} | {"status": one.status}
    names = ("dev", "dev_unseen", "test", "test_unseen")
    summary |= {name: one.results[name] for name in names if name in one.results}
    if one.status == "finished":
        summary["targets"] = {target: found["scores"] for target, found in one.measures["scores"].items()}
        summary["targets_unseen"] = {
            target: scores
            for target, found in one.measures["scores"].items()
            if (scores := found.get("unseen", {}).get("scores"))
        }
        summary |= {f"similarity_{stage}": one.measures[stage] for stage in ("before", "after")}
    return {key: value for key, value in summary.items() if value != {}}
