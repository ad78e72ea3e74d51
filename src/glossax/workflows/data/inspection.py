"""Describing a data set, alone, under a model's tokenizer, or against another corpus."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from glossax.messages import UserError
from glossax.storage import files
from glossax.tasks.registry import find_task
from glossax.tasks.task import Request, Task
from glossax.tasks.words import WordTask
from glossax.text import conllu
from glossax.text.corpus import documents, statistics
from glossax.text.formats import delimited, entities, json_records, labelled_texts
from glossax.text.sources import locate
from glossax.workflows import model_sources

TEXT = "text"

# Whose files read the same with annotation or without.
_MAY_BE_BARE = ("ud", "pos", "parse", "qa", "normalize", "classify", "nli")


def inspect(
    input: str, model: str | None, against: str | None, task: str | None = None, columns: str | None = None
) -> dict[str, Any]:
    """`task` and `columns` say how to read `input`, where that cannot be told from the files."""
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
    """The lines that a person reads."""
    kinds = Counter(found["files"].values())
    yield "files: " + ", ".join(f"{count} read as {kind}" for kind, count in kinds.items())
    yield f"examples: {found['examples']:,}, the longest of {found['longest_example']:,} words"
    yield f"words: {found['words']:,}, of {found['word_types']:,} types"
    yield "scripts: " + (", ".join(f"{name} {share:.1f}%" for name, share in found["scripts"].items()) or "no letters")
    for name, counts in found["labels"].items():
        yield f"{name}: " + ", ".join(f"{label} {count:,}" for label, count in counts.items())
    if far := found.get("against"):
        yield f"not in the other corpus: {far['oov_rate']:.2f}% of word types, {far['oov_token_rate']:.2f}% of words"
        both = ((unit, far[f"{unit}_jsd"]) for unit in ("unigram", "bigram"))
        yield "Jensen-Shannon divergence: " + ", ".join(f"{n} {v:.4f} bits" for n, v in both if v is not None)
    if read := found.get("model"):
        yield f"pieces: {read['pieces']:,}, or {read['pieces_per_word']:.2f} a word"
        yield (
            f"unknown: {read['unknown_rate']:.2f}% of words, {read['unknown_piece_rate']:.2f}% of pieces, "
            f"{read['unknown_character_rate']:.2f}% of characters"
        )
        for key, title in (
            ("worst_characters", "unknown characters"),
            ("worst_words", "words that lose most to unknown pieces"),
            ("most_split_words", "words with most pieces"),
        ):
            if read[key]:
                yield f"{title} (count first):"
            for one in read[key]:
                what = one.get("name") or f"{one['characters']:,} characters as {one['pieces']:,}"
                yield f"{one['count']:>9,}  {what}  {one.get('word', one.get('character'))[:40]!r}"


def recognize(path: Path) -> str:
    """The task whose reader suits the file, or `text`."""
    name = files.plain_name(path).lower()
    if documents.is_parquet(path):
        return TEXT
    if json_records.is_json(path):
        _, first = next(json_records.read(path), ("", {}))
        if first.keys() & {"data", "paragraphs", "qas", "context"}:
            return "qa"
        if isinstance(first.get("input"), list):
            return "normalize"
        try:
            next(labelled_texts.iterate(path, labelled_texts.Wanted(pairs_only=False, gold=True)))
        except UserError:
            return TEXT if documents.has_text_field(first) else "classify"
        return "classify"
    if conllu.is_conllu(path):
        return "ud"
    if name.endswith(".norm"):
        return "normalize"
    if entities.has_tags(path):
        return "ner"
    lines = [line for _, line in delimited.first_lines(path) if line.strip()]
    if name.endswith((".tsv", ".csv")) or (lines and all("\t" in line.strip() for line in lines)):
        try:
            next(labelled_texts.iterate(path, labelled_texts.Wanted(pairs_only=True, gold=True)))
        except UserError:
            return "classify"
        return "nli"
    return TEXT


def texts(source: str) -> Iterator[str]:
    """The running text of files of any kind."""
    for path in locate.resolve(source):
        if (kind := recognize(path)) == TEXT:
            yield from (text for _, text in documents.read_paragraphs([path]))
        else:
            yield from map((reader := find_task(kind)).text, _examples(reader, path))


def _examples(reader: Task[Any], path: Path) -> list[Any]:
    return list(reader.read_input(path, Request())) if reader.name in _MAY_BE_BARE else reader.read(path)


def _count(
    source: str, task: str | None, columns: str | None, with_bigrams: bool
) -> tuple[statistics.Counts, dict[str, str], dict[str, Counter[str]]]:
    counts = statistics.Counts(bigrams=Counter() if with_bigrams else None)
    labels: dict[str, Counter[str]] = defaultdict(Counter)
    kinds = {}
    for path in locate.resolve(source):
        kind = kinds[str(path)] = task or recognize(path)
        if kind == TEXT:
            for _, line in documents.read_paragraphs([path]):
                counts.add(line.split())
            continue
        reader = find_task(kind, columns)
        try:
            examples = _examples(reader, path)
        except UserError as error:
            raise UserError(f"{error} (it was read as {kind}; --task names another, or text)") from None
        for example in examples:
            counts.add(example.words if isinstance(reader, WordTask) else reader.text(example).split())
            for name, pairs in reader.compare(example, example).labels.items():
                labels[name].update(label for label, _ in pairs if label is not None)
    if not counts.words:
        raise UserError(f"{source}: no text")
    return counts, kinds, labels
