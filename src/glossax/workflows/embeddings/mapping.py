"""`glossax map`: puts the word vectors of two languages in one space, and drafts a dictionary."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from glossax.embeddings import mapping, table
from glossax.embeddings.table import Vectors
from glossax.messages import UserError, each_warning_once, format_scores, note, plural, warn
from glossax.storage import files
from glossax.text.formats import word_lists
from glossax.text.formats.tables import delimited
from glossax.text.sources import locate
from glossax.workflows.inference import outputs

AUTO = "auto"
_OUTPUTS = ("source.vec", "target.vec", "dictionary.tsv")

_FEWEST_WORDS = 25
_PARTS = 5  # of the known source words: one chooses the method, one scores it, and the rest fit it
_MOST_SCORED = 1500
_DRAFTED_WORDS, _OTHER_GUESSES = 10_000, 2
_POOR = 20  # precision at 1


@each_warning_once()
def map_vectors(source: str, target: str, output: str, dictionary: str | None, method: str) -> dict[str, Any]:
    if method not in (AUTO, *mapping.METHODS):
        raise UserError(f"method must be one of {AUTO}, {', '.join(mapping.METHODS)}, not {method!r}")
    paths = [locate.one_file(name) for name in (source, target, dictionary) if name]
    written = [files.output_file(f"{output}/{name}") for name in _OUTPUTS]
    for path in written:
        outputs.check_not_input(path, paths)
        if path.exists():  # the user may have corrected the dictionary
            raise UserError(f"{path} already exists; delete it, or choose another --output")
    entries = word_lists.read_dictionary(paths[2]) if dictionary else None
    first, second = map(table.read, paths[:2])
    if first.width != second.width:
        raise UserError(f"the vectors must have one width, but {source} has {first.width} and {target} {second.width}")
    pairs, coverage = _seeds(first, second, entries, paths[-1])

    sides = mapping.normalised(first.values), mapping.normalised(second.values)
    dev, test, train = _divided(pairs)
    fitted = {name: fit(*sides, train) for name, fit in mapping.METHODS.items() if method in (AUTO, name)}
    if method == AUTO:
        method = max(fitted, key=lambda name: sum(mapping.precision(*fitted[name], dev).values()))
    scores = mapping.precision(*fitted[method], test) | {"coverage": coverage}
    what = "words of the dictionary" if entries else "words that are spelled alike"
    note(f"{method}, on {len(set(test[:, 0])):,} held-out {what}: {format_scores(scores)}")
    if scores["precision_at_1"] < _POOR:
        warn("most of the draft is wrong; a good map needs vectors from millions of words of each language")

    mapped = mapping.METHODS[method](*sides, pairs)
    first, second = Vectors(first.words, mapped[0]), Vectors(second.words, mapped[1])
    for lines, path in zip((first.lines(), second.lines(), _draft(first, second)), written, strict=True):
        files.write_output(lines, path)
    return {"method": method, "pairs": len(pairs), "scores": scores}


def _seeds(
    source: Vectors, target: Vectors, entries: Sequence[tuple[str, str]] | None, path: Path
) -> tuple[np.ndarray, float]:
    """Returns the rows of the entries whose words both have vectors, and the percentage of source words covered."""

    def known(entries: Sequence[tuple[str, str]]) -> np.ndarray:
        rows = ((source.find(word), target.find(translation)) for word, translation in entries)
        return np.array(list(dict.fromkeys(pair for pair in rows if None not in pair)), int).reshape(-1, 2)

    given = entries or [(word, word) for word in source.words]
    pairs = known(given)
    if entries and len(known([entry[::-1] for entry in entries])) > 2 * len(pairs):
        raise UserError(f"{path}: its first column seems to be the target's language; exchange --source and --target")
    if (count := len(set(pairs[:, 0]))) < _FEWEST_WORDS:
        found = f"{path} has {plural(count, 'word')} with vectors on both sides" if entries else ""
        raise UserError(
            f"{found or f'only {count} words are spelled alike, so give a --dictionary'}; a map needs {_FEWEST_WORDS}, "
            "and some hundreds are better"
        )
    return pairs, 100 * count / len({word.lower() for word, _ in given})


def _divided(pairs: np.ndarray) -> list[np.ndarray]:
    """Returns dev, test and training pairs. All translations of a word are in the same part."""
    words = np.random.default_rng(0).permutation(np.unique(pairs[:, 0]))
    size = min(len(words) // _PARTS, _MOST_SCORED)
    return [pairs[np.isin(pairs[:, 0], own)] for own in np.split(words, [size, 2 * size])]


def _draft(source: Vectors, target: Vectors) -> Iterator[str]:
    rows = [row for row, word in enumerate(source.words) if word[0].isalpha()][:_DRAFTED_WORDS] or [0]
    found, scores = mapping.nearest(source.values, target.values, np.array(rows), 1 + _OTHER_GUESSES)
    yield "word\ttranslation\tscore\totherwise\n"
    for row, own, score in zip(rows, found, scores[:, 0], strict=True):
        best, *others = (target.words[other] for other in own)
        cells = [source.words[row], best, f"{score:.3f}", " ".join(others)]
        yield delimited.QUOTED_TABS.join(list(map(delimited.as_text, cells)))
