"""Compares the ranking of sources by the study `typology` with how well their parsers do on each target.

python benchmarks/sources.py --treebanks=pud/ --wals=wals/ --workdir=runs/sources

Each treebank is a source and a target. A small parser over the frozen encoder learns from its last sentences, and is
scored on the first ones of the others.
"""

import argparse
import json
from pathlib import Path

import equal_time
import numpy as np
from scipy import stats

import glossax
from glossax.text import conllu

SCORED, DEV, TRAIN = 100, 30, 300
PARSER = {"task": "parse", "head.recipe": "frozen", "head.features": "layers", "head.width": 128, "head.members": 1}


def transfer(treebanks: dict[str, Path], folder: Path, model: str, workdir: Path) -> dict[str, dict[str, float]]:
    """Returns LAS by source and then by target."""
    config = equal_time.config_of("transfer", PARSER | {"model": model, "train.epochs": 15.0, "limit": SCORED})
    config.data.test = str(folder)
    for name, path in treebanks.items():
        sentences = conllu.read(path)
        parts = {"train": sentences[-TRAIN:], "dev": sentences[-TRAIN - DEV : -TRAIN]}
        paths = {split: workdir / f"{name}-ud-{split}.conllu" for split in parts}
        for split, part in parts.items():
            paths[split].write_text(conllu.to_text(part), encoding="utf-8")
        config.sources[name] = {split: str(own) for split, own in paths.items()}
    cells = glossax.study(config, workdir / "transfer")["cells"]
    return {cell["where"]["source"]: {name: own["las"] for name, own in cell["targets"].items()} for cell in cells}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("treebanks", "wals", "workdir"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--model", default="google-bert/bert-base-multilingual-cased")
    args = parser.parse_args()
    args.workdir.mkdir(parents=True, exist_ok=True)
    treebanks = {path.name.partition("-")[0]: path for path in sorted(args.treebanks.glob("*.conllu"))}

    scores = transfer(treebanks, args.treebanks, args.model, args.workdir)
    keys = {"model": args.model, "texts": str(args.treebanks), "wals": str(args.wals), "limit": TRAIN}
    config = equal_time.config_of("typology", keys | {"target": ",".join(treebanks)})
    tables = glossax.study(config, args.workdir / "typology")["tables"]

    for target in treebanks:
        name = f"sources-for-{target.replace('_', '-')}"
        ranking = tables[name] + tables.get(f"farther-{name}", [])
        las = {row["source"]: scores[row["source"]][target] for row in ranking}
        report = {"target": target, "first": ranking[0]["source"], "best": max(las, key=las.__getitem__)}
        report["las"] = {own: round(las[report[own]], 2) for own in ("first", "best")}
        report["las"]["mean"] = round(np.mean(list(las.values())), 2)
        kinds = [kind for kind in ranking[0] if kind != "source" and all(row[kind] is not None for row in ranking)]
        correlations = {kind: stats.spearmanr([-row[kind] for row in ranking], list(las.values()))[0] for kind in kinds}
        print(json.dumps(report | {"spearman": {kind: round(own, 2) for kind, own in correlations.items()}}))


if __name__ == "__main__":
    main()
