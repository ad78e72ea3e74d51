"""Loads the results of a study's cells (its runs), and groups them over seeds into table rows.

A *place* is one combination of values of the keys that the study varies. Those keys are its *axes*.
"""

import dataclasses
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from glossax.report import bootstrap
from glossax.report.blocks import Number
from glossax.storage import files
from glossax.storage.run_layout import RunLayout

Place = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Outcome:
    cell: dict[str, Any]  # the cell's entry in the study's `config.json`
    status: str  # "finished", "failed" or "unfinished"
    message: str
    results: dict[str, Any]
    findings: dict[str, Any]
    measures: dict[str, dict[str, Any]]  # keyed by role (such as "scores" or "perplexity"), then by target


@dataclasses.dataclass(frozen=True)
class Row:
    """The finished runs, one for each seed, that share a place (`where`) and tuned hyperparameters (`tuned`).

    The result tables show, for each place, the row that did best on dev data.
    """

    where: Place
    tuned: Place
    runs: Sequence[Outcome]

    def findings(self, name: str) -> list[dict[str, Any]]:
        """Returns each seed's findings on the split `name`, which is `dev` or `test`."""
        return [run.findings[name] for run in self.runs if name in run.findings]

    def measured(self, role: str, target: str) -> list[Any]:
        return [run.measures[role][target] for run in self.runs if target in run.measures[role]]

    @property
    def targets(self) -> list[str]:
        return list(self.runs[0].measures["scores"])


def load(folder: Path, cells: Sequence[dict[str, Any]]) -> list[Outcome]:
    def read(path: Path) -> dict[str, Any]:
        return files.read_json(path) if path.exists() else {}

    outcomes = []
    for cell in cells:
        run = RunLayout(folder).cell(cell["name"])
        results, failure = read(run.results), run.failure
        measures: dict[str, dict[str, Any]] = defaultdict(dict)
        for role, target, name in cell["measures"]:
            measures[role][target] = read(folder / name)
        is_done = results and all(value for by_target in measures.values() for value in by_target.values())
        outcomes.append(
            Outcome(
                cell=cell,
                status="finished" if is_done else "failed" if failure.exists() else "unfinished",
                message=failure.read_text() if failure.exists() and not is_done else "",
                results=results,
                findings=read(run.findings),
                measures=measures,
            )
        )
    return outcomes


def trials(outcomes: Iterable[Outcome]) -> list[list[Row]]:
    """Groups the finished fine-tuning runs by the values of the varied keys, and then by those of the tuned keys.

    Each inner list has the rows that compete for one line of a result table. A row has one run for each seed.
    """
    found: dict[str, dict[str, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for one in outcomes:
        if one.status == "finished" and not one.cell["is_pretraining"]:
            found[json.dumps(one.cell["where"])][json.dumps(one.cell["tuned"])].append(one)
    return [[Row(json.loads(where), json.loads(t), runs) for t, runs in by.items()] for where, by in found.items()]


def choose(rows: Sequence[Row]) -> Row:
    """Returns the row with the best mean dev score among those with the most finished seeds. Test scores are unused."""

    def rank(row: Row) -> tuple[int, float]:
        scores = [bootstrap.direction(one) * one["scores"][one["metric"]] for one in row.findings("dev")]
        return len(row.runs), float(np.mean(scores or [0]))

    return max(rows, key=rank)


def varying(places: Sequence[Place]) -> list[str]:
    keys = dict.fromkeys(key for place in places for key in place)
    return [key for key in keys if len({place.get(key) for place in places}) > 1]


def grouped(rows: Sequence[Row], without: Sequence[str]) -> dict[str, list[Row]]:
    """Groups the rows that differ only in the varied keys listed in `without`.

    Each group's key is a label, such as `ud, max_examples=100`, made from its values of the other varied keys.
    """
    keys = [key for key in varying([row.where for row in rows]) if key not in without]
    groups = defaultdict(list)
    for row in rows:
        groups[", ".join(named(key, row.where.get(key)) for key in keys)].append(row)
    return groups


def named(key: str, value: Any) -> str:
    return shown(value) if key in ("task", "source", "model") else f"{key.rpartition('.')[2]}={shown(value)}"


def shown(value: Any) -> str:
    return "none" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def titled(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def score(findings: Sequence[Mapping[str, Any]], metric: str) -> Number | None:
    values = [one["scores"][metric] for one in findings if metric in one["scores"]]
    return Number.mean(values) if values else None


def draws(findings: Sequence[Mapping[str, Any]], metric: str, baseline: bool = False) -> np.ndarray | None:
    """Returns the metric's bootstrap resamples, averaged over seeds. `findings` has one entry for each seed.

    With `baseline`, the baseline is scored instead of the model. Returns None if a seed has no per-example counts.
    """
    tallies = [(one.get("baseline", {}) if baseline else one).get("tallies", {}).get(metric) for one in findings]
    return np.mean(list(map(bootstrap.resample, tallies)), axis=0) if tallies and all(tallies) else None


def difference(first: np.ndarray | None, second: np.ndarray | None) -> Number | None:
    return None if first is None or second is None else bootstrap.estimate(first - second, signed=True)


def metrics(findings: Iterable[Mapping[str, Any]]) -> list[str]:
    """Returns the names of the metrics that can be bootstrapped, with the main metric first."""
    return list(dict.fromkeys(name for one in findings for name in (one["metric"], *one["tallies"])))
