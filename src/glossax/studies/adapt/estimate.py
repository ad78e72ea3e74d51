"""What each run of `adapt` would cost on this machine, and how long it would train if time allowed."""

import contextlib
import dataclasses
import math
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from glossax.configs import baselines
from glossax.devices import sharding
from glossax.messages import UserError
from glossax.models.backbone import Backbone
from glossax.models.model import new_config
from glossax.studies.adapt import budget
from glossax.studies.adapt.budget import Budget, Comparison, Cost, Lengths, Option, Stage
from glossax.studies.adapt.diagnosis import WORTH_NEW_PIECES, Reading, calls_for_own_encoder
from glossax.studies.adapt.treatments import OWN_ENCODER, SCRATCH, SCRATCH_EPOCHS, TRIAL_DEV_EXAMPLES
from glossax.tasks.pretraining.mlm import MaskedLanguageModel
from glossax.tasks.task import Task, TrainingScope
from glossax.text.subwords.tokenizer import Tokenizer
from glossax.train import speed
from glossax.train.speed import Speed
from glossax.workflows.defaults import Defaults
from glossax.workflows.settings import Settings, Values
from glossax.workflows.shrinking import distill, teaching
from glossax.workflows.training import automatic, recipes, segmenters
from glossax.workflows.training.datasets import Dataset, joined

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

_SEGMENTER_FLOPS = 2e13  # as the encoder operations that take the same time
_LSTM_FLOPS = 1e8  # the baseline's cost for a word, as the encoder operations that take the same time
_OWN_ENCODER_FLOPS = 2e7  # the same, for pretraining an encoder on the raw text
_LEAST_RAW_SHARE = 0.5  # of the annotated words, for self-training
_POSITIONS_A_WORD = 1.2  # with punctuation, and the boundaries of sentences
_SCORING_EPOCHS = 0.6  # the time that splitting and scoring the raw text take
_SLOTS_PER_TARGET = 1.3  # a row computes logits at more positions than it masks on average

# Costs depend on the size of the vocabulary, which is given apart, and not on its pieces.
_NO_PIECES = Tokenizer.from_pieces([])


