"""Tables and figures of cross-lingual studies (thesis chapter 7, and 8.4)."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from glossax.report import bootstrap
from glossax.report.blocks import Block, Cell, Chart, Finding, Heading, Note, Number, Series, Table
from glossax.report.pages import outcomes
from glossax.report.pages.grids import INTERVALS
from glossax.report.pages.outcomes import Row, difference, draws, score, titled

Languages = Mapping[str, str | None]  # the language of each source (training set) and target (test set), by name

OWN, DOMAIN, LANGUAGE = "same language", "cross-domain", "cross-language"

_STAGES = {"before": "before fine-tuning", "after": "fine-tuned"}


def relation(row: Row, target: str, languages: Languages) -> str:
    source = row.where["source"]
    return (
        OWN
        if target == source
        else DOMAIN
        if languages[target] and languages[target] == languages[source]
        else LANGUAGE
    )


def transfer(rows: Sequence[Row], languages: Languages) -> Iterator[Block]:
    """Yields the blocks of the zero-shot transfer report.

    The score tables have a column for each source (training set). If there is only one source, they have a column for
    each combination of the other varied keys, apart from the task.
    """
    axes = [key for key in outcomes.varying([row.where for row in rows]) if key != "task"]
    across = axes if axes and "source" not in axes else ["source"]
    for label, group in outcomes.grouped(rows, across).items():
        compared = {titled(*(outcomes.named(key, row.where.get(key)) for key in across)): row for row in group}
        targets = list(dict.fromkeys(target for row in group for target in row.targets))
        if not targets:
            continue
        yield Heading(titled("Zero-shot transfer", label))
        for metric in outcomes.metrics(one for row in group for t in targets for one in row.measured("scores", t)):
            yield _matrix(compared, targets, metric, label)
        if len(compared) > 1:
            yield _against_first(compared, targets, label)
        for target in targets:
            yield from _mixing(compared, target, label)
        for column, row in compared.items():
            yield Heading(titled(f"From {column}", label))
            yield from _gaps(row, languages, titled(f"from {column}", label))
            yield from _range(row, languages, titled(f"From {column}", label))


def random_init(rows: Sequence[Row], languages: Languages) -> Iterator[Block]:
    for label, group in outcomes.grouped(rows, ["random_init"]).items():
        reference, *others = sorted(group, key=lambda row: row.where["random_init"] is not None)
        if reference.where["random_init"] is not None or not others or not reference.targets:
            continue
        yield Heading(titled("RANDOM-INIT", label))
        found = [one for target in reference.targets for one in reference.measured("scores", target)]
        for metric in outcomes.metrics(found):
            by_kind, by_target = _changes(reference, others, metric, languages, label)
            if metric == found[0]["metric"] and by_kind.rows:
                yield _costliest(by_kind, found[0], label)
            yield from (by_kind, by_target)
        yield from _similarity_changes([reference, *others], languages, label)
    usual = transfer([row for row in rows if row.where["random_init"] is None], languages)
    yield from (block for block in usual if not isinstance(block, Finding))


def _matrix(compared: Mapping[str, Row], targets: Sequence[str], metric: str, label: str) -> Table:
    rows = compared.values()
    table: list[list[Cell]] = []
    for target in targets:
        found = [row.measured("scores", target) for row in rows]
        trivial = draws(next(filter(None, found))[:1], metric, baseline=True)
        table.append([target, None if trivial is None else Number(trivial[0]), *(score(one, metric) for one in found)])
        if any("unseen" in one for seeds in found for one in seeds):
            parts = [score(list(map(_unseen_part, seeds)), metric) for seeds in found]
            table.append([f"{target}, unseen part", None, *parts])
    baseline = next(filter(None, (row.measured("scores", targets[0]) for row in rows)))[0].get("baseline", {})
    caption = f"The baseline is {baseline.get('name', 'not defined for this task')}."
    return Table(titled(f"Zero-shot {metric}", label), ["target", "baseline", *compared], table, caption, heat="scores")


def _unseen_part(found: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns the scores on the examples that are not in the training data. With no overlap, that is every example."""
    return {"scores": found["unseen"].get("scores", {})} if "unseen" in found else found


