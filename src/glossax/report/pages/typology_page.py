"""The report of the study `typology`: probes of WALS's features and of morphology, and the ranking of sources."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from glossax.messages import plural
from glossax.report import bootstrap
from glossax.report.blocks import Block, Cell, Chart, Finding, Heading, Note, Number, Page, Series, Table
from glossax.report.pages import study_page
from glossax.report.pages.outcomes import titled
from glossax.storage import files, run_layout

Measure = Mapping[str, Any]

_DISTANCES = {"letters": "letters", "tags": "tag order", "wals": "WALS", "cka": "1 - CKA"}
_NEAREST = 12  # sources that the page shows unfolded
_MOSTLY_UNKNOWN = 10  # percent of a text's pieces


def build(folder: Path) -> tuple[Page, dict[str, Any]]:
    record = files.read_json(folder / run_layout.CONFIG)
    findings: list[str] = []
    warnings: list[str] = []
    blocks: list[Block] = []
    for model, name in record["summaries"].items():
        label = model if len(record["summaries"]) > 1 else ""
        readings = {
            text: files.read_json(folder / path)
            for own, text, path in record["readings"]
            if own == model and (folder / path).exists()
        }
        if not (folder / name).exists():
            warnings.append(f"{model} has not been probed yet; the same command goes on")
            continue
        summary = files.read_json(folder / name)
        warnings += _omissions(record, summary, readings, model)
        by_feature: dict[str, dict[str, Measure]] = {}
        for text, reading in readings.items():
            for feature, one in reading["morphology"].items():
                if "skipped" not in one:
                    by_feature.setdefault(feature, {})[text] = one
        probed = {
            f"{key} {record['features'][key]}": one for key, one in summary["features"].items() if "skipped" not in one
        }
        parts = [*_sources(summary["sources"], label), *_typology(probed, model, label)]
        parts += [block for feature, texts in by_feature.items() for block in _morphology(feature, texts, model, label)]
        findings += [block.text for block in parts if isinstance(block, Finding)]
        blocks += [block for block in parts if not isinstance(block, Finding)]

    warnings = list(dict.fromkeys(warnings))
    blocks = [
        *map(Finding, findings),
        *(Note(text, is_warning=True) for text in warnings),
        *blocks,
        study_page.config_table(record),
    ]
    drawn = Page(folder.resolve().name, f"A typology study of {plural(len(record['languages']), 'text')}", blocks)
    finished = sum((folder / path).exists() for _, _, path in record["readings"])
    counts = {"finished": finished, "failed": 0, "unfinished": len(record["readings"]) - finished}
    return drawn, counts | {"findings": findings, "warnings": warnings, "tables": study_page.table_records(drawn)}


def _omissions(record: Measure, summary: Measure, readings: Mapping[str, Measure], model: str) -> Iterator[str]:
    lacking: dict[str, list[str]] = {}
    for feature, one in summary["features"].items():
        if "skipped" in one:
            yield f"{feature} was not probed: {one['skipped']}"
        elif missing := [text for text in record["languages"] if text not in one["texts"]]:
            lacking.setdefault(", ".join(missing), []).append(feature)
    if lacking:
        gaps = "; nor of ".join(f"{', '.join(features)} for {texts}" for texts, features in lacking.items())
        yield f"WALS has no value of {gaps}. Each probe leaves those texts out"
    for feature in dict.fromkeys(feature for one in readings.values() for feature in one["morphology"]):
        if skipped := [text for text, one in readings.items() if "skipped" in one["morphology"].get(feature, {})]:
            cause = readings[skipped[0]]["morphology"][feature]["skipped"]
            yield f"{feature} was not probed in {', '.join(skipped)}: {cause}"
    shares = {text: one["unknown_pieces"] for text, one in readings.items()}
    if unread := [f"{text} ({share:.0f}%)" for text, share in shares.items() if share > _MOSTLY_UNKNOWN]:
        yield f"many pieces are unknown to {model}, so the vectors say little of {', '.join(unread)}"


def _sources(rankings: Mapping[str, Sequence[Measure]], label: str) -> Iterator[Block]:
    if not rankings:
        return
    nearest = (
        f"{target} is nearest to {', followed by '.join(one['source'] for one in own[:2])}."
        for target, own in rankings.items()
    )
    yield Finding(f"Transfer from a near language{f', by {label}' if label else ''}: {' '.join(nearest)}")
    yield Heading(titled("Which source to transfer from", label))
    caption = (
        "Each distance is from 0 to 1, and the ranking is by their mean. Letters and tag order compare how often runs "
        "of three occur. WALS is the share of its grammatical features that differ, and CKA is how alike the model's "
        "vectors of the same sentences are. A blank is unknown, and counts as the column's mean."
    )
    for target, own in rankings.items():
        kinds = [kind for kind in _DISTANCES if any(kind in one for one in own)]
        rows = [
            [one["source"], *(Number(one[kind], digits=3) if kind in one else None for kind in ("distance", *kinds))]
            for one in own
        ]
        columns = ["source", "distance", *map(_DISTANCES.__getitem__, kinds)]
        yield Table(titled(f"Sources for {target}", label), columns, rows[:_NEAREST], caption)
        if len(rows) > _NEAREST:
            yield Table(titled(f"Farther sources for {target}", label), columns, rows[_NEAREST:], is_detail=True)


def _draws(hits: Any, counts: Any = 1) -> np.ndarray:
    return bootstrap.resample(np.stack(np.broadcast_arrays(hits, counts), axis=1))


def _is_above_zero(number: Number) -> bool:
    return bool(number.interval and number.interval[0] > 0)


def _typology(features: Mapping[str, Measure], model: str, label: str) -> Iterator[Block]:
    """The table averages the hidden states, since choosing the best one by its own score would flatter it."""
    if not features:
        return
    rows: list[list[Cell]] = []
    series, known = [], []
    for name, one in features.items():
        probe, control, without = (_draws(np.mean(one[key], axis=0)) for key in ("probe", "control", "without_mean"))
        majority = _draws(one["majority"])
        gains = [bootstrap.estimate(probe - other, signed=True) for other in (majority, control)]
        rows.append(
            [
                name,
                len(one["texts"]),
                bootstrap.estimate(probe),
                Number(majority[0]),
                Number(control[0]),
                *gains,
                Number(without[0]),
            ]
        )
        known += [name] if all(map(_is_above_zero, gains)) else []
        series.append(Series(name.split()[0], range(len(one["probe"])), (100 * np.mean(one["probe"], axis=1)).tolist()))
    yield Finding(
        f"Probes of {model} find {len(known)} of {plural(len(features), 'feature')} of grammar from the atlas WALS"
        f"{': ' if known else ''}{'; '.join(known)}. A feature counts if its probe clearly beats both baselines in "
        "language families that the probe has not seen, which takes many languages."
    )
    yield Heading(titled("Typology", label))
    columns = [
        "feature",
        "texts",
        "probe",
        "majority",
        "control",
        "above the majority",
        "above the control",
        "without the language's mean",
    ]
    caption = (
        "A probe is a linear classifier of the frozen model's vectors. This is its accuracy on held-out families, "
        "averaged over hidden states, with 95% bootstrap intervals over languages. The control learns values that were "
        "shuffled among the languages. The majority value of the other families can be worse than chance. In the last "
        "column, each language's mean vector is removed."
    )
    yield Table(titled("Probes of WALS", label), columns, rows, caption)
    yield Chart(titled("WALS by hidden state", label), "hidden state", "accuracy", series)


def _morphology(feature: str, texts: Mapping[str, Measure], model: str, label: str) -> Iterator[Block]:
    rows: list[list[Cell]] = []
    series, known, first = [], 0, next(iter(texts.values()))
    for text, one in texts.items():
        probe, majority, few = (
            _draws(own, one["words"]) for own in (one["probe"][one["state"]], one["majority"], one["few"])
        )
        gain = bootstrap.estimate(probe - majority, signed=True)
        known += _is_above_zero(gain)
        rows.append([text, sum(one["words"]), bootstrap.estimate(probe), Number(majority[0]), gain, Number(few[0])])
        series.append(
            Series(text, range(len(one["probe"])), (100 * np.sum(one["probe"], axis=1) / sum(one["words"])).tolist())
        )

    count, width = len(first["dimensions"]), first["width"]
    shared = {
        (a, b): len(set(texts[a]["dimensions"]) & set(texts[b]["dimensions"]))
        for a, b in itertools.combinations(texts, 2)
    }
    chances = {pair: float(stats.hypergeom.sf(own - 1, width, count, count)) for pair, own in shared.items()}
    significant = {pair for pair, p in chances.items() if p < 0.05 / len(chances)}
    overlap = (
        f", and {len(significant)} of their {plural(len(shared), 'pair')} share more of its dimensions than by chance"
        if shared
        else ""
    )
    yield Finding(
        f"{model} predicts {feature} better than the majority value in {known} of "
        f"{plural(len(texts), 'treebank')}{overlap}."
    )
    yield Heading(titled(feature, label))
    caption = (
        f"Accuracy on words of unseen lemmas at hidden state {first['state']}, with 95% bootstrap intervals over "
        "the lemmas."
    )
    columns = ["treebank", "test words", "probe", "majority", "above the majority", f"with {count} dimensions"]
    yield Table(titled(f"Probes of {feature}", label), columns, rows, caption)
    yield Chart(titled(f"{feature} by hidden state", label), "hidden state", "accuracy", series)
    if shared:
        caption = (
            f"How many of the {count} most telling dimensions, of {width}, two treebanks share. Chance is "
            f"{count**2 / width:.1f}. "
            "The test is hypergeometric, at 5% with Bonferroni's correction."
        )
        pairs: list[list[Cell]] = [
            [*pair, shared[pair], Number(chances[pair], digits=5), "yes" if pair in significant else "no"]
            for pair in sorted(shared, key=chances.__getitem__)
        ]
        yield Table(
            titled(f"Shared dimensions of {feature}", label),
            ["treebank", "other", "shared", "p", "above chance"],
            pairs,
            caption,
            is_detail=len(pairs) > 10,
        )
