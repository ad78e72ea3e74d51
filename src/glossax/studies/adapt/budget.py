"""From the hours that `adapt` may take to the length of each of its runs."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from glossax.messages import UserError
from glossax.models.backbone import Backbone
from glossax.train.speed import Speed

# The plan uses only this share of the hours, since a machine's speed varies and the budget is a limit.
_PLANNED_SHARE = 0.85

# A new vocabulary is tried with this share of the MLM-tuning steps, but only if there are enough steps in all.
_SHORT_TUNING = 0.2
_STEPS_TO_TRY_VOCABULARY = 1000

_FEWEST_STEPS = 20

# The seconds that it takes to build one row on the host, and to save one weight.
_ROW_SECONDS = 0.002
_WEIGHT_SECONDS = 4e-8

_INFERENCE_SHARE = 0.5  # the time of an encoder's inference, against that of its training


class Cost(NamedTuple):
    """Seconds, for one kind of run of one model."""

    step: float
    evaluation: float  # with what is saved after it
    start: float  # loading and compiling, and the report at the end

    @classmethod
    def of(
        cls, speed: Speed, config: Backbone, rows: int, row_length: int, head_flops: float, dev_steps: float
    ) -> "Cost":
        """`dev_steps` is the size of the dev set, in batches."""
        step = rows * (row_length * (config.training_flops(row_length) + head_flops) / speed.flops + _ROW_SECONDS)
        saving = _WEIGHT_SECONDS * (config.training_flops(0) / 6 + config.vocab_size * config.width)
        start = 5 + speed.compile_seconds * (8 + config.layers) + 2 * saving
        return cls(step, 0.4 * dev_steps * step + saving, start)

    @classmethod
    def of_frozen(cls, speed: Speed, config: Backbone, step: float, dev_steps: float, pieces: float) -> "Cost":
        """For a head over a frozen encoder, whose vectors for so many `pieces` are computed first."""
        usual = cls.of(speed, config, 0, 0, 0, 0)
        vectors = _INFERENCE_SHARE * pieces * config.training_flops(128) / speed.flops
        return cls(step, usual.evaluation + 0.8 * dev_steps * step, usual.start + vectors)

    def run(self, steps: float, evaluations: float) -> float:
        return self.start + steps * self.step + (evaluations + 1) * self.evaluation


class Option(NamedTuple):
    """A treatment that gets a trial, and that may go on to be tuned and to win."""

    steps_per_epoch: int
    trial: Cost
    final: Cost
    tuning: Cost
    most_evaluations: float = math.inf  # of its final run
    self_training: Cost | None = None  # its step is an epoch, and its start includes scoring the text
    own_encoder: Cost | None = None  # of pretraining the one that may replace it
    own_self_training: Cost | None = None  # with that one, whose vectors for the raw text take next to no time


@dataclasses.dataclass(frozen=True, kw_only=True)
class Lengths:
    """Fine-tuning counts epochs, so that every treatment sees the same sentences however it splits them."""

    trial_epochs: float  # 0 for no trials
    final_epochs: float
    tuning_steps: int = 0
    short_tuning_steps: int = 0
    scratch_steps: int = 0  # of pretraining a small model, for the full comparison
    own_encoder_steps: int = 0
    vector_trials: int = 0  # 1 to try word vectors
    related_trial_epochs: float = 0  # the length of a trial with or without related sets, in epochs without them
    self_training_epochs: float = 0
    own_self_training_epochs: float = 0  # if the own encoder wins, and so leaves time for more
    self_training_words: int = 0  # the most of the raw text that it takes
    final_members: int = 0  # if there is no time for the usual ensemble
    final_is_usual: bool = False  # whether the final run chooses its own length, which `final_epochs` then estimates

    @property
    def has_treatments_to_try(self) -> bool:
        """Whether it makes anything from the raw text that only a trial can judge."""
        return bool(self.tuning_steps or self.own_encoder_steps or self.vector_trials)

    def self_training_for(self, has_own_encoder: bool) -> float:
        return max(self.self_training_epochs, self.own_self_training_epochs if has_own_encoder else 0)


class Comparison(NamedTuple):
    """What the full comparison adds."""

    scripts: int  # 1, or 2 with a transliteration
    fixed_seconds: float  # the baseline, and fine-tuning the small model
    scratch: Cost


class Related(NamedTuple):
    """The related data sets that get a trial, and how many times as long they make things."""

    sets: int = 0
    epoch: float = 1
    final: float = 1
    has_equal_steps: bool = False  # if so, the winner needs one more trial without them, at that length
    step: float = 1  # their labels make the head larger


class Stage(NamedTuple):
    """A field of `Lengths` that a plan can do without."""

    name: str
    fewest: float  # below this, it is not worth its time or would mislead
    most: float


class Budget(NamedTuple):
    hours: float
    options: Sequence[Option]
    comparison: Comparison | None = None
    related: Related = Related()

    def seconds(self, lengths: Lengths) -> float:
        return _seconds(lengths, self.options, self.comparison, self.related)

    def covers(self, lengths: Lengths) -> bool:
        return self.seconds(lengths) <= _PLANNED_SHARE * 3600 * self.hours

    def shortened(self, most: Lengths, fixed: Sequence[str]) -> Lengths:
        """Every run of `most`, each as long as fits. The fields named in `fixed` are the user's."""
        fewest = _FEWEST_STEPS / min(option.steps_per_epoch for option in self.options)
        lengths = self._longest(lambda share: _scaled(most, share, fixed, fewest))
        if lengths.tuning_steps < _STEPS_TO_TRY_VOCABULARY:
            most = dataclasses.replace(most, short_tuning_steps=0)
            lengths = self._longest(lambda share: _scaled(most, share, fixed, fewest))
        if (needed := self.seconds(lengths)) > 3600 * self.hours:
            given = " with the lengths that you gave" if fixed else ""
            raise UserError(
                f"hours={self.hours:g} is too short on this machine: even the shortest plan{given} needs "
                f"hours={math.ceil(needed / 36 / _PLANNED_SHARE) / 100:g}"
            )
        return lengths

    def with_stages(self, lengths: Lengths, stages: Sequence[Stage]) -> Lengths:
        """Adds, in order, each stage whose fewest length fits. Those then grow together towards their most."""

        def at(share: float, taken: Sequence[Stage]) -> Lengths:
            grown: dict[str, Any] = {}
            for name, fewest, most in taken:
                length = fewest + share * (most - fewest)
                grown[name] = round(length, 2) if name.endswith("epochs") else math.ceil(length)
            return dataclasses.replace(lengths, **grown)

        taken: list[Stage] = []
        for stage in stages:
            longer = at(0, [*taken, stage])
            if self.covers(longer) and (longer.trial_epochs or not longer.has_treatments_to_try):
                taken.append(stage)
        return self._longest(lambda share: at(share, taken))

    def with_own_self_training(self, lengths: Lengths, stage: Stage) -> Lengths:
        """Adds the epochs of self-training that fit if the own encoder wins, where those are more."""
        cheaper = self._replace(options=[one._replace(self_training=one.own_self_training) for one in self.options])
        epochs = cheaper.with_stages(lengths, [stage]).self_training_epochs
        if epochs <= lengths.self_training_epochs:
            return lengths
        return dataclasses.replace(lengths, own_self_training_epochs=epochs)

    def _longest(self, lengths_at: Callable[[float], Lengths]) -> Lengths:
        shares = (0.97**power for power in range(400))
        return next(filter(self.covers, map(lengths_at, shares)), lengths_at(0))


