"""Scores as the CoNLL 2018 scorer has them: punctuation counts; relation subtypes and local features do not."""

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
    return sum(None not in answer for answer in _answers(gold, metric))


def accuracy(gold: Sequence[Sentence], system: Sequence[Sentence], metric: str) -> float:
    """The percentage right, of the words that have the gold annotation. Any lemma is right where the gold is `_`."""
    pairs = [pair for pair in zip(_answers(gold, metric), _answers(system, metric), strict=True) if None not in pair[0]]
    return (
        100 * sum(answer == guess or (metric, answer) == ("lemmas", (BLANK,)) for answer, guess in pairs) / len(pairs)
    )


def compare(gold: Sentence, system: Sentence, metrics: Sequence[str]) -> Comparison:
    tallies: dict[str, tuple[float, float]] = {}
    wrong = {}
    for metric in metrics:
        pairs = list(zip(_answers([gold], metric), _answers([system], metric), strict=True))
        wrong[metric] = [None not in answer and answer != guess for answer, guess in pairs]
        scored = sum(None not in answer for answer, _ in pairs)
        tallies[metric] = (scored - sum(wrong[metric]), scored)

    def both(column: str) -> list[tuple[str | None, str | None]]:
        return list(zip(_comparable([gold], column), _comparable([system], column), strict=True))

    labels, view = {}, dict[str, Any](words=gold.words)
    if "upos" in metrics:
        labels["UPOS"] = view["tags"] = both("upos")
    if "las" in metrics:
        labels["DEPREL"] = both("deprel")
        answers, guesses = (zip(one.heads, one.column("deprel"), strict=True) for one in (gold, system))
        view["arcs"] = list(zip(answers, guesses, wrong["las"], strict=True))
    return Comparison(
        tallies=tallies,
        labels={name: [pair for pair in pairs if pair[0] is not None] for name, pairs in labels.items()},
        view=view,
        languages=[match[1] if (match := _LANGUAGE.search(misc)) else "" for misc in gold.column("misc")],
    )


def baseline(gold: Sequence[Sentence]) -> list[Sentence]:
    """Each word takes the gold's most frequent tag and relation, and the word before it as its head (thesis 8.4)."""
    tag, relation = (
        next(iter(Counter(filter(None, _comparable(gold, column))).most_common(1)), (BLANK, 0))[0]
        for column in ("upos", "deprel")
    )
    return [
        sentence.with_columns(
            {"upos": [tag] * n, "head": list(map(str, range(n))), "deprel": ["root", *[relation] * (n - 1)]}
        )
        for sentence in gold
        for n in [len(sentence)]
    ]


def _answers(sentences: Sequence[Sentence], metric: str) -> list[tuple[str | None, ...]]:
    return list(zip(*(_comparable(sentences, column) for column in COLUMNS[metric]), strict=True))


def _comparable(sentences: Sequence[Sentence], column: str) -> list[str | None]:
    if column in morphology.COLUMNS:
        values = [value and composed(value) for row in morphology.annotation(sentences, column) for value in row]
        return [value and _universal(value) for value in values] if column == "feats" else values
    if column == "head":
        return [None if head is None else str(head) for sentence in sentences for head in sentence.heads]
    labels = [composed(label) for sentence in sentences for label in sentence.column(column)]
    return [None if label == BLANK else label.partition(":")[0] if column == "deprel" else label for label in labels]


def _universal(features: str) -> str:
    return "|".join(sorted(pair for pair in features.split("|") if pair.partition("=")[0] in _UNIVERSAL_FEATURES))
