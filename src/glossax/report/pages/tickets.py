"""The report of a study of lottery tickets: scores by sparsity, masks on other languages, and their overlap."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from glossax.report import bootstrap
from glossax.report.blocks import Block, Cell, Chart, Finding, Heading, Number, Series, Table
from glossax.report.pages import outcomes
from glossax.report.pages.grids import INTERVALS
from glossax.report.pages.outcomes import Row, difference, draws, score, titled

OWN, RANDOM, DROPPED = "own", "random", "dropped"  # any other mask is that of another source


def tickets(rows: Sequence[Row]) -> Iterator[Block]:
    for label, group in outcomes.grouped(rows, ["round", "mask"]).items():
        at = {(row.where["round"], row.where["mask"]): row for row in group}
        if (0, OWN) in at and len(at) > 1:
            yield from _of_one_source(at, label)


def _sparsity(row: Row) -> float:
    return float(100 * row.runs[0].cell["identity"].get("ticket.sparsity", 0))


def _of_one_source(at: dict[tuple[int, str], Row], label: str) -> Iterator[Block]:
    split = "test" if at[0, OWN].findings("test") else "dev"
    first = at[0, OWN].findings(split)[0]
    metric, sign = first["metric"], bootstrap.direction(first)

    def value(number: int, mask: str) -> Number | None:
        return score(at[number, mask].findings(split), metric) if (number, mask) in at else None

    def gain(one: tuple[int, str], over: tuple[int, str]) -> Number | None:
        return difference(*(draws(at[key].findings(split), metric) if key in at else None for key in (one, over)))

    def matches(number: int) -> bool:
        change = gain((number, OWN), (0, OWN))
        return bool(change and change.interval and max(sign * end for end in change.interval) >= 0)

    numbers = sorted(number for number, mask in at if mask == OWN)
    last, matching = numbers[-1], list(itertools.takewhile(matches, numbers[1:]))
    start = f"For {label}, pruning" if label else "Pruning"
    text = (
        f"{start} {_sparsity(at[matching[-1], OWN]):.0f}% of the weights loses no {metric} beyond noise."
        if matching
        else f"{start} loses {metric} from the first round."
    )
    if change := gain((last, OWN), (last, RANDOM)):
        sparsity = _sparsity(at[last, OWN])
        text += f" At {sparsity:.0f}%, keeping the largest weights scores {change} against keeping random ones."
    others = [key for key in at if key[1] not in (OWN, RANDOM, DROPPED)]
    if changes := [change for key in others if (change := gain(key, (key[0], OWN)))]:
        worst = min(changes, key=lambda change: sign * change.value)
        text += f" Another source's mask scores {worst} against its own{', at worst' if len(changes) > 1 else ''}."
    yield Finding(text)

    yield Heading(titled("Tickets", label))
    table: list[list[Cell]] = [
        [
            f"{_sparsity(at[number, OWN]):.0f}%",
            value(number, OWN),
            gain((number, OWN), (0, OWN)) if number else None,
            value(number, RANDOM),
            gain((number, OWN), (number, RANDOM)),
            value(number, DROPPED),
        ]
        for number in numbers
    ]
    columns = [
        "sparsity",
        "ticket",
        "against no pruning",
        "random mask",
        "ticket against random",
        "the dropped weights",
    ]
    caption = (
        f"{metric} on {split}. A ticket keeps the weights that were largest after the round before, and trains "
        f"again from the start. {INTERVALS}"
    )
    yield Table(titled("Scores by sparsity", label), columns, table, caption)
    series = []
    for name, mask in (("ticket", OWN), ("random mask", RANDOM)):
        points = {_sparsity(at[n, OWN]): own for n in numbers if (own := value(n, mask if n else OWN))}
        series.append(
            Series(
                name,
                list(points),
                [y.value for y in points.values()],
                [y.sd or 0 for y in points.values()],
                mask == RANDOM,
            )
        )
    yield Chart(titled(f"{metric} against sparsity", label), "sparsity, %", f"{split} {metric}", series)

    if not others:
        return
    table = [[key[1], value(*key), gain(key, (key[0], OWN)), gain(key, (key[0], RANDOM))] for key in others]
    caption = f"Trained and scored on this data, with the last mask of another source. {INTERVALS}"
    yield Table(titled("Other masks", label), ["mask", metric, "against its own", "against random"], table, caption)
    curves = {}
    for key in others:
        measured = at[key].measured("overlap", "")
        curves[key[1]] = np.mean([one["jaccard"] for one in measured], axis=0).tolist()
        curves[f"{key[1]}, by chance"] = np.mean([one["chance"] for one in measured], axis=0).tolist()
    layers = range(1, len(curves[others[0][1]]) + 1)
    caption = (
        "The Jaccard index of the weights that two masks keep. Both start from one model, whose large weights "
        "mostly stay large."
    )
    series = [Series(name, layers, curve, dashed=name.endswith("by chance")) for name, curve in curves.items()]
    yield Chart(titled("Overlap of masks", label), "layer", "Jaccard index", series, caption)
    table = [[name, *(Number(own, digits=3) for own in curve)] for name, curve in curves.items()]
    yield Table(titled("Overlap by layer", label), ["mask", *map(str, layers)], table, is_detail=True)
