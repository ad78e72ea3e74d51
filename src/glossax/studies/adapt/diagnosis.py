"""How well each candidate model reads a language, as it is and under each treatment that is worth a trial."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from glossax.configs import keys
from glossax.messages import silenced
from glossax.studies.adapt.treatments import Treatment
from glossax.tasks.task import Task
from glossax.text import packing
from glossax.text.corpus import statistics
from glossax.text.inputs.inputs import Inputs
from glossax.text.scripts import transliteration
from glossax.text.subwords import resizing
from glossax.text.subwords.tokenizer import subwords
from glossax.workflows.settings import Settings, Values
from glossax.workflows.training import encoders, fast
from glossax.workflows.training.datasets import Dataset

NO_TRANSLITERATION = "none"

# Percentages of words that have an unknown piece.
WORTH_NEW_PIECES = 1
UNREADABLE = 20

# With so few steps in an epoch, a deep model is also tried without its upper half.
_FEW_STEPS = 50

FEWEST_WORDS_TO_LEARN_FROM = 50_000  # for a new encoder, or for word vectors


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """How a model's tokenizer splits the dev set under one treatment."""

    treatment: Treatment
    unknown_rate: float
    pieces_per_word: float
    steps_per_epoch: int  # of fine-tuning

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Reading":
        fields = {field.name: stored[field.name] for field in dataclasses.fields(cls)}
        fields["treatment"] = Treatment(**stored["treatment"] | {"related": ()})
        return cls(**fields)


def pieces_to_add(words: int) -> int:
    """How many new pieces to add: few enough that each occurs often in a text of this many words."""
    return min(max(words // 100, 100), 2000)


def readings(
    values: Values,
    model: str,
    tokenizer: Inputs,
    sets: Sequence[Dataset],
    tasks: Mapping[str, Task[Any]],
    run: Settings,
) -> Iterator[Reading]:
    """A reading for each treatment of `model` that is worth a trial. A key that the user has set applies to all."""
    lines = [sets[0].declared.reader.text(example) for example in sets[0].train]
    words = Counter(word for line in lines for word in line.split())
    if given := values["transliteration"]:
        schemes = [None if given.lower() == NO_TRANSLITERATION else given]
    elif tokenizer.script or not sets[0].declared.reader.allows_transliteration:
        schemes = [None]
    else:
        schemes = list(dict.fromkeys([None, transliteration.choose_scheme(words)]))

    for scheme in schemes:
        respelling = tokenizer.transliterating(transliteration.find(scheme)) if scheme else tokenizer
        for added in [None, pieces_to_add(words.total())] if values["vocab.add"] is None else [values["vocab.add"]]:
            own = respelling
            if added is not None:
                usual = subwords(respelling, "vocab.add")
                own = resizing.extend(usual, resizing.count_units(lines, usual), added).tokenizer
            # New pieces always cover the training text that they came from, so coverage is measured on dev.
            coverage = statistics.coverage(_dev_words(sets[0]), own)
            yield Reading(
                treatment=Treatment(model, scheme, added),
                unknown_rate=coverage["unknown_rate"],
                pieces_per_word=coverage["pieces_per_word"],
                steps_per_epoch=sum(_steps(data, tasks[data.declared.head], own, run) for data in sets),
            )
            if coverage["unknown_rate"] < WORTH_NEW_PIECES:
                break


def for_frozen(readings: Sequence[Reading]) -> list[Reading]:
    """Those readings that are worth a trial with a frozen encoder, which cannot learn new pieces or unknown ones."""
    untouched = [one for one in readings if one.treatment.added is None]
    return [one for one in untouched if one.unknown_rate <= UNREADABLE] or untouched or list(readings)


def calls_for_own_encoder(readings: Sequence[Reading], raw_words: int) -> bool:
    """Whether the models may never have seen the language, and there is enough text for a small one to learn it."""
    is_seen = any(one.pieces_per_word <= encoders.FEW_PIECES and one.unknown_rate <= UNREADABLE for one in readings)
    return not is_seen and raw_words >= FEWEST_WORDS_TO_LEARN_FROM


def halved(whole: Sequence[Reading], layers: int, values: Values) -> list[Reading]:
    """Those of one model's treatments that are also worth a trial with the upper half of its layers dropped.

    On few examples, the top layers can keep fine-tuning from starting at all (Zhang et al. 2021).
    """
    user_picked_layers = any(values.get(key.name) for key in keys.ALL if key.picks_layers)
    dropped = fast.upper_half(layers)
    if user_picked_layers or not dropped or max(one.steps_per_epoch for one in whole) > _FEW_STEPS:
        return []
    return [
        dataclasses.replace(one, treatment=one.treatment.but(dropped=dropped))
        for one in whole
        if one.unknown_rate <= UNREADABLE
    ]


def _dev_words(data: Dataset) -> Counter[str]:
    texts = (data.declared.reader.text(example) for examples in data.dev.values() for example in examples)
    return Counter(word for text in texts for word in text.split())


def _steps(data: Dataset, task: Task[Any], tokenizer: Inputs, run: Settings) -> int:
    with silenced():  # the real run prints any warnings
        segments = task.fit(data.train, tokenizer).encode(data.train, tokenizer, run.row_length)
    rows = packing.plan_rows([packing.length_of(segment) for segment in segments], run.row_length)
    return max(round(data.declared.weight * math.ceil(len(rows) / run.train.batch_size)), 1)
