"""Exact match and F1, by SQuAD's rules or, for an answer in one of its languages, by MLQA's (Lewis et al. 2020).

Under either, scripts that are written without spaces count by character.
"""

import string
from collections import Counter
from collections.abc import Sequence

import regex

from glossax.text.composing import lowered
from glossax.text.inputs.inputs import UNSPACED

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_PUNCTUATION = regex.compile(r"\p{P}")


def _any_word(words: str) -> regex.Pattern[str]:
    return regex.compile(r"\b\L<words>\b", words=words.split())


_ARTICLES = {
    "en": _any_word("a an the"),
    "es": _any_word("el la los las un una unos unas"),
    "de": _any_word("der die das den dem des ein eine einen einem einer eines"),
    "vi": _any_word("cái chiếc của là những"),
    "ar": regex.compile("\u0627\u0644"),  # MLQA removes these two letters even inside a word
    "hi": None,
    "zh": None,
}


def exact_match(answers: Sequence[str], guess: str, language: str | None = None) -> float:
    """Returns 1 if the guess matches any gold answer, and otherwise 0. An unanswerable question has no `answers`."""
    return float(_units(guess, language) in _gold_units(answers, language))


def f1(answers: Sequence[str], guess: str, language: str | None = None) -> float:
    return max(_overlap(units, _units(guess, language)) for units in _gold_units(answers, language))


def _gold_units(answers: Sequence[str], language: str | None) -> list[list[str]]:
    return [units for answer in answers if (units := _units(answer, language))] or [[]]


def _overlap(answer: list[str], guess: list[str]) -> float:
    if not answer or not guess:
        return float(answer == guess)
    return 2 * (Counter(answer) & Counter(guess)).total() / (len(answer) + len(guess))


def _units(text: str, language: str | None) -> list[str]:
    text = lowered(text).translate(_NO_PUNCTUATION)
    if language in _ARTICLES:
        text = _PUNCTUATION.sub("", text)
    if articles := _ARTICLES.get(language or "", _ARTICLES["en"]):
        text = articles.sub(" ", text)
    if UNSPACED.search(text):
        text = UNSPACED.sub(r" \g<0> ", _PUNCTUATION.sub("", text))
    return text.split()