def _against_first(compared: Mapping[str, Row], targets: Sequence[str], label: str) -> Table:
    (first, *others), rows = compared, compared.values()
    metric = next(one["metric"] for row in rows for one in row.measured("scores", targets[0]))
    table: list[list[Cell]] = []
    for target in targets:
        reference, *rest = (draws(row.measured("scores", target), metric) for row in rows)
        table.append([target, *(difference(one, reference) for one in rest)])
    return Table(titled(f"Difference in {metric}", label), ["target", *others], table, f"Against {first}. {INTERVALS}")


def _own_findings(row: Row) -> list[dict[str, Any]]:
    return row.measured("scores", row.where["source"]) or row.findings("dev")


def _curve(row: Row, stage: str, target: str, measure: str = "cka") -> np.ndarray | None:
    measured = row.measured(stage, target)
    return np.mean([one[measure] for one in measured], axis=0) if measured else None


def _gaps(row: Row, languages: Languages, label: str) -> Iterator[Block]:
    if not row.targets:
        return
    metric = row.measured("scores", row.targets[0])[0]["metric"]
    own, table, gaps = draws(_own_findings(row), metric), [], {}
    for target in row.targets:
        found, kind = row.measured("scores", target), relation(row, target, languages)
        scores = draws(found, metric)
        gap = None if kind == OWN else difference(own, scores)
        curves = [_curve(row, stage, target) for stage in _STAGES]
        means = [None if curve is None else Number(float(curve.mean()), digits=3) for curve in curves]
        table.append([target, kind, score(found, metric), difference(scores, draws(found, metric, True)), gap, *means])
        if gap and kind == LANGUAGE and curves[0] is not None:
            gaps[target] = gap.value
    columns = ["target", "kind", metric, "above the baseline", "gap", *(f"CKA {name}" for name in _STAGES.values())]
    has_cka = bool(row.runs[0].measures["after"])
    width = len(columns) if has_cka else len(columns) - 2
    own_data = "test" if row.where["source"] in row.targets else "dev"
    caption = f"The gap is the score on the source's own {own_data} data less that on the target. {INTERVALS}"
    if has_cka:
        caption += " CKA is the mean over hidden states."
    yield Table(titled("Gaps", label), columns[:width], [cells[:width] for cells in table], caption)

    for stage, name in _STAGES.items():
        curves_by_target = {t: curve for t in row.targets if (curve := _curve(row, stage, t)) is not None}
        if curves_by_target:
            series = [Series(target, range(len(c)), c.tolist()) for target, c in curves_by_target.items()]
            yield Chart(titled(f"CKA {name}", label), "hidden state", "CKA", series)
    if len(set(gaps.values())) >= 3:
        yield from _correlations(row, gaps, metric, label)
    elif gaps:
        yield Note("A correlation with CKA needs three or more target languages that have parallel text.")


def _range(row: Row, languages: Languages, label: str) -> Iterator[Finding]:
    others = {t: row.measured("scores", t) for t in row.targets if relation(row, t, languages) == LANGUAGE}
    if not others:
        return
    metric = next(iter(others.values()))[0]["metric"]
    scores = sorted((own.value, target) for target, found in others.items() if (own := score(found, metric)))
    span = " to ".join(f"{value:.2f} on {target}" for value, target in dict.fromkeys(scores[:1] + scores[-1:]))
    own = score(_own_findings(row), metric)
    within = f"{own.main} within the language, and " if own else ""
    yield Finding(f"{label}, {metric} is {within}{'from ' if len(scores) > 1 else ''}{span}.")


