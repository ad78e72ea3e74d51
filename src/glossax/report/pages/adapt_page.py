"""The report on `glossax adapt`: the treatments tried, the gain of each step, and why the winner was chosen.

These blocks come first on the page of the winner's run.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from glossax.report.blocks import Block, Cell, Heading, Link, Note, Number, Page, Table
from glossax.storage import files
from glossax.storage.run_layout import ADAPT, PROJECTION, REPORT, RunLayout

# The titles of the rounds of trials.
SCRIPT, VOCABULARY, TUNING = "Model, script and vocabulary", "New vocabulary under MLM-tuning", "MLM-tuning"
OWN_ENCODER, VECTORS = "An encoder from the raw text alone", "Word vectors from the raw text"
RELATED, SELF_TRAINING = "Related data", "Self-training"

NO_GOLD = (
    "There is no gold dev score. The dev scores are agreement with annotation that was projected from translations, "
    "and do not say how accurate the model is. To know that, annotate some sentences and run `glossax evaluate`."
)


def build(folder: Path) -> Page:
    """Returns the report of a `glossax adapt` run that has not yet started to train its winning treatment."""
    unfinished = Note("This adaptation has not finished.", is_warning=True)
    return Page(folder.resolve().name, "adapt", [unfinished, *blocks(folder)])


def blocks(folder: Path) -> Iterator[Block]:
    run = RunLayout(folder)
    plan = files.read_json(run.adapt_plan)
    outcome = files.read_json(run.adapt_outcome) if run.adapt_outcome.exists() else {"rounds": []}
    metric, raw = plan["metric"], plan["raw"]

    projection = files.read_json(folder / PROJECTION) if (folder / PROJECTION).exists() else {}
    if projection and not projection["has_gold_dev"]:
        yield Note(NO_GOLD, is_warning=True)
    yield Heading("What was tried")
    if projection:
        yield Note(
            f"Annotation was projected onto {projection['sentences']:,} of {projection['pairs']:,} translations."
        )
    if "winner" in outcome:
        only = "" if outcome["rounds"] else " Nothing else was worth a trial."
        yield Note(f"The winner is {outcome['winner']}.{only} Its config is in recipe.py.")
    rows: list[list[Cell]] = [
        [one["label"], Number(one["unknown_rate"], digits=1), Number(one["pieces_per_word"])]
        for one in plan["readings"]
    ]
    caption = "On the dev set. A word is unknown if any of its pieces is."
    yield Table(
        "How each treatment reads the language", ["treatment", "% of words unknown", "pieces a word"], rows, caption
    )
    if raw["lines"]:
        yield Note(
            f"With the training set's text, the raw text has {raw['words']:,} words. {raw['left_out']:,} of "
            f"{raw['lines']:,} raw lines were left out, because they have a sentence of the dev or test set."
        )

    for one in outcome["rounds"]:
        caption = f"After {one.get('epochs', plan['lengths']['trial_epochs']):.3g} epochs of fine-tuning."
        if one.get("is_in_full"):
            caption = "Both are trained in full. recipe.py trains the first."
        yield _table(one["title"], one["entries"], metric, caption)
        yield Note(f"Chosen: {one['winner']}; {one['reason']}.")
    if comparison := outcome.get("comparison"):
        yield Heading(f"The full comparison: {comparison['category']}")
        yield Note(comparison["reason"])
        yield _table("Systems trained in full", comparison["entries"], metric, "")


def _table(title: str, entries: Sequence[Mapping[str, Any]], metric: str, caption: str) -> Table:
    has_test = any(entry["test"] is not None for entry in entries)
    rows = []
    for entry in entries:
        label, gain = Link(entry["label"], f"{ADAPT}/{entry['run']}/{REPORT}"), entry["gain"]
        row: list[Cell] = [entry["label"], "diverged"] if entry["dev"] is None else [label, Number(entry["dev"])]
        row.append(gain and Number(gain[0], interval=(gain[1], gain[2]), signed=True))
        if has_test:
            row.append(None if entry["test"] is None else Number(entry["test"]))
        rows.append(row)
    columns = ["treatment", f"dev {metric}", "gain"]
    if has_test:
        columns.append(f"test {metric}")
    caption += " Gains are over the first row, with paired 95% bootstrap intervals."
    return Table(title, columns, rows, caption.strip())
