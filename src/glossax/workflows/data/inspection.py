"""`glossax inspect`: statistics of a data set, its coverage by a tokenizer, and its distance from another corpus."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from glossax.messages import UserError, plural
from glossax.tasks import registry
from glossax.tasks.task import Request, Task
from glossax.tasks.words import WordTask
from glossax.text.corpus import documents, statistics
from glossax.text.formats import catalogue
from glossax.text.formats.tables.columns import named_columns
from glossax.text.sources import locate
from glossax.workflows import model_sources

TEXT = "text"


def inspect(
    input: str, model: str | None, against: str | None, task: str | None = None, columns: str | None = None
) -> dict[str, Any]:
    """Returns statistics of the files `input`: sizes, scripts and label counts.

    `model` adds that model's tokenizer coverage, and `against` adds the distance from that corpus. `task` and `columns`
    say how to read `input`, if its format cannot be detected.
    """
    counts, kinds, labels = _count(input, task, columns, with_bigrams=bool(against))
    found: dict[str, Any] = {
        "files": kinds,
        "examples": counts.examples,
        "words": counts.words.total(),
        "word_types": len(counts.words),
        "longest_example": counts.longest,
        "scripts": statistics.script_shares(counts.words),
        "labels": {name: dict(seen.most_common()) for name, seen in labels.items() if seen},
    }
    if against:
        found["against"] = statistics.distance(counts, _count(against, None, None, with_bigrams=True)[0])
    if model:
        found["model"] = statistics.coverage(counts.words, model_sources.find_tokenizer(model))
    return found


def describe(found: dict[str, Any]) -> Iterator[str]:
    """Yields the result of `inspect` as lines to print."""
    kinds = Counter(found["files"].values())
    yield "files: " + ", ".join(f"{count} read as {kind}" for kind, count in kinds.items())
    yield f"examples: {found['examples']:,}, the longest of {found['longest_example']:,} words"
    yield f"words: {found['words']:,}, of {found['word_types']:,} types"
    yield "scripts: " + (", ".join(f"{name} {share:.1f}%" for name, share in found["scripts"].items()) or "no letters")
    for name, counts in found["labels"].items():
        title = "DEPREL, without subtypes" if name == "DEPREL" else name
        yield f"{title}: " + ", ".join(f"{label} {count:,}" for label, count in counts.items())
    distance = found.get("against")
    if distance:
        yield (
            f"not in the other corpus: {distance['oov_rate']:.2f}% of word types, "
            f"{distance['oov_token_rate']:.2f}% of words"
        )
        both = ((unit, distance[f"{unit}_jsd"]) for unit in ("unigram", "bigram"))
        yield "Jensen-Shannon divergence: " + ", ".join(f"{n} {v:.4f} bits" for n, v in both if v is not None)
    coverage = found.get("model")
    if coverage:
        yield f"pieces: {coverage['pieces']:,}, or {coverage['pieces_per_word']:.2f} a word"
        yield (
            f"unknown: {coverage['unknown_rate']:.2f}% of words, {coverage['unknown_piece_rate']:.2f}% of pieces, "
            f"{coverage['unknown_character_rate']:.2f}% of characters"
        )
        for key, title in (
            ("worst_characters", "unknown characters"),
            ("worst_words", "words that lose most to unknown pieces"),
            ("most_split_words", "words with most pieces"),
        ):
            if coverage[key]:
                yield f"{title} (count first):"
            for one in coverage[key]:
                what = (
                    one.get("name") or f"{plural(one['characters'], 'character')} in {plural(one['pieces'], 'piece')}"
                )
                yield f"{one['count']:>9,}  {what}  {one.get('word', one.get('character'))[:40]!r}"


def recognize(path: Path, columns: str | None = None) -> str:
    """Returns the name of the task whose format the file is in, or `text` if it is in no task's format."""
    return catalogue.identify(path, named_columns(columns)) or TEXT


def texts(source: str) -> Iterator[str]:
    """Yields the text of each paragraph or example in the files of `source`, whether they are raw or annotated."""
    for path in locate.resolve_text(source):
        kind = recognize(path)
        if kind == TEXT:
            yield from (text for _, text in documents.read_paragraphs([path]))
        else:
            reader = registry.find_task(kind)
            yield from map(reader.text, _examples(reader, path))


def _examples(reader: Task[Any], path: Path) -> list[Any]:
    """Returns the file's examples with their annotation. Where the task allows it, annotation may be missing."""
    return list(reader.read_input(path, Request())) if reader.input_keeps_annotation else reader.read(path)


def _count(
    source: str, task: str | None, columns: str | None, with_bigrams: bool
) -> tuple[statistics.Counts, dict[str, str], dict[str, Counter[str]]]:
    counts = statistics.Counts(bigrams=Counter() if with_bigrams else None)
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    kinds = {}
    for path in locate.resolve_text(source):
        kind = kinds[str(path)] = task or recognize(path, columns)
        if kind == TEXT:
            for _, line in documents.read_reporting([path], columns):
                counts.add(line.split())
            continue
        reader = registry.find_task(kind, columns)
        try:
            examples = _examples(reader, path)
        except UserError as error:
            raise UserError(f"{error} (it was read as {kind}; --task names another, or text)") from None
        reader = reader.for_examples(examples)
        for example in examples:
            counts.add(example.words if isinstance(reader, WordTask) else reader.text(example).split())
            for name, pairs in reader.compare(example, example).labels.items():
                labels[name].update(label for label, _ in pairs if label is not None)
    if not counts.words:
        raise UserError(f"{source}: no text")
    return counts, kinds, labels