def _correlations(row: Row, gaps: Mapping[str, float], metric: str, label: str) -> Iterator[Block]:
    kept = [-gap for gap in gaps.values()]
    table: list[list[Cell]] = []
    series = []
    for stage, name in _STAGES.items():
        curves = np.array([_curve(row, stage, target) for target in gaps])
        overall = stats.spearmanr(curves.mean(axis=1), kept)
        by_state = [float(stats.spearmanr(state, kept).statistic) if np.ptp(state) else 0.0 for state in curves.T]
        table.append(
            [name, len(gaps), Number(overall.statistic), Number(overall.pvalue, digits=4), *map(Number, by_state)]
        )
        series.append(Series(name, range(len(by_state)), by_state))
    sign = "Spearman's correlation of CKA with minus the gap: it is positive where more similar languages lose less."
    points = [Series(t, [mean], [gap]) for (t, gap), mean in zip(gaps.items(), curves.mean(axis=1), strict=True)]
    yield Chart(titled("Gap against CKA", label), "mean CKA, fine-tuned", f"gap in {metric}", points, is_scatter=True)
    yield Chart(titled("Correlation by hidden state", label), "hidden state", "Spearman", series, sign)
    columns = ["model", "languages", "overall", "p", *map(str, series[0].x)]
    yield Table(titled("Correlation", label), columns, table, f"{sign} Numbered columns are hidden states.")


def _mixing(compared: Mapping[str, Row], target: str, label: str) -> Iterator[Block]:
    """Yields a table and a chart of each metric on `target` by amount of code-mixing (thesis 8.4.2).

    Sentences with no mixing form one group, and the rest are split into three groups of about equal size.
    """
    names = [name for name, row in compared.items() if target in row.targets]
    rows = [compared[name] for name in names]
    first = rows[0].measured("scores", target)[0]
    if not first["mixing"] or np.mean((shares := np.array(first["mixing"]["shares"])) > 0) < 0.05:
        return
    edges = [-1, 0, *np.unique(np.quantile(shares[shares > 0], [1 / 3, 2 / 3, 1]))]
    buckets = [chosen for low, high in itertools.pairwise(edges) if (chosen := (low < shares) & (shares <= high)).any()]

    def within(findings: Sequence[Mapping[str, Any]], metric: str, chosen: np.ndarray) -> list[dict[str, Any]]:
        parts = [np.array(one["tallies"][metric])[chosen] for one in findings]
        scores = [100 * part[:, 0].sum() / max(part[:, 1].sum(), 1) for part in parts]
        return [{"tallies": {metric: p.tolist()}, "scores": {metric: s}} for p, s in zip(parts, scores, strict=True)]

    for metric in outcomes.metrics([first]):
        table: list[list[Cell]] = []
        series = [Series(name, [100 * shares[chosen].mean() for chosen in buckets], []) for name in names]
        for chosen in buckets:
            found = [within(row.measured("scores", target), metric, chosen) for row in rows]
            scores = [score(one, metric) for one in found]
            series = [s._replace(y=[*s.y, n.value if n else np.nan]) for s, n in zip(series, scores, strict=True)]
            span = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (shares[chosen].min(), shares[chosen].max())))
            changes = [difference(draws(one, metric), draws(found[0], metric)) for one in found[1:]]
            table.append([span, int(chosen.sum()), *scores, *changes])
        title = titled(f"{metric} on {target} by code-mixing", label)
        foreign = f"words not in {first['mixing']['language'] or 'the main language'}"
        columns = [foreign, "sentences", *names, *(f"{name} against {names[0]}" for name in names[1:])]
        yield Table(title, columns, table, INTERVALS)
        yield Chart(title, f"{foreign}, %", metric, series)


