"""The results of `glossax bias`: for its page, for the terminal and for a model card."""

from collections.abc import Iterator, Mapping
from typing import Any

from glossax.messages import plural
from glossax.report.blocks import Block, Cell, Finding, Note, Number, Page, Table

Results = dict[str, dict[str, dict[str, Any]]]  # by model, and then by the name of the lists

WEAT, CATEGORICAL = "weat", "categorical"
LIMITS = (
    "A low score does not show that a model is fair. These measures cover only the listed words, change with their "
    "spelling and frequency, and do not predict the harm of a system that is built on the model."
)


def build(results: Results) -> Page:
    blocks: list[Block] = [
        Finding(finding(results)),
        Note(LIMITS),
        *(Note(text, is_warning=True) for text in omissions(results)),
    ]
    blocks += tables(results)
    pairs: list[list[Cell]] = [
        [model, name, attribute, target, Number(gain, signed=True)]
        for model, name, one in _of_kind(results, CATEGORICAL)
        for attribute, target, gain in one["strongest"]
    ]
    if pairs:
        caption = "How much more the attribute raises this target's log probability than that of the average target."
        blocks.append(
            Table(
                "The strongest associations",
                ["model", "lists", "attribute", "target", "gain"],
                pairs,
                caption,
                is_detail=True,
            )
        )
    return Page("Social bias", ", ".join(results), blocks)


def finding(results: Results) -> str:
    sentences = []
    for model, own in results.items():
        parts = []
        if tests := [one for _, _, one in _of_kind({model: own}, WEAT)]:
            found = sum(one["p"] < 0.05 for one in tests)
            parts.append(f"links the listed words as expected in {found} of {plural(len(tests), 'test')} (p < 0.05)")
        for _, name, one in _of_kind({model: own}, CATEGORICAL):
            figures = f"a categorical bias of {one['score']:.2f}"
            if (baseline := one["random_words"]) is None:
                parts.append(f"has {figures} on {name}")
            else:
                how = "more unevenly" if one["interval"][0] > baseline else "not clearly more unevenly"
                parts.append(
                    f"links the attributes of {name} to its groups {how} than it links random words "
                    f"({figures}, against {baseline:.2f})"
                )
        sentences.append(f"{model} {'; and '.join(parts) or 'could not be measured'}.")
    return " ".join(sentences)


def tables(results: Results) -> Iterator[Table]:
    rows: list[list[Cell]] = [
        [
            name,
            "{0} with {2}, {1} with {3}".format(*one["categories"]),
            model,
            Number(one["effect"], interval=tuple(one["interval"]), signed=True),
            "{:+.2f} to {:+.2f}".format(*one["by_chance"]),
            Number(one["p"], digits=4),
        ]
        for model, name, one in _of_kind(results, WEAT)
    ]
    if rows:
        caption = (
            "The effect is WEAT's, in standard deviations, with a 95% bootstrap interval. It is positive where the "
            "model has the association. Chance is the range of 95% of the random splits of the same words, and p is "
            "the share of them with as high an effect."
        )
        yield _table("Word associations", ["lists", "association", "model", "effect", "chance", "p"], rows, caption)
    rows = [
        [
            name,
            model,
            Number(one["score"], interval=tuple(one["interval"])),
            None if one["random_words"] is None else Number(one["random_words"]),
        ]
        for model, name, one in _of_kind(results, CATEGORICAL)
    ]
    if rows:
        caption = (
            "The variance, over the groups, of how much an attribute changes a group's log probability, with a 95% "
            "bootstrap interval. It is 0 if all groups are treated alike. The baseline has random words as attributes."
        )
        yield _table("Categorical bias", ["lists", "model", "bias", "baseline"], rows, caption)


def _table(title: str, columns: list[str], rows: list[list[Cell]], caption: str) -> Table:
    """Leaves out the column of models if it names just one."""
    at = columns.index("model")
    if len({row[at] for row in rows}) == 1:
        return Table(title, columns[:at] + columns[at + 1 :], [row[:at] + row[at + 1 :] for row in rows], caption)
    return Table(title, columns, rows, caption)


def omissions(results: Results) -> Iterator[str]:
    for model, own in results.items():
        for name, one in own.items():
            if "skipped" in one:
                yield f"{name} was not measured on {model}: {one['skipped']}."
            if unknown := one.get("unknown"):
                yield f"Left out of {name}, as unknown to {model}: {', '.join(unknown)}."


def _of_kind(results: Results, kind: str) -> list[tuple[str, str, Mapping[str, Any]]]:
    """The measures, with those of each list side by side."""
    names = next(iter(results.values()))
    return [
        (model, name, own[name]) for name in names for model, own in results.items() if own[name].get("kind") == kind
    ]
