"""How a config key is declared."""

import dataclasses
import enum
import math
from collections.abc import Callable
from typing import Any, NamedTuple


class Check(NamedTuple):
    accepts: Callable[[Any], bool]
    wanted: str  # completes the sentence "KEY must be ..."


POSITIVE = Check(lambda value: 0 < value < math.inf, "above 0")
NOT_NEGATIVE = Check(lambda value: 0 <= value < math.inf, "0 or more")
BELOW_ONE = Check(lambda value: 0 <= value < 1, "at least 0 and below 1")
SHARE = Check(lambda value: 0 < value < 1, "above 0 and below 1")


def between(lowest: float, highest: float) -> Check:
    return Check(lambda value: lowest <= value <= highest, f"from {lowest} to {highest}")


def one_of(*choices: str) -> Check:
    return Check(lambda value: value in choices, f"{', '.join(choices[:-1])} or {choices[-1]}")


class Kind(enum.Enum):
    """What a key's value names. Files are checksummed, made absolute in recipes, and checked before a TPU launch."""

    VALUE = enum.auto()  # nothing outside the config
    SPLIT = enum.auto()  # a data source that is the train, dev or test part of a data set
    DATA = enum.auto()  # any other data source
    MODEL = enum.auto()  # a model source
    SCHEME = enum.auto()  # a transliteration scheme, or a file with its table
    FOLDER = enum.auto()  # a place to write to


class Affects(enum.Enum):
    NOTHING = enum.auto()  # the result is the same, so the key may change when a run resumes
    TRAINING = enum.auto()
    INITIAL_MODEL = enum.auto()  # also the encoder as it is before the first step


@dataclasses.dataclass(frozen=True)
class Key:
    name: str
    type: type
    default: Any
    doc: str  # in Markdown, for the manual

    _: dataclasses.KW_ONLY
    check: Check | None = None
    kind: Kind = Kind.VALUE
    affects: Affects = Affects.TRAINING
    if_unset: str = ""  # what the manual shows in place of a default of None
    may_be_unset: bool = False  # even where the preset gives it a value
    only_for: tuple[str, ...] = ()  # the tasks or the kinds of study that have the key, if not all do

    # What the key asks of the model.
    needs_new_model: bool = False
    needs_pretrained_model: bool = False
    needs_encoder: bool = False
    needs_trainable_encoder: bool = False
    picks_layers: bool = False  # `adapt` then does not try dropping layers itself
    picks_hidden_state: bool = False  # a number from 0 to the model's number of layers

    # How studies and `adapt` treat it.
    none_unsets: bool = False  # along an axis of a study, `none` unsets it, as it does any key that is not a string
    applied_once: bool = False  # after MLM-tuning has applied it to the source model, fine-tuning must not
    shared_with_tuning: bool = False  # `adapt` gives MLM-tuning the same value as fine-tuning
