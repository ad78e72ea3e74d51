"""SQuAD's exact match and F1. Scripts that are written without spaces count by character, as in MLQA."""

import string
from collections import Counter
from collections.abc import Sequence

import regex

from glossax.text.composing import lowered
from glossax.text.inputs.inputs import UNSPACED

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = regex.compile(r"\b(a|an|the)\b")
_PUNCTUATION = regex.compile(r"\p{P}")


def exact_match(answers: Sequence[str], guess: str) -> float:
    """Returns 1 if the guess matches any gold answer, and otherwise 0. An unanswerable question has no `answers`."""
    return float(_units(guess) in _gold_units(answers))


def f1(answers: Sequence[str], guess: str) -> float:
    return max(_overlap(units, _units(guess)) for units in _gold_units(answers))


def _gold_units(answers: Sequence[str]) -> list[list[str]]:
    return list(filter(None, map(_units, answers))) or [[]]


def _overlap(answer: list[str], guess: list[str]) -> float:
    if not answer or not guess:
        return float(answer == guess)
    return 2 * (Counter(answer) & Counter(guess)).total() / (len(answer) + len(guess))


def _units(text: str) -> list[str]:
    text = _ARTICLE.sub(" ", lowered(text).translate(_NO_PUNCTUATION))
    if UNSPACED.search(text):
        text = UNSPACED.sub(r" \g<0> ", _PUNCTUATION.sub("", text))
    return text.split()
