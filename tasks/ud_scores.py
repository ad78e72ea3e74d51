"""Scores as the CoNLL 2018 scorer has them: punctuation counts; relation subtypes and local features do not."""

from collections.abc import Sequence

from glossax.tasks import morphology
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


def count_gold(gold: Sequence[Sentence], metric: str) -> int:
    return sum(None not in answer for answer in _answers(gold, metric))


def accuracy(gold: Sequence[Sentence], system: Sequence[Sentence], metric: str) -> float:
    """The percentage right, of the words that have the gold annotation. Any lemma is right where the gold is `_`."""
    pairs = [pair for pair in zip(_answers(gold, metric), _answers(system, metric), strict=True) if None not in pair[0]]
    return (
        100 * sum(answer == guess or (metric, answer) == ("lemmas", (BLANK,)) for answer, guess in pairs) / len(pairs)
    )


def _answers(sentences: Sequence[Sentence], metric: str) -> list[tuple[str | None, ...]]:
    return list(zip(*(_comparable(sentences, column) for column in COLUMNS[metric]), strict=True))


def _comparable(sentences: Sequence[Sentence], column: str) -> list[str | None]:
    if column in morphology.COLUMNS:
        values = [value for row in morphology.annotation(sentences, column) for value in row]
        return [value and _universal(value) for value in values] if column == "feats" else values
    if column == "head":
        return [None if head is None else str(head) for sentence in sentences for head in sentence.heads]
    labels = [label for sentence in sentences for label in sentence.column(column)]
    return [None if label == BLANK else label.partition(":")[0] if column == "deprel" else label for label in labels]


def _universal(features: str) -> str:
    return "|".join(sorted(pair for pair in features.split("|") if pair.partition("=")[0] in _UNIVERSAL_FEATURES))