def _changes(reference: Row, others: Sequence[Row], metric: str, languages: Languages, label: str) -> Iterator[Table]:
    """Yields the change in `metric` under RANDOM-INIT, as in tables 7.2 and 7.3 of the thesis.

    The first table has the mean for each kind of target, and the second has each target.
    """

    def line(findings: Sequence[Sequence[Sequence[Mapping[str, Any]]]]) -> list[Cell]:
        """Returns the cells of one table line: the reference's score, then the change for each of `others`.

        `findings` is indexed [row][target][seed], with the reference first. Scores are averaged over targets.
        """
        by_row = [[draws(seeds, metric) for seeds in by_target] for by_target in findings]
        first, *rest = (np.mean(np.array(one), axis=0) for one in by_row)
        return [f"{first[0]:.2f}", *(difference(one, first) for one in rest)]

    rows = [reference, *others]
    scored = [t for t in reference.targets if metric in reference.measured("scores", t)[0]["tallies"]]
    kinds = {kind: [t for t in scored if relation(reference, t, languages) == kind] for kind in (OWN, DOMAIN, LANGUAGE)}
    summary: list[list[Cell]] = [
        [
            kind,
            ", ".join(targets) if len(targets) < 5 else f"mean of {len(targets)}",
            *line([[row.measured("scores", target) for target in targets] for row in rows]),
        ]
        for kind, targets in kinds.items()
        if targets
    ]
    if not kinds[OWN] and draws(reference.findings("dev"), metric) is not None:
        summary.insert(0, [OWN, "its dev data", *line([[row.findings("dev")] for row in rows])])
    each: list[list[Cell]] = [
        [kind, target, *line([[row.measured("scores", target)] for row in rows])]
        for kind, targets in kinds.items()
        for target in targets
    ]
    columns = ["kind", "targets", "reference", *(f"layers {row.where['random_init']}" for row in others)]
    caption = f"The change in {metric} when these layers start afresh, with paired 95% bootstrap intervals."
    yield Table(titled(f"Change in {metric}", label), columns, summary, caption, heat="changes")
    yield Table(titled(f"Change in {metric} by target", label), columns, each, caption, heat="changes", is_detail=True)


def _costliest(by_kind: Table, found: Mapping[str, Any], label: str) -> Finding:
    """Names the group of layers that the table's last and furthest kind of target needs most."""
    changes = {column: cell.value for column, cell in enumerate(by_kind.rows[-1]) if isinstance(cell, Number)}
    column = min(changes, key=lambda column: bootstrap.direction(found) * changes[column])
    listed = ", ".join(f"{row[column]} ({row[0]})" for row in by_kind.rows)
    start = f"For {label}, starting" if label else "Starting"
    rest = f" Of the {len(changes)} groups of layers, that one matters most." if len(changes) > 1 else ""
    return Finding(f"{start} {by_kind.columns[column]} afresh changes {found['metric']} by {listed}.{rest}")


def _similarity_changes(rows: Sequence[Row], languages: Languages, label: str) -> Iterator[Block]:
    """Yields CKA by hidden state for each group of reinitialised layers, as in figure 7.2 of the thesis."""
    targets = [t for t in rows[0].runs[0].measures["after"] if relation(rows[0], t, languages) == LANGUAGE]
    if not targets:
        return
    names = [f"layers {row.where['random_init']}" if row.where["random_init"] else "reference" for row in rows]
    table: list[list[Cell]] = []
    for stage, when in _STAGES.items():
        series = []
        for name, row in zip(names, rows, strict=True):
            curves = np.array([_curve(row, stage, target) for target in targets])
            series.append(Series(name, range(curves.shape[1]), curves.mean(axis=0).tolist()))
            for target, curve in zip(targets, curves.tolist(), strict=True):
                table.append([when, name, target, *(Number(value, digits=3) for value in curve)])
        caption = f"The mean over {', '.join(targets)}."
        yield Chart(titled(f"CKA under RANDOM-INIT, {when}", label), "hidden state", "CKA", series, caption)
    columns = ["model", "redrawn", "target", *map(str, series[0].x)]
    yield Table(titled("CKA under RANDOM-INIT by target", label), columns, table, is_detail=True)
