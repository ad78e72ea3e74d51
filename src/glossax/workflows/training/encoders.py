"""Chooses the encoder for a run that names none, by how the candidates' tokenizers read its training text."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from glossax.configs.keys.runs import MBERT, XLMR
from glossax.messages import UserError, note, warn
from glossax.text.corpus import statistics
from glossax.text.inputs.inputs import Inputs
from glossax.text.scripts import transliteration
from glossax.workflows import model_sources
from glossax.workflows.settings import Values

NAMES = {MBERT: "multilingual BERT", XLMR: "XLM-R"}

_MOST_WORDS = 100_000  # how much of the text is looked at

# A tokenizer cannot read a text if unknown pieces cover a larger percentage of its characters.
_UNREADABLE = 10

# XLM-R is the better model of a language that it has seen, and multilingual BERT of one that neither has seen. XLM-R
# is taken to have seen a language if it needs few pieces for a word, or clearly fewer than multilingual BERT.
FEW_PIECES, _CLEARLY_FEWER = 1.5, 0.93


class Reading(NamedTuple):
    """How a tokenizer splits a text."""

    pieces_per_word: float
    unknown: float  # the percentage of the characters that unknown pieces cover

    @classmethod
    def of(cls, words: Mapping[str, int], tokenizer: Inputs) -> "Reading":
        coverage = statistics.coverage(words, tokenizer)
        return cls(coverage["pieces_per_word"], coverage["unknown_character_rate"])

    @property
    def is_readable(self) -> bool:
        return self.unknown <= _UNREADABLE


def count_words(texts: Iterable[str]) -> Counter[str]:
    """Counts the first words that have a letter. Tokenizers differ on punctuation, whatever the language."""
    words, others, total = Counter[str](), Counter[str](), 0
    for text in texts:
        for word in text.split():
            (words if any(map(str.isalpha, word)) else others)[word] += 1
            total += 1
        if total >= _MOST_WORDS:
            break
    return words or others or Counter(["."])


def choose(values: Values, words: Mapping[str, int], may_transliterate: bool) -> Values:
    """Returns the `model`, and a treatment if neither candidate can read the words. Says what it chose, and why."""
    tokenizers = _candidates()
    readings = _readings(tokenizers, words, values["transliteration"])
    treatment: Values = {}
    is_treated = values["transliteration"] or values["vocab.add"] is not None
    if not (is_treated or any(reading.is_readable for reading in readings.values())):
        scheme = transliteration.choose_scheme(words) if may_transliterate else None
        respelled = _readings(tokenizers, words, scheme)
        if any(reading.is_readable for reading in respelled.values()):
            treatment, readings = {"transliteration": scheme}, respelled
            note(f"no encoder can read this script, so the text is transliterated ({scheme})")
        else:
            treatment = {"vocab.add": 0}
            note("no encoder can read this script, so its characters are added to the vocabulary")
    model, reason = best(readings)
    note(f"encoder: {model}, since {reason}")
    return {"model": model} | treatment


def best(readings: Mapping[str, Reading]) -> tuple[str, str]:
    """Returns the candidate to use, and the reason."""
    if len(readings) == 1:
        return next(iter(readings)), "no other could be fetched"
    bert, xlmr = readings[MBERT], readings[XLMR]
    if not (bert.is_readable and xlmr.is_readable):
        model, other = sorted(readings, key=lambda name: readings[name].unknown)
        return model, f"{NAMES[other]} cannot read {readings[other].unknown:.0f}% of the text"
    counts = f"{xlmr.pieces_per_word:.2f} pieces a word, against {bert.pieces_per_word:.2f} for {NAMES[MBERT]}"
    if xlmr.pieces_per_word <= max(FEW_PIECES, _CLEARLY_FEWER * bert.pieces_per_word):
        return XLMR, f"its vocabulary suits the text ({counts})"
    return MBERT, f"the vocabulary of {NAMES[XLMR]} does not suit the text clearly better ({counts})"


def ranked(words: Mapping[str, int]) -> list[str]:
    """Returns the candidates, beginning with the one that a run would choose."""
    readings = _readings(_candidates(), words, None)
    return list(dict.fromkeys([best(readings)[0], *readings]))


def warn_if_unreadable(model: str, words: Mapping[str, int], tokenizer: Inputs) -> None:
    if not (reading := Reading.of(words, tokenizer)).is_readable:
        warn(
            f"{model} cannot read {reading.unknown:.0f}% of the training text. "
            "If model is unset, a run chooses an encoder and a treatment that can"
        )


def _candidates() -> dict[str, Inputs]:
    """The tokenizer of each candidate. A machine that is offline may have only one of them in its cache."""
    tokenizers, errors = {}, []
    for model in NAMES:
        try:
            tokenizers[model] = model_sources.find_tokenizer(model)
        except UserError as error:
            errors.append(error)
    if not tokenizers:
        raise errors[0]
    return tokenizers


def _readings(tokenizers: Mapping[str, Inputs], words: Mapping[str, int], scheme: str | None) -> dict[str, Reading]:
    script = transliteration.find(scheme) if scheme else None
    return {
        model: Reading.of(words, tokenizer.transliterating(script) if script else tokenizer)
        for model, tokenizer in tokenizers.items()
    }
