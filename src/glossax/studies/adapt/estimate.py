"""What each run of `adapt` would cost on this machine, and how long it would train if time allowed."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from glossax.configs import baselines
from glossax.devices import sharding
from glossax.messages import UserError
from glossax.models.backbone import Backbone
from glossax.models.model import new_config
from glossax.studies.adapt import budget, self_training
from glossax.studies.adapt.budget import Comparison, Cost, Lengths, Option
from glossax.studies.adapt.diagnosis import WORTH_NEW_PIECES, Reading, calls_for_own_encoder
from glossax.studies.adapt.treatments import OWN_ENCODER, SCRATCH, SCRATCH_EPOCHS, TRIAL_DEV_EXAMPLES
from glossax.tasks.pretraining.mlm import MaskedLanguageModel
from glossax.tasks.task import Task, TrainingScope
from glossax.text.subwords.tokenizer import Tokenizer
from glossax.train import speed
from glossax.train.speed import Speed
from glossax.workflows.defaults import Defaults
from glossax.workflows.settings import Settings, Values
from glossax.workflows.training import automatic, segmenters
from glossax.workflows.training.datasets import Dataset, joined

_TUNING_EPOCHS, _SCRATCH_PRETRAINING_EPOCHS = 10, 100
_FROZEN_TRIAL_EPOCHS = 25
_SELF_TRAINING_EPOCHS = 30
_OWN_ENCODER_EPOCHS, _MOST_OWN_ENCODER_STEPS = 10, 5_000

# Beside the features `letters` and `words`, new pieces for a text that the encoder can read need long tuning to pay.
_FROZEN_STEPS_TO_TRY_VOCABULARY = 10_000
# Judging MLM-tuning takes two more passes of the encoder over the data, which fewer steps are not worth.
_FROZEN_STEPS_TO_TUNE = 200
_SEGMENTER_FLOPS = 2e13  # as the encoder operations that take the same time
_LSTM_FLOPS = 1e8  # the baseline's cost for a word, as the encoder operations that take the same time
_OWN_ENCODER_FLOPS = 2e7  # the same, for pretraining an encoder on the raw text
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

    def fit(self, configs: Mapping[str, Backbone], related: int) -> tuple[Lengths, float, int]:
        """The lengths of runs that fit the budget, the estimated seconds, and how many related sets get a trial.

        `configs` has each model's config. Further related sets get none where that would halve the trials' length.
        """
        speeds = {model: self._measure(config) for model, config in configs.items()}
        with_one = self._fit(configs, speeds, min(related, 1))
        for count in range(related, 1, -1):
            with contextlib.suppress(UserError):
                lengths, seconds = self._fit(configs, speeds, count)
                if lengths.trial_epochs > with_one[0].trial_epochs / 2:
                    return lengths, seconds, count
        return *with_one, min(related, 1)

    def _fit(self, configs: Mapping[str, Backbone], speeds: Mapping[str, Speed], related: int) -> tuple[Lengths, float]:
        options = []
        for one in self.readings:
            own, whole = speeds[one.treatment.model], configs[one.treatment.model]
            kept = dataclasses.replace(whole, layers=whole.layers // 2) if one.treatment.dropped else whole
            student = None
            if self._is_frozen:
                # The teacher and then the student each compute the vectors of the raw text.
                words = 2 * min(self.raw_words, self_training.MOST_WORDS)
                student = self._frozen_cost(own, whole, one, self.task.members, more_words=words)
                trial = self._frozen_cost(own, whole, one, 1, TRIAL_DEV_EXAMPLES)
                final = self._frozen_cost(own, whole, one, self.task.members)
            else:
                trial = self._finetuning_cost(own, kept, one.steps_per_epoch, TRIAL_DEV_EXAMPLES)
                final = self._finetuning_cost(own, kept, one.steps_per_epoch)
            if self.finetuning.values.get(segmenters.KEY):
                final = final._replace(start=final.start + self._segmenter_seconds(own))
            tuning = self._pretraining_cost(own, whole, self.tuning)
            evaluations = automatic.EVALUATIONS if self._is_frozen else math.inf
            scratch_cost = self._own_encoder_cost(own)
            options.append(Option(one.steps_per_epoch, trial, final, tuning, evaluations, student, scratch_cost))

        (most, fixed), comparison = self._wanted(), None
        if self.values["compare"]:
            scratch = Defaults().resolve(SCRATCH, {"data.train": "text"})
            steps = math.ceil(_SCRATCH_PRETRAINING_EPOCHS * self._raw_steps(scratch))
            most = dataclasses.replace(most, scratch_steps=min(scratch.train.steps or steps, steps))
            comparison = self._comparison(scratch, speeds[self.readings[0].treatment.model])
        hours = self.values["hours"]

        def fit_within(most: Lengths) -> tuple[Lengths, float]:
            if self._is_frozen and "final_epochs" not in fixed:
                # If there is time for it, the winner trains as `finetune` would, and the search gets the rest.
                with contextlib.suppress(UserError):
                    lengths, seconds = budget.fit(hours, most, [*fixed, "final_epochs"], options, comparison, related)
                    return dataclasses.replace(lengths, final_is_usual=True), seconds
            return budget.fit(hours, most, fixed, options, comparison, related)

        if self._is_frozen and most.tuning_steps and "tuning_steps" not in fixed and not comparison:
            tuning_steps = 0
            with contextlib.suppress(UserError):
                tuning_steps = fit_within(dataclasses.replace(most, short_tuning_steps=0))[0].tuning_steps
            if tuning_steps < min(_FROZEN_STEPS_TO_TUNE, most.tuning_steps):
                return fit_within(dataclasses.replace(most, tuning_steps=0, short_tuning_steps=0))
        if self._is_frozen and all(one.unknown_rate < WORTH_NEW_PIECES for one in self.readings):
            without_vocabulary = fit_within(dataclasses.replace(most, short_tuning_steps=0))
            if without_vocabulary[0].tuning_steps < _FROZEN_STEPS_TO_TRY_VOCABULARY:
                return without_vocabulary
        return fit_within(most)

    def _wanted(self) -> tuple[Lengths, list[str]]:
        """The lengths to use if time allows, and the names of those that the user has fixed."""
        values, per_epoch = self.values, self._steps_per_epoch
        given = values["train.epochs"] or (values["train.steps"] or 0) / per_epoch
        run = self.finetuning.values
        usual = run["train.epochs"] or max(run["auto.epochs"], math.ceil(run["auto.min_steps"] / per_epoch))
        # A small data set needs more epochs than the preset has.
        final = given or max(usual, min(2500 // per_epoch, 20))
        if self._is_frozen:
            trial = min(max(_FROZEN_TRIAL_EPOCHS, 200 / per_epoch), final)
        else:
            trial = min(max(2, 150 / per_epoch), 400 / per_epoch, final)
        most = Lengths(trial_epochs=trial, final_epochs=final)
        fixed = ["final_epochs"] if given else []
        if not self.raw_words:
            return most, fixed

        if self._is_frozen and self.may_self_train:
            most = dataclasses.replace(most, self_training_epochs=min(_SELF_TRAINING_EPOCHS, final))
        if self._is_frozen and not values["model"] and calls_for_own_encoder(self.readings, self.raw_words):
            wanted = math.ceil(_OWN_ENCODER_EPOCHS * self.raw_words / _own_encoder_step_words())
            most = dataclasses.replace(most, own_encoder_steps=min(wanted, _MOST_OWN_ENCODER_STEPS))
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
        words = sum(len(self.task.text(example).split()) for example in self.sets[0].train)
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
