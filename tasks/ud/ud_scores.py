"""Scores tags, lemmas and trees as the CoNLL 2018 scorer does.

Punctuation is scored. Relation subtypes and language-specific features are ignored.
"""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from glossax.tasks.task import Comparison
from glossax.tasks.ud import morphology
from glossax.text.composing import composed
from glossax.text.conllu import BLANK, Sentence

# The columns that must all be right, for each score.
COLUMNS = {
    "upos": ("upos",),
    "xpos": ("xpos",),
    "ufeats": ("feats",),
    "lemmas": ("lemma",),
    "uas": ("head",),
    "las": ("head", "deprel"),
}

_UNIVERSAL_FEATURES = {
    *("PronType", "NumType", "Poss", "Reflex", "Foreign", "Abbr", "Gender", "Animacy", "Number", "Case", "Definite"),
    *("Degree", "VerbForm", "Mood", "Tense", "Aspect", "Voice", "Evident", "Polarity", "Person", "Polite"),
}

# The keys of MISC under which treebanks give a word's language.
_LANGUAGE = re.compile(r"(?:^|\|)(?:Lang|LangO|LangID|CSID)=([^|]+)")


def count_gold(gold: Sequence[Sentence], metric: str) -> int:
    return sum(None not in answer for answer in answers(gold, metric))


def accuracy(gold: Sequence[Sentence], system: Sequence[Sentence], metric: str) -> float:
    """Returns the percentage correct among words that have gold annotation. Any lemma is correct if the gold is `_`."""
    pairs = [pair for pair in zip(answers(gold, metric), answers(system, metric), strict=True) if None not in pair[0]]
    return 100 * sum(agree(metric, *pair) for pair in pairs) / len(pairs)


def agree(metric: str, answer: tuple[str | None, ...], guess: tuple[str | None, ...]) -> bool:
    return answer == guess or (metric, answer) == ("lemmas", (BLANK,))


def compare(gold: Sentence, system: Sentence, metrics: Sequence[str]) -> Comparison:
    tallies: dict[str, tuple[float, float]] = {}
    wrong = {}
    for metric in metrics:
        pairs = list(zip(answers([gold], metric), answers([system], metric), strict=True))
        wrong[metric] = [None not in answer and answer != guess for answer, guess in pairs]
        scored = sum(None not in answer for answer, _ in pairs)
        tallies[metric] = (scored - sum(wrong[metric]), scored)

    def both(column: str) -> list[tuple[str | None, str | None]]:
        return list(zip(comparable([gold], column), comparable([system], column), strict=True))

    labels = {}
    view: dict[str, Any] = {"words": gold.words}
    if "upos" in metrics:
        labels["UPOS"] = view["tags"] = both("upos")
    if "las" in metrics:
        labels["DEPREL"] = both("deprel")
        wanted, found = (zip(one.heads, one.column("deprel"), strict=True) for one in (gold, system))
        view["arcs"] = list(zip(wanted, found, wrong["las"], strict=True))
    return Comparison(
        tallies=tallies,
        labels={name: [pair for pair in pairs if pair[0] is not None] for name, pairs in labels.items()},
        view=view,
        languages=[match[1] if (match := _LANGUAGE.search(misc)) else "" for misc in gold.column("misc")],
    )


def baseline(gold: Sequence[Sentence]) -> list[Sentence]:
    """Returns the sentences as a trivial baseline annotates them (thesis 8.4).

    Each word gets the most frequent gold tag and relation, and the previous word as its head.
    """
    tag, relation = _most_frequent(gold, "upos"), _most_frequent(gold, "deprel")
    predicted = []
    for sentence in gold:
        length = len(sentence)
        columns = {
            "upos": [tag] * length,
            "head": [str(head) for head in range(length)],
            "deprel": ["root"] + [relation] * (length - 1),
        }
        predicted.append(sentence.with_columns(columns))
    return predicted


def _most_frequent(sentences: Sequence[Sentence], column: str) -> str:
    counts = Counter(label for label in comparable(sentences, column) if label)
    return counts.most_common(1)[0][0] if counts else BLANK


def answers(sentences: Sequence[Sentence], metric: str) -> list[tuple[str | None, ...]]:
    return list(zip(*(comparable(sentences, column) for column in COLUMNS[metric]), strict=True))


def comparable(sentences: Sequence[Sentence], column: str) -> list[str | None]:
    """Returns a column's value for every word in the form that the scorer compares, or None if not annotated."""
    if column in morphology.COLUMNS:
        values = [value for row in morphology.annotation(sentences, column) for value in row]
        if column == "feats":
            return [None if value is None else _universal(composed(value)) for value in values]
        return [None if value is None else composed(value) for value in values]
    if column == "head":
        return [None if head is None else str(head) for sentence in sentences for head in sentence.heads]
    labels = [composed(label) for sentence in sentences for label in sentence.column(column)]
    if column == "deprel":
        return [None if label == BLANK else label.partition(":")[0] for label in labels]
    return [None if label == BLANK else label for label in labels]


def _universal(features: str) -> str:
    return "|".join(sorted(pair for pair in features.split("|") if pair.partition("=")[0] in _UNIVERSAL_FEATURES))