def short_tuning(steps: int) -> int:
    return round(_SHORT_TUNING * steps)


def _seconds(lengths: Lengths, options: Sequence[Option], comparison: Comparison | None, related: Related) -> float:
    """The seconds that the whole plan takes if the slowest treatment wins."""
    trials = [
        one.trial.run(lengths.trial_epochs * one.steps_per_epoch, 1) if lengths.trial_epochs else 0 for one in options
    ]
    final = max(_final_seconds(lengths.final_epochs, one) for one in options)

    def tuned_trial(steps: int) -> float:
        return max(one.tuning.run(steps, 6) for one in options) + max(trials) if steps else 0

    tuning, short = tuned_trial(lengths.tuning_steps), tuned_trial(lengths.short_tuning_steps)
    is_compared = len(options) > 1 or lengths.has_treatments_to_try or (related.sets and not related.has_equal_steps)
    total = sum(trials) if is_compared else 0
    total += 2 * short + tuning + lengths.vector_trials * max(trials) + related.final * related.step * final
    if related.sets:
        total += (related.sets * related.step + related.has_equal_steps) * related.epoch * max(trials)
        # Even if they add no steps to the final run, it has to compute their vectors.
        total += max(related.epoch - related.final, 0) * max(one.trial.start for one in options)
    if steps := lengths.own_encoder_steps:
        total += max(trials) + max(one.own_encoder.run(steps, 6) for one in options if one.own_encoder)
    if epochs := lengths.self_training_epochs:
        runs = [one.self_training.run(epochs, 1 + one.most_evaluations) for one in options if one.self_training]
        total += related.step * max(runs)
    if comparison:
        total += comparison.scripts * (2 * final + tuning) + comparison.fixed_seconds
        total += comparison.scratch.run(lengths.scratch_steps, 6)
    return total


def _final_seconds(epochs: float, option: Option) -> float:
    steps = epochs * option.steps_per_epoch
    return option.final.run(steps, evaluations=1 + min(epochs, steps / 10, option.most_evaluations))


def _scaled(most: Lengths, share: float, fixed: Sequence[str], fewest_epochs: float) -> Lengths:
    """Shorten the runs to `share` of their most. What gains more for its time shrinks only by the square root."""

    def epochs(name: str) -> float:
        limit = getattr(most, name)
        scaled = max(limit * share**0.5, fewest_epochs)
        if name in fixed or scaled >= limit:
            return limit
        return math.floor(scaled) if scaled > 4 else round(scaled, 3)

    def steps(name: str) -> int:
        limit = getattr(most, name)
        return limit if name in fixed else min(max(round(limit * share), _FEWEST_STEPS), limit)

    return Lengths(
        trial_epochs=epochs("trial_epochs"),
        final_epochs=epochs("final_epochs"),
        tuning_steps=steps("tuning_steps"),
        short_tuning_steps=short_tuning(steps("tuning_steps")) if most.short_tuning_steps else 0,
        scratch_steps=steps("scratch_steps"),
    )
