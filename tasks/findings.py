"""Compares predictions with gold examples one by one, and collects the results as plain data for reports."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from glossax.tasks.task import Comparison, Task
from glossax.text.composing import composed

_SAMPLES = 4
_SAMPLE_CHARACTERS = 110  # a longer example is shown only if there are too few short ones


def gather(task: Task[Any], gold: Sequence[Any], system: Sequence[Any]) -> dict[str, Any]:
    """Returns the scores, confusion counts, sample examples and baseline. `docs/reports.md` describes the keys."""
    compared = list(map(task.compare, task.answers(gold), system))
    texts = [composed(task.text(example)) for example in gold]
    confusions: dict[str, Counter[tuple[str | None, str | None]]] = defaultdict(Counter)
    for one in compared:
        for name, pairs in one.labels.items():
            confusions[name].update(pairs)

    found: dict[str, Any] = {
        "metric": task.metric,
        "scores": task.score(gold, system),
        "text_checksum": hashlib.sha256("\n".join(texts).encode()).hexdigest(),
        "tallies": tallies(compared),
        "confusions": {name: [[*pair, n] for pair, n in counts.most_common()] for name, counts in confusions.items()},
        "samples": _samples(compared, texts, task.metric, 1 if task.higher_is_better else -1),
        "mixing": _mixing([one.languages for one in compared]),
    }
    if not task.higher_is_better:
        found["higher_is_better"] = False
    if baseline := task.baseline(task.answers(gold)):
        name, guesses = baseline
        found["baseline"] = {"name": name, "tallies": tallies(list(map(task.compare, task.answers(gold), guesses)))}
    return found


def tallies(compared: Sequence[Comparison]) -> dict[str, list[tuple[float, float]]]:
    found = {name: [one.tallies[name] for one in compared] for name in compared[0].tallies}
    return {name: pairs for name, pairs in found.items() if any(whole for _, whole in pairs)}


def _samples(compared: Sequence[Comparison], texts: Sequence[str], metric: str, sign: int) -> list[dict[str, Any]]:
    """Picks a few short examples for the report to show, and returns the `Comparison.view` of each.

    They are spread evenly over the ranking by `metric`, from the better predictions to the worse.
    """
    usable = [
        (one, len(text)) for one, text in zip(compared, texts, strict=True) if one.view and one.tallies[metric][1]
    ]
    limit = max([_SAMPLE_CHARACTERS, *sorted(size for _, size in usable)[: 10 * _SAMPLES]])
    short = [one for one, size in usable if size <= limit and len(one.view.get("words", ())) <= 100]
    fuller = [one for one in short if len(one.view.get("words", ())) >= 6]
    ranked = sorted(fuller or short, key=lambda one: -sign * one.tallies[metric][0] / one.tallies[metric][1])
    places = dict.fromkeys(int(share * len(ranked)) for share in np.linspace(0.15, 0.97, _SAMPLES))
    return [ranked[place].view for place in places] if ranked else []


def _mixing(languages: Sequence[Sequence[str]]) -> dict[str, Any] | None:
    """Measures code-mixing, from each word's language. Returns None if all words are in one language.

    The result has the most common `language`, and `shares`: each example's share of words in other languages. Some
    treebanks mark only foreign words, and then the main language is "", that of the unmarked words.
    """
    counts = Counter(language for words in languages for language in words)
    if not counts:
        return None
    ((main, _),) = counts.most_common(1)
    shares = []
    for words in languages:
        known = [language for language in words if language or not main]
        shares.append(sum(language != main for language in known) / max(len(known), 1))
    return {"language": main, "shares": shares} if any(shares) else None
