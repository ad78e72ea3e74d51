"""The page of one run: its scores, its learning curves, and where its predictions go wrong."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from glossax.report import bootstrap
from glossax.report.blocks import Block, Cell, Chart, Heading, Note, Number, Page, Samples, Series, Table
from glossax.report.pages import adapt_page
from glossax.storage import files
from glossax.storage.run_layout import RunLayout
from glossax.text import copies

_CONFUSED_LABELS = 14
_NOTHING = "(none)"
_ABOUT_SUSPECTS = (
    "The model has not trained on these files, and is sure of another answer than theirs. "
    "To check the training data too, run each of its folds with data.folds."
)


def build(folder: Path, results: Mapping[str, Any] | None) -> Page:
    """Returns the page of the run in `folder`. `results` is None for a run that has not finished."""
    run = RunLayout(folder)
    record = files.read_json(run.config)
    config = record["config"]
    findings = files.read_json(run.findings) if results and run.findings.exists() else {}

    blocks: list[Block] = [Note(text, is_warning=True) for text in chance_warnings(results or {}, findings)]
    blocks += [Note(text, is_warning=True) for text in shared_warnings(results or {}, findings)]
    if run.is_adaptation:
        blocks += adapt_page.blocks(folder)
    if results is None:
        blocks.append(Note("This run has not finished.", is_warning=True))
    elif table := _scores(results, findings):
        blocks += [Heading("Scores"), table]
    if curves := list(_curves(run.metrics, results or {}, findings)):
        blocks += [Heading("Learning curves"), *curves]
    for name, found in findings.items():
        # The test set is for scoring. Errors are studied on the dev set, where there is one.
        if name.endswith("dev") or name.removesuffix("test") + "dev" not in findings:
            blocks += [Heading(f"Errors on {name}"), *error_blocks(found, name)]
    if suspects := [block for name, found in findings.items() for block in _suspects(found, name)]:
        blocks += [Heading("Likely mistakes in the gold data"), Note(_ABOUT_SUSPECTS), *suspects]
    if table := _calibration(findings):
        blocks += [Heading("Confidence"), table]
    rows = [[key, str(value)] for key, value in _flat(config | {"versions": record["versions"]}) if value is not None]
    blocks += [Heading("Settings"), Table("Config and versions", ["key", "value"], rows, is_detail=True)]

    split = next((split for split in ("test", "dev") if split in (results or {})), None)
    headline = []
    if results and split:
        names = findings[split]["tallies"] if split in findings else results[split]
        headline = [(f"{split} {name.replace('_', ' ')}", f"{results[split][name]:.2f}") for name in names]
        metric = findings[split]["metric"] if split in findings else "loss"
        if metric in (scores := results.get(f"{split}_unseen", {})):
            headline.append((f"{split} {metric.replace('_', ' ')}, unseen part", f"{scores[metric]:.2f}"))
    subtitle = f"{config['preset']} from {config['model']}, trained on {config['data']['train']}"
    return Page(folder.resolve().name, subtitle, blocks, headline)


def chance_warnings(results: Mapping[str, Any], findings: Mapping[str, Any]) -> list[str]:
    warnings = []
    for name, found in findings.items():
        if bootstrap.is_at_chance(found):
            metric = found["metric"]
            warnings.append(
                f"this run stayed at chance on {name}: its {metric} of {found['scores'][metric]:.2f} is not clearly "
                f"better than that of {found['baseline']['name']} ({bootstrap.gain_over_baseline(found, metric)})"
            )
    if "unigram_loss" in (dev := results.get("dev", {})) and dev["loss"] > dev["unigram_loss"] - 0.05:
        warnings.append(
            f"this run stayed at chance: its held-out loss of {dev['loss']:.2f} is not clearly below the "
            f"{dev['unigram_loss']:.2f} of guessing pieces by their frequency"
        )
    return warnings


def shared_warnings(results: Mapping[str, Any], findings: Mapping[str, Any]) -> list[str]:
    """Returns warnings about evaluation files that share paragraphs or examples with the training data.

    A pretraining run has no findings, so its counts come from `results`.
    """
    of_text = [
        copies.warning(name, results[f"{split}_shared"][name], total, "paragraphs")
        for split in ("dev", "test")
        for name, total in results.get(f"{split}_paragraphs", {}).items()
    ]
    return of_text + [
        copies.warning(name, shared, examples)
        for found in findings.values()
        for name, (shared, examples) in found.get("unseen", {}).get("files", {}).items()
    ]


def error_blocks(found: Mapping[str, Any], name: str) -> Iterator[Block]:
    if found["samples"]:
        yield Note("Examples, from the better to the worse. The system's errors are red, and the right answers green.")
        yield Samples(found["samples"])
    for kind, triples in found["confusions"].items():
        if triples:
            yield _by_label(f"{kind} on {name}, by label", triples)
            yield _confusions(f"{kind} on {name}, confusions", triples)


def _suspects(found: Mapping[str, Any], name: str) -> Iterator[Table]:
    for number, (title, suspects) in enumerate(found.get("suspects", {}).items()):
        rows: list[list[Cell]] = [
            [one["place"], one["text"], one["gold"], one["system"], Number(one["confidence"], digits=3)]
            for one in suspects
        ]
        columns = ["place", "text", "gold", "model", "confidence"]
        yield Table(f"Suspect {title} in {name}", columns, rows, is_detail=number > 0)


def _calibration(findings: Mapping[str, Any]) -> Table | None:
    rows: list[list[Cell]] = [
        [name, kind, count, Number(before, digits=3), Number(after, digits=3)]
        for name, found in findings.items()
        for kind, (count, before, after) in found.get("calibration", {}).items()
    ]
    caption = (
        "The mean gap between confidence and accuracy, in ten bins. The calibration is fitted on dev data, if any."
    )
    columns = ["data", "prediction", "count", "uncalibrated", "calibrated"]
    return Table("Expected calibration error", columns, rows, caption, is_detail=True) if rows else None


def _scores(results: Mapping[str, Any], findings: Mapping[str, Any]) -> Table | None:
    if not findings:
        names = ("dev_at_start", "dev", "dev_unseen", "test", "test_unseen")
        sets = {name.replace("_unseen", ", unseen part"): results[name] for name in names if name in results}
        rows: list[list[Cell]] = [
            [name, metric, Number(value, digits=4 if "loss" in metric else 2)]
            for name, scores in sets.items()
            for metric, value in scores.items()
        ]
        return Table("Scores of the best model", ["data", "score", "value"], rows) if rows else None

    rows = []
    for name, found in findings.items():
        for metric, value in found["scores"].items():
            tallies, gain = found["tallies"].get(metric), bootstrap.gain_over_baseline(found, metric)
            score = bootstrap.estimate(bootstrap.resample(tallies)) if tallies else Number(value)
            rows.append([name, metric, score, gain and Number(value - gain.value), gain])
            if tallies and (linear := found.get("linear", {}).get("tallies", {}).get(metric)):
                cheap, label = bootstrap.resample(linear), f"{metric}, against {found['linear']['name']}"
                gain = bootstrap.estimate(bootstrap.resample(tallies) - cheap, signed=True)
                rows.append([name, label, Number(value), Number(cheap[0]), gain])
        for metric, value in found.get("unseen", {}).get("scores", {}).items():
            rows.append([f"{name}, unseen part", metric, Number(value), None, None])
    for split in ("dev", "test"):
        for file, scores in results.get(f"{split}_by_file", {}).items():
            rows += [[file, metric, Number(value), None, None] for metric, value in scores.items()]
    baselines = dict.fromkeys(found["baseline"]["name"] for found in findings.values() if "baseline" in found)
    caption = f"From step {results['best_step']}. Brackets are 95% bootstrap intervals, paired for a gain."
    caption += f" The baseline is {', or '.join(baselines)}." if baselines else ""
    return Table("Scores of the best model", ["data", "score", "value", "baseline", "gain"], rows, caption)


def _curves(path: Path, results: Mapping[str, Any], findings: Mapping[str, Any]) -> Iterator[Chart]:
    text = path.read_text() if path.exists() else ""
    lines = [json.loads(line) for line in text.splitlines(keepends=True) if line.endswith("\n")]
    if not lines:
        return
    parts = np.array_split(np.array([[line["step"], line["loss"]] for line in lines]), min(len(lines), 200))
    steps, losses = np.array([part.mean(axis=0) for part in parts]).T.tolist()
    evaluated = [line for line in lines if "dev" in line]

    def dev(name: str, label: str) -> Series:
        return Series(label, [line["step"] for line in evaluated], [line["dev"][name] for line in evaluated])

    series, names = [Series("train", steps, losses)], list(evaluated[0]["dev"]) if evaluated else []
    if "loss" in names:
        series.append(dev("loss", "held out"))
        if unigram := results.get("dev", {}).get("unigram_loss"):
            series.append(Series("by frequency", [steps[0], steps[-1]], [unigram] * 2, dashed=True))
    yield Chart("Loss", "step", "loss", series)

    main = findings.get("dev", {}).get("tallies", ())
    wanted = [name for name in names if name in main or name == "mean"]
    if wanted := wanted or [name for name in names if name not in ("loss", "perplexity")][:6]:
        yield Chart("Dev scores", "step", wanted[0] if len(wanted) == 1 else "score", [dev(n, n) for n in wanted])


def _by_label(title: str, triples: Sequence[Sequence[Any]]) -> Table:
    gold, predicted, right = Counter[str](), Counter[str](), Counter[str]()
    for answer, guess, count in triples:
        gold[answer] += count
        predicted[guess] += count
        right[answer] += count if answer == guess else 0

    def share(part: int, whole: int) -> Number | None:
        return Number(100 * part / whole, digits=1) if whole else None

    rows: list[list[Cell]] = [
        [
            x,
            gold[x],
            predicted[x],
            share(right[x], predicted[x]),
            share(right[x], gold[x]),
            share(2 * right[x], gold[x] + predicted[x]),
        ]
        for x in sorted((gold | predicted).keys() - {None}, key=lambda label: (-gold[label], label))
    ]
    return Table(title, ["label", "gold", "predicted", "precision", "recall", "f1"], rows, is_detail=len(rows) > 20)


def _confusions(title: str, triples: Sequence[Sequence[Any]]) -> Table:
    counts = {(answer, guess): count for answer, guess, count in triples}
    errors = Counter[str | None]()
    for (answer, guess), count in counts.items():
        for label in (answer, guess):
            errors[label] += count if answer != guess else 0
    labels = sorted((label for label, _ in errors.most_common(_CONFUSED_LABELS)), key=lambda x: (x is None, x))
    names = [_NOTHING if label is None else label for label in labels]
    rows = [[name, *(counts.get((a, b), 0) for b in labels)] for name, a in zip(names, labels, strict=True)]
    caption = "Rows are gold labels, and columns predictions."
    if len(labels) < len(errors):
        caption += f" These are the {len(labels)} of {len(errors)} labels with most errors."
    return Table(title, ["gold", *names], rows, caption, heat="counts")


def _flat(nested: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in nested.items():
        yield from _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