@dataclasses.dataclass(frozen=True)
class Estimate:
    values: Values
    finetuning: Settings
    tuning: Settings
    sets: Sequence[Dataset]
    task: Task[Any]
    readings: Sequence[Reading]
    raw_words: int
    may_self_train: bool

    def fit(self, configs: Mapping[str, Backbone], related: Sequence[str]) -> tuple[Lengths, float, int]:
        """The lengths of runs that fit the budget, the estimated seconds, and how many related sets get a trial.

        `configs` has each model's config, and `related` the names of those sets, nearest first.
        """
        speeds = {model: self._measure(config) for model, config in configs.items()}
        words = self._self_training_words(configs)
        options = [
            self._option(one, configs[one.treatment.model], speeds[one.treatment.model], words) for one in self.readings
        ]
        (most, fixed), time = self._wanted(), Budget(self.values["hours"], options)
        if self.values["compare"]:
            scratch = Defaults().resolve(SCRATCH, {"data.train": "text"})
            steps = math.ceil(_SCRATCH_PRETRAINING_EPOCHS * self._raw_steps(scratch))
            most = dataclasses.replace(most, scratch_steps=min(scratch.train.steps or steps, steps))
            time = time._replace(comparison=self._comparison(scratch, speeds[self.readings[0].treatment.model]))

        if self._is_frozen:
            lengths, count = self._by_priority(
                time, dataclasses.replace(most, self_training_words=words), fixed, related
            )
        else:
            lengths, count = self._all_shortened(time, most, fixed, len(related))
        return lengths, time._replace(related=count).seconds(lengths), count

    @staticmethod
    def _all_shortened(time: Budget, most: Lengths, fixed: Sequence[str], related: int) -> tuple[Lengths, int]:
        """Further related sets get no trial where that would halve the trials' length."""
        with_one = time._replace(related=min(related, 1)).shortened(most, fixed)
        for count in range(related, 1, -1):
            with contextlib.suppress(UserError):
                lengths = time._replace(related=count).shortened(most, fixed)
                if lengths.trial_epochs > with_one.trial_epochs / 2:
                    return lengths, count
        return with_one, min(related, 1)

    def _by_priority(
        self, time: Budget, most: Lengths, fixed: Sequence[str], related: Sequence[str]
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

        def plan(count: int) -> Lengths:
            return time._replace(related=count).with_stages(needed, self._stages(most, related[count:]))

        def granted(lengths: Lengths) -> tuple[bool, ...]:
            return tuple(map(bool, (lengths.trial_epochs, lengths.own_encoder_steps, lengths.self_training_epochs)))

        count, lengths = 0, plan(0)
        while lengths.trial_epochs and count < len(related):
            longer = plan(count + 1)
            if granted(longer) != granted(lengths) or not time._replace(related=count + 1).covers(longer):
                break
            count, lengths = count + 1, longer

        time = time._replace(related=count)
        if most.tuning_steps and not is_tuning_given:
            tuning = Stage("tuning_steps", min(_FROZEN_STEPS_TO_TUNE, most.tuning_steps), most.tuning_steps)
            lengths = time.with_stages(lengths, [tuning])
        lacks_pieces = any(one.unknown_rate >= WORTH_NEW_PIECES for one in self.readings)
        if most.short_tuning_steps and lengths.tuning_steps >= (
            _FROZEN_STEPS_TO_TUNE if lacks_pieces else _FROZEN_STEPS_TO_TRY_VOCABULARY
        ):
            steps = budget.short_tuning(lengths.tuning_steps)
            lengths = time.with_stages(lengths, [Stage("short_tuning_steps", steps, steps)])
        return lengths, count

    def _stages(self, most: Lengths, untried: Sequence[str]) -> list[Stage]:
        """The trials, an encoder of its own and self-training. An epoch counts the `untried` sets, which go unread."""
        words = {data.declared.name: data.declared.weight * self._words(data) for data in self.sets}
        trial = most.trial_epochs * (1 - sum(words[name] for name in untried) / sum(words.values()))
        stages = [Stage("trial_epochs", trial * operator.truediv(*_FROZEN_TRIAL_EPOCHS), trial)]
        if not self.values["model"] and calls_for_own_encoder(self.readings, self.raw_words):
            epoch = self.raw_words / _own_encoder_step_words()
            steps = min(_OWN_ENCODER_EPOCHS[1] * epoch, _MOST_OWN_ENCODER_STEPS)
            stages.append(Stage("own_encoder_steps", steps * operator.truediv(*_OWN_ENCODER_EPOCHS), steps))
        if most.self_training_words:
            # It reads at most as many words as the winner's own run.
            epochs = most.final_epochs * sum(words.values()) / self._self_training_epoch(most.self_training_words)
            fewest, longest = _SELF_TRAINING_EPOCHS
            stages.append(Stage("self_training_epochs", fewest, min(max(epochs, fewest), longest)))
        return stages

    def _option(self, reading: Reading, whole: Backbone, own: Speed, self_training_words: int) -> Option:
        if self._is_frozen:
            trial = self._frozen_cost(own, whole, reading, 1, TRIAL_DEV_EXAMPLES)
            final = self._frozen_cost(own, whole, reading, self.task.members)
        else:
            kept = dataclasses.replace(whole, layers=whole.layers // 2) if reading.treatment.dropped else whole
            trial = self._finetuning_cost(own, kept, reading.steps_per_epoch, TRIAL_DEV_EXAMPLES)
            final = self._finetuning_cost(own, kept, reading.steps_per_epoch)
        if self.finetuning.values.get(segmenters.KEY):
            final = final._replace(start=final.start + self._segmenter_seconds(own))
        option = Option(reading.steps_per_epoch, trial, final, self._pretraining_cost(own, whole, self.tuning))
        if not self._is_frozen:
            return option

        student = self._frozen_cost(own, whole, reading, self.task.members, more_words=self_training_words)
        step_words = self.finetuning.train.batch_size * self.finetuning.row_length
        epoch = student.step * _POSITIONS_A_WORD * self._self_training_epoch(self_training_words) / step_words
        return option._replace(
            most_evaluations=automatic.EVALUATIONS,
            self_training=student._replace(step=epoch, start=student.start + _SCORING_EPOCHS * epoch),
            own_encoder=self._own_encoder_cost(own),
        )

    def _self_training_words(self, configs: Mapping[str, Backbone]) -> int:
        """As much of the raw text as `distill` takes, if its vectors fit in memory with each encoder."""
        if not (self._is_frozen and self.may_self_train):
            return 0
        own, dev = self._words(self.sets[0]), teaching.count_words(self.task, joined(self.sets[0].dev))
        room = min(map(recipes.most_frozen_words, configs.values())) - own - dev
        words = min(self.raw_words - own, Defaults().of("distill")["data.max_raw_words"], room)
        return words if words >= own * _LEAST_RAW_SHARE else 0

    def _self_training_epoch(self, raw_words: int) -> int:
        own = self._words(self.sets[0])
        return raw_words + own * distill.gold_repeats(own, raw_words)

    @staticmethod
    def _words(data: Dataset) -> int:
        return teaching.count_words(data.declared.reader, data.train)

    def _wanted(self) -> tuple[Lengths, list[str]]:
        """The lengths to use if time allows, and the names of those that the user has fixed."""
        values, per_epoch = self.values, self._steps_per_epoch
        given = values["train.epochs"] or (values["train.steps"] or 0) / per_epoch
        run = self.finetuning.values
        usual = run["train.epochs"] or max(run["auto.epochs"], math.ceil(run["auto.min_steps"] / per_epoch))
        # A small data set needs more epochs than the preset has.
        final = given or max(usual, min(2500 // per_epoch, 20))
        if self._is_frozen:
            trial = min(max(_FROZEN_TRIAL_EPOCHS[1], 200 / per_epoch), final)
        else:
            trial = min(max(2, 150 / per_epoch), 400 / per_epoch, final)
        most = Lengths(trial_epochs=trial, final_epochs=final)
        fixed = ["final_epochs"] if given else []
        if not self.raw_words:
            return most, fixed

        steps, epochs = values["pretrain.train.steps"], values["pretrain.train.epochs"]
        if steps or epochs:
            fixed.append("tuning_steps")
        steps = steps or math.ceil((epochs or _TUNING_EPOCHS) * self._raw_steps(self.tuning))
        short = steps if values["vocab.add"] is None else 0
        return dataclasses.replace(most, tuning_steps=steps, short_tuning_steps=short), fixed

    def _comparison(self, scratch: Settings, first: Speed) -> Comparison:
        small = new_config(SCRATCH, _NO_PIECES, scratch.row_length)
        small = dataclasses.replace(small, vocab_size=scratch.vocab.size)
        own = self._measure(small)
        cost = self._finetuning_cost(own, small, self._steps_per_epoch)
        words = self._words(self.sets[0])
        recurrent = Defaults().of(baselines()[self.values["task"]])
        baseline = (recurrent["train.epochs"] or recurrent["auto.epochs"]) * words * _LSTM_FLOPS / first.flops
        return Comparison(
            scripts=len({None, *(one.treatment.transliteration for one in self.readings)}),
            fixed_seconds=cost.start + baseline + cost.run(SCRATCH_EPOCHS * self._steps_per_epoch, SCRATCH_EPOCHS),
            scratch=self._pretraining_cost(own, small, scratch),
        )

    def _finetuning_cost(self, own: Speed, config: Backbone, per_epoch: int, most_dev: float = math.inf) -> Cost:
        run = self.finetuning
        head_flops = self.task.head_flops(config, run.row_length)
        dev_steps = per_epoch * self._dev_share(most_dev)
        return Cost.of(own, config, run.train.batch_size, run.row_length, head_flops, dev_steps)

    def _frozen_cost(
        self,
        own: Speed,
        config: Backbone,
        reading: Reading,
        members: int,
        most_dev: float = math.inf,
        more_words: int = 0,
    ) -> Cost:
        run, dev_share = self.finetuning, self._dev_share(most_dev)
        step_words = run.train.batch_size * run.row_length
        step_flops = step_words * self.task.head_flops(config, run.row_length) * members / self.task.members
        pieces = (reading.steps_per_epoch * step_words * (1 + 2 * dev_share) + more_words) * reading.pieces_per_word
        return Cost.of_frozen(own, config, step_flops, reading.steps_per_epoch * dev_share, pieces)

    def _own_encoder_cost(self, own: Speed) -> Cost:
        step = _own_encoder_step_words() * _OWN_ENCODER_FLOPS / own.flops
        return Cost(step, evaluation=10 * step, start=5 + 10 * own.compile_seconds)

    def _segmenter_seconds(self, own: Speed) -> float:
        """At most: a small treebank's segmenter reads fewer letters."""
        return 5 + 20 * own.compile_seconds + _SEGMENTER_FLOPS / own.flops

    def _dev_share(self, most_dev: float) -> float:
        """The size of the dev data, as a share of an epoch."""
        most_dev = min(most_dev, self.finetuning.values["data.max_dev_examples"] or math.inf)
        dev = sum(min(len(joined(data.dev)), most_dev) for data in self.sets)
        return dev / sum(len(data.train) * data.declared.weight for data in self.sets)

    @property
    def _is_frozen(self) -> bool:
        return self.task.trains == TrainingScope.HEAD

    def _pretraining_cost(self, own: Speed, config: Backbone, run: Settings) -> Cost:
        scored = config.vocab_size if run.values["masking.vocabulary"] == "all" else min(config.vocab_size, 10_000)
        objective = MaskedLanguageModel(tokenizer=_NO_PIECES, rate=_SLOTS_PER_TARGET * run.values["masking.rate"])
        dev_steps = min(0.02 * self._raw_steps(run), 2000 / run.train.batch_size)
        head_flops = objective.head_flops(dataclasses.replace(config, vocab_size=scored), run.row_length)
        return Cost.of(own, config, run.train.batch_size, run.row_length, head_flops, dev_steps)

    def _measure(self, config: Backbone) -> Speed:
        run = self.finetuning
        mesh = sharding.make_mesh(run.values["mesh.fsdp"], run.values["mesh.tensor"])
        return speed.measure(config, run.train, run.row_length, mesh)

    def _raw_steps(self, run: Settings) -> float:
        """The steps in an epoch over the raw text."""
        pieces = self.raw_words * max(one.pieces_per_word for one in self.readings)
        return pieces / (run.train.batch_size * run.row_length)

    @property
    def _steps_per_epoch(self) -> int:
        return max(one.steps_per_epoch for one in self.readings)


def _own_encoder_step_words() -> int:
    preset = Defaults().of(OWN_ENCODER)
    return int(preset["auto.batch_size"] * preset["data.max_length"])
