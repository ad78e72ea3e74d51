"""Which stages `adapt` has time for, and how long each trains."""

import contextlib
import dataclasses
import itertools
import math
import operator
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from glossax.messages import UserError
from glossax.models.backbone import Backbone
from glossax.studies.adapt import budget
from glossax.studies.adapt.budget import Budget, Lengths, Related, Stage
from glossax.studies.adapt.diagnosis import FEWEST_WORDS_TO_LEARN_FROM, WORTH_NEW_PIECES, Reading, calls_for_own_encoder
from glossax.studies.adapt.estimate import Estimate, own_encoder_step_words, scratch_settings
from glossax.workflows.defaults import Defaults
from glossax.workflows.shrinking import teaching
from glossax.workflows.training import recipes
from glossax.workflows.training.datasets import joined

_TUNING_EPOCHS, _SCRATCH_PRETRAINING_EPOCHS = 10, 100

# Under the frozen recipe: the fewest epochs that are worth their time, and the most.
_FROZEN_TRIAL_EPOCHS = 15, 25
_OWN_ENCODER_EPOCHS = 3, 10
_SELF_TRAINING_EPOCHS = 2, 20
_MOST_OWN_ENCODER_STEPS = 5_000
# Judging MLM-tuning takes two more passes of the encoder over the data, which fewer steps are not worth.
_FROZEN_STEPS_TO_TUNE = 500
# Beside the features `letters` and `words`, new pieces for a text that the encoder can read need long tuning to pay.
_FROZEN_STEPS_TO_TRY_VOCABULARY = 10_000

_LEAST_RAW_SHARE = 0.5  # of the annotated words, for self-training


class Fit(NamedTuple):
    lengths: Lengths
    seconds: float
    readings: Sequence[Reading]  # of the treatments that stay in the plan
    related_sets: int  # how many get a trial


def fit(work: Estimate, configs: Mapping[str, Backbone], related: Sequence[Related]) -> Fit:
    """What fits the budget.

    `configs` has each model's config, and `related` the cost of trying no set, the nearest, the two nearest, and so on.
    """
    words = _self_training_words(work, configs)
    time, readings = work.budget(configs, words), work.readings
    most, fixed = _wanted(work)
    if not work.is_frozen:
        lengths, count = _all_shortened(time, most, fixed, related)
        return Fit(lengths, time._replace(related=related[count]).seconds(lengths), readings, count)

    most = dataclasses.replace(most, self_training_words=words)
    lengths, count = _by_priority(work, time, most, fixed, related)
    if not lengths.own_encoder_steps:  # which gains more than a choice between encoders that never saw the language
        is_first = [one.treatment.model == readings[0].treatment.model for one in readings]
        with_first = time._replace(options=list(itertools.compress(time.options, is_first)))
        other, other_count = _by_priority(work, with_first, most, fixed, related)
        if other.own_encoder_steps:
            time, lengths, count = with_first, other, other_count
            readings = list(itertools.compress(readings, is_first))
    if count:
        lengths = dataclasses.replace(lengths, related_trial_epochs=lengths.trial_epochs * related[count].epoch)
    seconds = time._replace(related=related[count]).seconds(lengths)
    if lengths.final_epochs < most.final_epochs and not work.values["head.members"]:
        lengths = _with_fewer_members(lengths, work.task.members, most.final_epochs)
    return Fit(lengths, seconds, readings, count)


def _with_fewer_members(shortened: Lengths, members: int, most_epochs: float) -> Lengths:
    """In the time that a whole ensemble needs for a few epochs, fewer members learn far more."""
    epochs = shortened.final_epochs * members
    fewer = min(recipes.members_for(epochs), members)
    return dataclasses.replace(shortened, final_members=fewer, final_epochs=min(epochs / fewer, most_epochs))


