"""CKA and retrieval accuracy by hidden state, as in figure 7.1 of the thesis."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from glossax.report.blocks import Block, Cell, Chart, Heading, Number, Page, Series, Table

Results = Mapping[str, Mapping[str, Mapping[str, Sequence[float]]]]  # by model, target and measure

_MEASURES = {"cka": ("CKA", 4), "retrieval": ("Retrieval accuracy", 1)}


def build(results: Results, source: str, kernel: str, count: int) -> Page:
    targets = list(next(iter(results.values())))
    blocks: list[Block] = []
    # With several models, each target has its own charts, with a curve per model. With one, each curve is a target.
    for target in targets if len(results) > 1 else [None]:
        blocks.append(Heading(_short(target, targets) if target else "By hidden state"))
        for measure, (name, _) in _MEASURES.items():
            series = [
                Series(model if target else _short(file, targets), range(len(curves[measure])), curves[measure])
                for model, by_file in results.items()
                for file, curves in by_file.items()
                if target in (None, file)
            ]
            blocks.append(Chart(f"{name}, {_short(target, targets)}" if target else name, "hidden state", name, series))
    subtitle = f"{count:,} sentences of {source}; {kernel} kernel. Hidden state 0 is the embeddings' output."
    return Page("Cross-lingual similarity", subtitle, [*blocks, Heading("Values"), *value_tables(results)])


def value_tables(results: Results) -> list[Table]:
    targets = list(next(iter(results.values())))
    states = max(len(curves["cka"]) for by_file in results.values() for curves in by_file.values())
    columns, found = ["model", "target", *map(str, range(states))], []
    for measure, (name, digits) in _MEASURES.items():
        rows: list[list[Cell]] = []
        for model, by_file in results.items():
            for file, curves in by_file.items():
                values = [Number(value, digits=digits) for value in curves[measure]]
                rows.append([model, _short(file, targets), *values, *[None] * (states - len(values))])
        found.append(Table(f"{name} by hidden state", columns, rows, heat="scores"))
    return found


def _short(file: str, files: Sequence[str]) -> str:
    names = [Path(other).name for other in files]
    return Path(file).name if len(set(names)) == len(names) else file
