"""Reads parallel text: files whose sentences are translations of each other, in the same order."""

import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glossax import limits
from glossax.messages import UserError, plural
from glossax.text import conllu, plain
from glossax.text.corpus import documents

# The lengths of sentences and of their translations have a correlation of 0.7 or more. With fewer sentences than this,
# a low correlation may be chance, so it is not checked.
_MIN_SENTENCES_TO_CORRELATE = 30

_SENT_ID = re.compile(r"#\s*sent_id\s*=\s*(\S+)")


class Side(NamedTuple):
    """One file of a parallel text."""

    path: Path
    sentences: list[list[str]]  # the words of each sentence, up to the limit
    lengths: list[int]  # in characters, of all sentences, including those past the limit
    ids: list[str]  # the `sent_id`s, if every sentence has one
    gaps: list[int]  # in plain text, the indices of the sentences that follow a blank line


def read(path: Path, limit: int | None) -> Side:
    if limit is not None and limit < 3:
        raise UserError(f"similarity needs 3 sentences or more, so the limit cannot be {limit}")
    side = _side(path, limit)
    if len(set(map(tuple, side.sentences))) < 3:
        raise UserError(f"{path}: similarity needs 3 different sentences or more")
    return side


def _side(path: Path, limit: int | None) -> Side:
    side, numbers = Side(path, [], [], [], []), []
    for sentence in plain.read_running_text(path):
        if limit is None or len(side.sentences) < limit:
            side.sentences.append(sentence.words)
            if len(side.sentences) > limits.PARALLEL_SENTENCES:
                raise UserError(
                    f"{path}: similarity compares at most {limits.PARALLEL_SENTENCES:,} sentences; "
                    "take the first 1,000 with --limit=1000, or in a study with similarity.limit"
                )
        _measure(sentence, side)
        numbers.append(sentence.line_numbers[0])
    if not conllu.is_conllu(path):
        side.gaps.extend(index for index, (a, b) in enumerate(itertools.pairwise(numbers), start=1) if b > a + 1)
    return side if len(side.ids) == len(numbers) else side._replace(ids=[])


def side_of(path: Path, sentences: Sequence[conllu.Sentence]) -> Side:
    """Returns what `check` needs of sentences that have been read already."""
    side = Side(path, [], [], [], [])
    for sentence in sentences:
        _measure(sentence, side)
    return side if conllu.is_conllu(path) and len(side.ids) == len(sentences) else side._replace(ids=[])


def _measure(sentence: conllu.Sentence, side: Side) -> None:
    side.lengths.append(sum(map(len, sentence.words)))
    if match := next(filter(None, map(_SENT_ID.match, sentence.lines)), None):
        side.ids.append(match[1])


def read_pairs(sources: Sequence[Path], targets: Sequence[Path]) -> list[tuple[str, str]]:
    """Returns (source, target) pairs to train on. There is a source file for each target file, or one for all."""
    if len(sources) not in (1, len(targets)):
        raise UserError(f"parallel.source has {plural(len(sources), 'file')} and parallel.target has {len(targets):,}")
    pairs: list[tuple[str, str]] = []
    for paths in zip(itertools.cycle(sources), targets):
        room = limits.PARALLEL_PAIRS - len(pairs)
        texts = [[text for _, text in itertools.islice(documents.read_paragraphs([path]), room + 1)] for path in paths]
        if max(map(len, texts)) > room:
            raise UserError(
                f"{paths[1]}: the parallel text passes the limit of {limits.PARALLEL_PAIRS:,} pairs; give a part of it"
            )
        check(*(_side(path, 0) for path in paths))
        if len(texts[0]) != len(texts[1]):
            raise UserError(f"{paths[0]} has {plural(len(texts[0]), 'line')} of text, and {paths[1]} {len(texts[1]):,}")
        pairs += zip(*texts, strict=True)
    return pairs


def check(source: Side, target: Side) -> None:
    if fault := find_fault(source, target):
        raise UserError(f"{source.path} and {target.path} are not parallel: {fault}")


def find_fault(source: Side, target: Side) -> str | None:
    """Returns the reason why two files cannot be parallel, or None if they seem to be."""
    if len(source.lengths) != len(target.lengths):
        return f"they have {plural(len(source.lengths), 'sentence')} and {len(target.lengths):,}"
    if source.gaps and target.gaps and source.gaps != target.gaps:
        return f"only one has a blank line after sentence {min(set(source.gaps) ^ set(target.gaps)):,}"

    agreement = _correlation(source.lengths, target.lengths)
    # Ids often differ by a language code, so only their numbers are compared. If the files use unrelated schemes of
    # ids, the lengths decide.
    for number, (first, second) in enumerate(zip(source.ids, target.ids, strict=False), start=1):
        if re.findall(r"\d+", first) != re.findall(r"\d+", second):
            if set(source.ids) & set(target.ids) or (agreement or 0) < 0.6:
                return f"sentence {number:,} has the sent_id {first} in one and {second} in the other"
            break
    if agreement is not None and agreement < 0.3:
        return f"the lengths of their sentences are unrelated (correlation {agreement:.2f})"
    return None


def _correlation(first: Sequence[int], second: Sequence[int]) -> float | None:
    logs = np.log([first, second])
    return (
        float(np.corrcoef(logs)[0, 1])
        if len(first) >= _MIN_SENTENCES_TO_CORRELATE and logs.std(axis=1).min() > 0.15
        else None
    )