def _wanted(work: Estimate) -> tuple[Lengths, list[str]]:
    """The lengths to use if time allows, and the names of those that the user has fixed."""
    values, per_epoch = work.values, work.steps_per_epoch
    given = values["train.epochs"] or (values["train.steps"] or 0) / per_epoch
    run = work.finetuning.values
    usual = run["train.epochs"] or max(run["auto.epochs"], math.ceil(run["auto.min_steps"] / per_epoch))
    # A small data set needs more epochs than the preset has.
    final = given or max(usual, min(2500 // per_epoch, 20))
    if work.is_frozen:
        trial = min(max(_FROZEN_TRIAL_EPOCHS[1], 200 / per_epoch), final)
    else:
        trial = min(max(2, 150 / per_epoch), 400 / per_epoch, final)
    most = Lengths(trial_epochs=trial, final_epochs=final)
    fixed = ["final_epochs"] if given else []
    if not work.raw_words:
        return most, fixed

    if values["compare"]:
        scratch = scratch_settings()
        steps = math.ceil(_SCRATCH_PRETRAINING_EPOCHS * work.raw_steps(scratch))
        most = dataclasses.replace(most, scratch_steps=min(scratch.train.steps or steps, steps))
    steps, epochs = values["pretrain.train.steps"], values["pretrain.train.epochs"]
    if steps or epochs:
        fixed.append("tuning_steps")
    steps = steps or math.ceil((epochs or _TUNING_EPOCHS) * work.raw_steps(work.tuning))
    short = steps if values["vocab.add"] is None else 0
    return dataclasses.replace(most, tuning_steps=steps, short_tuning_steps=short), fixed


def _calls_for_vectors(work: Estimate) -> bool:
    is_left_open = not (work.values["data.vectors"] or work.values["head.features"])
    return is_left_open and "data.vectors" in work.finetuning.values and work.raw_words >= FEWEST_WORDS_TO_LEARN_FROM


def _self_training_words(work: Estimate, configs: Mapping[str, Backbone]) -> int:
    """As much of the raw text as `distill` takes, if its vectors fit in memory with each encoder."""
    if not (work.is_frozen and work.may_self_train):
        return 0
    own, dev = work.words(work.sets[0]), teaching.count_words(work.task, joined(work.sets[0].dev))
    room = min(map(recipes.most_frozen_words, configs.values())) - own - dev
    words = min(work.raw_words - own, Defaults().of("distill")["data.max_raw_words"], room)
    return words if words >= own * _LEAST_RAW_SHARE else 0


def _all_shortened(
    time: Budget, most: Lengths, fixed: Sequence[str], related: Sequence[Related]
) -> tuple[Lengths, int]:
    """Further related sets get no trial where that would halve the trials' length."""
    first = related[:2][-1]
    with_first = time._replace(related=first).shortened(most, fixed)
    for several in reversed(related[2:]):
        with contextlib.suppress(UserError):
            lengths = time._replace(related=several).shortened(most, fixed)
            if lengths.trial_epochs > with_first.trial_epochs / 2:
                return lengths, several.sets
    return with_first, first.sets


def _by_priority(
    work: Estimate, time: Budget, most: Lengths, fixed: Sequence[str], related: Sequence[Related]
) -> tuple[Lengths, int]:
    """The winner trains as `finetune` would. The time that is left goes first to what gains most for its cost."""
    is_tuning_given = "tuning_steps" in fixed
    needed = dataclasses.replace(most, short_tuning_steps=0, final_is_usual="final_epochs" not in fixed)
    if not is_tuning_given:
        needed = dataclasses.replace(needed, trial_epochs=0, tuning_steps=0)
    if not time.covers(needed):
        with contextlib.suppress(UserError):
            lengths = time.shortened(needed, [*fixed, "final_epochs"])
            return dataclasses.replace(lengths, final_is_usual=needed.final_is_usual), 0
        return time.shortened(needed, fixed), 0

    def granted(lengths: Lengths) -> list[bool]:
        return [bool(getattr(lengths, stage.name)) for stage in optional]

    optional = _optional(work, most)
    lengths = time.with_stages(needed, optional)
    if not lengths.own_encoder_steps:  # a choice between pretrained encoders gains less than self-training
        optional.sort(key=lambda stage: stage.name != "self_training_epochs")
        lengths = time.with_stages(needed, optional)
    for more in related[1:] if lengths.trial_epochs else ():
        longer = time._replace(related=more).with_stages(needed, optional)
        if granted(longer) != granted(lengths) or not time._replace(related=more).covers(longer):
            break
        time, lengths = time._replace(related=more), longer

    if most.tuning_steps and not is_tuning_given:
        tuning = Stage("tuning_steps", min(_FROZEN_STEPS_TO_TUNE, most.tuning_steps), most.tuning_steps)
        lengths = time.with_stages(lengths, [tuning])
    lacks_pieces = any(one.unknown_rate >= WORTH_NEW_PIECES for one in work.readings)
    if most.short_tuning_steps and lengths.tuning_steps >= (
        _FROZEN_STEPS_TO_TUNE if lacks_pieces else _FROZEN_STEPS_TO_TRY_VOCABULARY
    ):
        steps = budget.short_tuning(lengths.tuning_steps)
        lengths = time.with_stages(lengths, [Stage("short_tuning_steps", steps, steps)])
    for stage in optional:
        if stage.name == "self_training_epochs" and lengths.own_encoder_steps:
            lengths = time.with_own_self_training(lengths, stage)
    return lengths, time.related.sets


def _optional(work: Estimate, most: Lengths) -> list[Stage]:
    """The trials, an encoder of its own, self-training and word vectors."""
    trial = most.trial_epochs
    stages = [Stage("trial_epochs", trial * operator.truediv(*_FROZEN_TRIAL_EPOCHS), trial)]
    if not work.values["model"] and calls_for_own_encoder(work.readings, work.raw_words):
        epoch = work.raw_words / own_encoder_step_words()
        steps = min(_OWN_ENCODER_EPOCHS[1] * epoch, _MOST_OWN_ENCODER_STEPS)
        stages.append(Stage("own_encoder_steps", steps * operator.truediv(*_OWN_ENCODER_EPOCHS), steps))
    if most.self_training_words:
        # It reads at most as many words as the winner's own run.
        epochs = most.final_epochs * work.words(work.sets[0]) / work.self_training_epoch(most.self_training_words)
        fewest, longest = _SELF_TRAINING_EPOCHS
        stages.append(Stage("self_training_epochs", fewest, min(max(epochs, fewest), longest)))
    if _calls_for_vectors(work):
        stages.append(Stage("vector_trials", 1, 1))
    return stages
