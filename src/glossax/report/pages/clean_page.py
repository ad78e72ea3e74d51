"""What each stage of `glossax clean` dropped, with examples."""

from collections.abc import Mapping, Sequence
from typing import Any

from glossax.report.blocks import Block, Cell, Heading, Number, Page, Table

_MEANINGS = {
    "kept": "These are in the corpus.",
    "too short": "Fewer letters than --min_length, or none.",
    "other language": "Not spelled like the sample.",
    "repetitive": "The same few words again and again.",
    "no word order": "Its words are about as likely in any other order, as in a list of keywords.",
    "exact copy": "The same as an earlier paragraph, apart from case and spacing.",
    "near copy": "Most of its runs of letters are those of an earlier paragraph.",
    "rest of a copy": "The little that is left of a document whose other paragraphs are copies.",
    "high perplexity": "Its document is not among the share --best that is most like the sample.",
    "damaged": "The record could not be read.",
    "not text": "A picture, a redirect, an empty page or the like.",
}


def build(results: Mapping[str, Any], name: str) -> Page:
    paragraphs = {label: own for label, own in results["paragraphs"].items() if own["count"]}
    total = sum(own["characters"] for own in paragraphs.values())
    rows: list[list[Cell]] = [
        [label, own["count"], own["characters"], Number(100 * own["characters"] / total, digits=1)]
        for label, own in paragraphs.items()
    ]
    caption = "A paragraph counts under the first reason that drops it."
    blocks: list[Block] = [Table("Paragraphs", ["verdict", "paragraphs", "characters", "% of text"], rows, caption)]
    if skipped := results["skipped"]:
        blocks.append(Table("Skipped records", ["kind", "records"], [[k, own["count"]] for k, own in skipped.items()]))
    blocks.append(Heading("Examples"))
    blocks += [_examples(label, own["examples"]) for label, own in (paragraphs | skipped).items()]
    headline = [("documents kept", f"{results['documents']['kept']:,}"), ("of the text", f"{rows[0][-1]}%")]
    return Page(f"Cleaning {name}", f"{results['documents']['read']:,} documents were read.", blocks, headline)


def _examples(label: str, examples: Sequence[Mapping[str, str]]) -> Table:
    return Table(label.capitalize(), list(examples[0]), [list(one.values()) for one in examples], _MEANINGS[label])
