"""Report tables and charts for the studies that score each run on its own data: grids, checkpoints and probes."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from glossax.report.blocks import Block, Cell, Chart, Finding, Heading, Note, Number, Series, Table
from glossax.report.pages import outcomes
from glossax.report.pages.outcomes import Row, difference, draws, score, titled
from glossax.storage import files
from glossax.storage.run_layout import RunLayout

INTERVALS = (
    "± is the deviation over seeds. Brackets are 95% bootstrap intervals over the examples, paired for a difference."
)


def grid(rows: Sequence[Row]) -> Iterator[Block]:
    for label, same_data in outcomes.grouped(
        rows, [k for row in rows for k in row.where if k not in ("task", "source")]
    ).items():
        yield from _best(same_data, label)
        yield Heading(titled("Scores", label))
        yield _comparison(same_data, label)
        for axis in outcomes.varying([row.where for row in same_data]):
            values = [row.where.get(axis) for row in same_data]
            if all(isinstance(value, int | float) and not isinstance(value, bool) for value in values):
                yield _curve(same_data, axis, label)


def checkpoints(rows: Sequence[Row], folder: Path) -> Iterator[Block]:
    yield from grid(rows)
    series, table = [], []
    for label, by_step in outcomes.grouped(rows, ["step", "task", "source"]).items():
        points = {row.where["step"]: value for row in by_step if (value := _perplexity(row, folder))}
        if points:
            series.append(Series(label, list(points), list(points.values())))
        table += [[label or str(by_step[0].where.get("model")), step, Number(value)] for step, value in points.items()]
        if missing := {row.where["step"] for row in by_step} - points.keys():
            yield Note(f"Pretraining was not evaluated at step {min(missing)}. Give held_out=TEXT to measure it there.")
    if series:
        yield Chart("Perplexity against step", "step", "held-out perplexity", series, log_y=True)
        yield Table("Perplexity", ["model", "step", "perplexity"], table)


def probes(rows: Sequence[Row]) -> Iterator[Block]:
    split, series = _split(rows), []
    tables = []
    for label, group in outcomes.grouped(rows, ["head.layer", "head.control"]).items():
        at = {(row.where["head.layer"], row.where["head.control"]): row.findings(split) for row in group}
        layers = sorted({layer for layer, _ in at})
        table: list[list[Cell]] = []
        for layer in layers:
            real, control = at.get((layer, False), []), at.get((layer, True), [])
            gains = (draws(control, "upos"), draws(real, "upos", baseline=True))
            differences = [difference(draws(real, "upos"), other) for other in gains]
            table.append([layer, score(real, "upos"), score(control, "upos"), *differences])
        if real_rows := [row for row in group if not row.where["head.control"]]:
            layer, accuracy, _, selectivity, _ = table[layers.index(outcomes.choose(real_rows).where["head.layer"])]
            beyond = f", which is {selectivity} against its control" if selectivity else ""
            yield Finding(
                f"{_start(label)} probe that is best on dev data reads hidden state {layer}. "
                f"Its {split} UPOS is {accuracy}{beyond}."
            )
        columns = ["hidden state", "probe", "control", "selectivity", "above the majority tag"]
        caption = f"UPOS on {split}. Selectivity is the probe less its control. {INTERVALS}"
        tables.append(Table(titled("Probes", label), columns, table, caption))
        for is_control, name in ((False, "probe"), (True, "control")):
            points = {layer: score(at.get((layer, is_control), []), "upos") for layer in layers}
            series.append(_series(titled(label, name), points)._replace(dashed=is_control))
    yield Heading("What each hidden state knows")
    yield Chart("Probe accuracy by hidden state", "hidden state", f"{split} upos", series)
    yield from tables


def _start(label: str) -> str:
    return f"For {label}, the" if label else "The"


def _best(rows: Sequence[Row], label: str) -> Iterator[Finding]:
    """Names the best row by dev data alone, and compares it with the second best."""
    rows, split = [row for row in rows if row.findings("dev")], _split(rows)
    if len(rows) < 2:
        return
    best = outcomes.choose(rows)
    second = outcomes.choose([row for row in rows if row is not best])
    axes, own, other = outcomes.varying([row.where for row in rows]), best.findings(split), second.findings(split)
    names = [titled(*(outcomes.named(key, row.where.get(key)) for key in axes)) for row in (best, second)]
    metric = own[0]["metric"]
    text = f"{_start(label)} best on dev data is {names[0]}. Its {split} {metric} is {score(own, metric)}"
    if _is_paired(own, other) and (gain := difference(draws(own, metric), draws(other, metric))):
        text += f", which is {gain} against {names[1]}"
    yield Finding(f"{text}.")


def _is_paired(first: Sequence[dict[str, Any]], second: Sequence[dict[str, Any]]) -> bool:
    return bool(first and second and first[0]["text_checksum"] == second[0]["text_checksum"])


def _comparison(rows: Sequence[Row], label: str) -> Table:
    axes = outcomes.varying([row.where for row in rows]) or ["model"]
    tuned, split = list(rows[0].tuned), _split(rows)
    names = outcomes.metrics(one for row in rows for one in row.findings(split))
    scored = [("dev", name) for name in names[:1] if split == "test"] + [(split, name) for name in names]

    table: list[list[Cell]] = []
    for row in rows:
        own, first = row.findings(split), rows[0].findings(split)
        is_paired = row is not rows[0] and _is_paired(own, first)
        table.append(
            [
                *(outcomes.shown(row.where.get(key)) for key in axes),
                *(outcomes.shown(row.tuned[key]) for key in tuned),
                len(row.runs),
                *(score(row.findings(data), name) for data, name in scored),
                difference(draws(own, names[0]), draws(first, names[0])) if is_paired else None,
            ]
        )
    columns = [*axes, *(f"chosen {key}" for key in tuned), "seeds", *map(" ".join, scored)]
    columns.append(f"{names[0] if names else 'score'} against the first row")
    return Table(titled("Scores", label), columns, table, INTERVALS)


def _curve(rows: Sequence[Row], axis: str, label: str) -> Chart:
    split = _split(rows)
    metric = next(iter(outcomes.metrics(one for row in rows for one in row.findings(split))), "")
    series = [
        _series(name, {row.where[axis]: score(row.findings(split), metric) for row in group})
        for name, group in outcomes.grouped(rows, [axis]).items()
    ]
    places = [row.where[axis] for row in rows]
    is_wide = min(places) > 0 and max(places) >= 10 * min(places)
    return Chart(titled(f"{metric} against {axis}", label), axis, f"{split} {metric}", series, log_x=is_wide)


def _series(name: str, points: dict[Any, Number | None]) -> Series:
    known = sorted((x, number) for x, number in points.items() if number)
    return Series(name, [x for x, _ in known], [y.value for _, y in known], [y.sd or 0 for _, y in known])


def _split(rows: Sequence[Row]) -> str:
    return "test" if any(row.findings("test") for row in rows) else "dev"


def _perplexity(row: Row, folder: Path) -> float | None:
    """Returns the held-out perplexity of the pretraining checkpoint that this row's runs started from, or None.

    It is the study's own measurement if there is one, and otherwise the value that pretraining logged at that step.
    """
    if measured := row.measured("perplexity", ""):
        return float(measured[0]["perplexity"])
    cell, step = row.runs[0].cell, row.where["step"]
    run = RunLayout(folder).cell(cell["pretraining"]) if cell["pretraining"] else RunLayout(Path(cell["checkpoint_of"]))
    if not run.has_finished:
        return None
    logged = {line["step"]: line.get("dev") for line in map(json.loads, run.metrics.read_text().splitlines())}
    logged[0] = files.read_json(run.results).get("dev_at_start")
    return (logged.get(step) or {}).get("perplexity")
