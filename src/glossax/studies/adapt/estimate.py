"""What each run of `adapt` would cost on this machine."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glossax.configs import baselines
from glossax.devices import sharding
from glossax.messages import silenced
from glossax.models.backbone import Backbone
from glossax.models.model import new_config
from glossax.studies.adapt.budget import Budget, Comparison, Cost, Option
from glossax.studies.adapt.diagnosis import Reading
from glossax.studies.adapt.treatments import OWN_ENCODER, SCRATCH, SCRATCH_EPOCHS, TRIAL_DEV_EXAMPLES
from glossax.tasks.features import layers
from glossax.tasks.pretraining.mlm import MaskedLanguageModel
from glossax.tasks.task import Task, TrainingScope
from glossax.tasks.words import WordTask
from glossax.text.subwords.tokenizer import Tokenizer
from glossax.train import speed
from glossax.train.speed import Speed
from glossax.workflows.defaults import Defaults
from glossax.workflows.settings import Settings, Values
from glossax.workflows.shrinking import distill, teaching
from glossax.workflows.training import automatic, segmenters
from glossax.workflows.training.datasets import Dataset, joined

_SEGMENTER_FLOPS = 2e13  # as the encoder operations that take the same time
_LSTM_FLOPS = 1e8  # the baseline's cost for a word, as the encoder operations that take the same time
_OWN_ENCODER_FLOPS = 3.5e7  # for a word of pretraining on the raw text, as the head operations that take the same time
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

    def budget(self, configs: Mapping[str, Backbone], self_training_words: int) -> Budget:
        """Measures the speed of each model in `configs`, and prices each treatment by it."""
        speeds = {model: self._measure(config) for model, config in configs.items()}
        head = self._measure_head(next(iter(configs.values()))) if self.is_frozen else None
        options = [
            self._option(one, configs[one.treatment.model], speeds[one.treatment.model], head, self_training_words)
            for one in self.readings
        ]
        comparison = self._comparison(speeds[self.readings[0].treatment.model]) if self.values["compare"] else None
        return Budget(self.values["hours"], options, comparison)

    def _option(
        self, reading: Reading, whole: Backbone, own: Speed, head: Speed | None, self_training_words: int
    ) -> Option:
        run = self.finetuning
        step_words = run.train.batch_size * run.row_length
        if head:
            step = step_words * self.task.head_flops(whole, run.row_length) / head.flops
            trial = self._frozen_cost(own, step / self.task.members, whole, reading, TRIAL_DEV_EXAMPLES)
            final = self._frozen_cost(own, step, whole, reading)
        else:
            kept = dataclasses.replace(whole, layers=whole.layers // 2) if reading.treatment.dropped else whole
            trial = self._finetuning_cost(own, kept, reading.steps_per_epoch, TRIAL_DEV_EXAMPLES)
            final = self._finetuning_cost(own, kept, reading.steps_per_epoch)
        if run.values.get(segmenters.KEY):
            final = final._replace(start=final.start + self._segmenter_seconds(own))
        option = Option(reading.steps_per_epoch, trial, final, self._pretraining_cost(own, whole, self.tuning))
        if not head:
            return option

        student = self._frozen_cost(own, step, whole, reading, more_words=self_training_words)
        epoch = student.step * _POSITIONS_A_WORD * self.self_training_epoch(self_training_words) / step_words
        without_vectors = self._frozen_cost(own, step, whole, reading).start
        return option._replace(
            most_evaluations=automatic.EVALUATIONS,
            self_training=student._replace(step=epoch, start=student.start + _SCORING_EPOCHS * epoch),
            own_encoder=self._own_encoder_cost(own, head),
            own_self_training=student._replace(step=epoch, start=without_vectors + _SCORING_EPOCHS * epoch),
        )

    def self_training_epoch(self, raw_words: int) -> int:
        """The words in an epoch of self-training."""
        own = self.words(self.sets[0])
        return raw_words + own * distill.gold_repeats(own, raw_words)

    @staticmethod
    def words(data: Dataset) -> int:
        return teaching.count_words(data.declared.reader, data.train)

    def _comparison(self, first: Speed) -> Comparison:
        scratch = scratch_settings()
        small = new_config(SCRATCH, _NO_PIECES, scratch.row_length)
        small = dataclasses.replace(small, vocab_size=scratch.vocab.size)
        own = self._measure(small)
        cost = self._finetuning_cost(own, small, self.steps_per_epoch)
        words = self.words(self.sets[0])
        recurrent = Defaults().of(baselines()[self.values["task"]])
        baseline = (recurrent["train.epochs"] or recurrent["auto.epochs"]) * words * _LSTM_FLOPS / first.flops
        return Comparison(
            scripts=len({None, *(one.treatment.transliteration for one in self.readings)}),
            fixed_seconds=cost.start + baseline + cost.run(SCRATCH_EPOCHS * self.steps_per_epoch, SCRATCH_EPOCHS),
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
        step_seconds: float,
        config: Backbone,
        reading: Reading,
        most_dev: float = math.inf,
        more_words: int = 0,
    ) -> Cost:
        run, dev_share = self.finetuning, self._dev_share(most_dev)
        step_words = run.train.batch_size * run.row_length
        scored = dev_share * (2 if math.isinf(most_dev) else 1)  # a trial has no test set
        pieces = (reading.steps_per_epoch * step_words * (1 + scored) + more_words) * reading.pieces_per_word
        return Cost.of_frozen(own, config, step_seconds, reading.steps_per_epoch * dev_share, pieces)

    def _own_encoder_cost(self, own: Speed, head: Speed) -> Cost:
        step = own_encoder_step_words() * _OWN_ENCODER_FLOPS / head.flops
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
    def is_frozen(self) -> bool:
        return self.task.trains == TrainingScope.HEAD

    def _pretraining_cost(self, own: Speed, config: Backbone, run: Settings) -> Cost:
        scored = config.vocab_size if run.values["masking.vocabulary"] == "all" else min(config.vocab_size, 10_000)
        objective = MaskedLanguageModel(tokenizer=_NO_PIECES, rate=_SLOTS_PER_TARGET * run.values["masking.rate"])
        dev_steps = min(0.02 * self.raw_steps(run), 2000 / run.train.batch_size)
        head_flops = objective.head_flops(dataclasses.replace(config, vocab_size=scored), run.row_length)
        return Cost.of(own, config, run.train.batch_size, run.row_length, head_flops, dev_steps)

    def _measure_head(self, config: Backbone) -> Speed:
        """Times one member on random vectors. An LSTM gains far less than a Transformer from more cores."""
        task, examples = self.task, self.sets[0].train[:10]
        assert isinstance(task, WordTask)
        rng, shape = np.random.default_rng(0), (len(layers.groups(config.layers)), config.width)
        sentences = [tuple(task.words(example)) for example in examples]
        vectors = {words: rng.normal(size=(1 + len(words), *shape)).astype(np.float16) for words in sentences}
        task = task.but(options=task.options | {"members": 1})
        if task.states.reads_encoder:
            task = task.but(vectors=vectors, sample=sentences)
        with silenced():
            segments = task.encode(examples, _NO_PIECES, self.finetuning.row_length)
        return self._measure(config, speed.Head(task.with_segments(segments), task.options["width"], segments))

    def _measure(self, config: Backbone, head: speed.Head | None = None) -> Speed:
        run = self.finetuning
        mesh = sharding.make_mesh(run.values["mesh.fsdp"], run.values["mesh.tensor"])
        return speed.measure(config, run.train, run.row_length, mesh, head)

    def raw_steps(self, run: Settings) -> float:
        """The steps in an epoch over the raw text."""
        pieces = self.raw_words * max(one.pieces_per_word for one in self.readings)
        return pieces / (run.train.batch_size * run.row_length)

    @property
    def steps_per_epoch(self) -> int:
        return max(one.steps_per_epoch for one in self.readings)


def own_encoder_step_words() -> int:
    preset = Defaults().of(OWN_ENCODER)
    return int(preset["auto.batch_size"] * preset["data.max_length"])


def scratch_settings() -> Settings:
    return Defaults().resolve(SCRATCH, {"data.train": "text"})
