"""Classifies a text by how likely a language model finds each label's words after a prompt (Brown et al. 2020).

The prompt may begin with solved examples, or with vectors that are trained while the model stays as it is.
"""

import dataclasses
import random
import re
from collections.abc import Sequence
from typing import Self

import numpy as np
from etils import epy

from glossax.messages import UserError
from glossax.models.arrays import Array, Params
from glossax.models.backbone import Backbone, word_table
from glossax.models.inference import Runner
from glossax.models.model import Labels, Model
from glossax.tasks.classify import targets
from glossax.tasks.classify.classifier import Classification
from glossax.tasks.task import StepInfo, TrainingScope
from glossax.tasks.writing.conditional import Conditional, check_length, own_head, prompts_of
from glossax.text.formats.texts.labelled import Labelled
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import Arrays
from glossax.text.private import is_private

with epy.lazy_imports():
    import jax

    from glossax.models import encoder, generation

SHOTS = "shots"  # the table of solved examples: the texts of each, and then its label


@dataclasses.dataclass(frozen=True, kw_only=True)
class Prompting(Conditional, Classification):
    @property
    def vector_count(self) -> int:
        return self.options["vectors"]

    @property
    def needs_training(self) -> bool:
        return bool(self.vector_count)

    @property
    def trains(self) -> TrainingScope:
        return TrainingScope.ALL if self.vector_count else TrainingScope.HEAD

    @property
    def only_trains(self) -> tuple[str, ...]:
        return (encoder.PROMPT,) if self.vector_count else ()

    def learn_labels(self, examples: Sequence[Labelled]) -> Labels:
        if not isinstance(targets.of_examples(examples), targets.OneLabel):
            raise UserError(
                f"{examples[0].place}: the task {self.name} gives each text one label, and no list or score"
            )
        return super().learn_labels(examples)

    def fit(self, examples: Sequence[Labelled], tokenizer: Inputs) -> Self:
        """Takes the labels in turn, and the first examples of each that have nothing private."""
        if any(len(one.texts) > 1 for one in examples) and "{pair}" not in self.options["template"]:
            raise UserError("the examples are pairs of texts, so head.template needs {pair} beside {text}")
        count, by_label = self.options["shots"], {key: list[Labelled]() for key in self.target.indices}
        for one in filter(self.target.is_labelled, examples):
            if len(own := by_label[self.target.keys(one)[0]]) < count and not is_private(self.text(one)):
                own.append(one)
        chosen = [own[turn] for turn in range(count) for own in by_label.values() if turn < len(own)][:count]
        fitted = super().fit(examples, tokenizer)
        return fitted.but(tables=fitted.tables | {SHOTS: [[*one.texts, self._label(one)] for one in chosen]})

    def encode(self, examples: Sequence[Labelled], tokenizer: Inputs, row_length: int) -> list[Arrays]:
        examples, answers = list(filter(self.target.is_labelled, examples)), self._answers(tokenizer)
        return [
            self.segment(prompt, answers[self.target.encode(one)[0]], tokenizer, row_length, one.place)
            for prompt, one in zip(self._prompts(examples, tokenizer, 0), examples, strict=True)
        ]

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo) -> Arrays:
        return row

    def init_head(self, config: Backbone, key: Array) -> Params:
        vectors = jax.random.uniform(key, (self.vector_count, config.table_width))
        return super().init_head(config, key) | ({encoder.PROMPT: vectors} if self.vector_count else {})

    def start_from(self, model: Model, head: Params) -> Params:
        """A soft prompt starts as the embeddings of common pieces, which its random numbers choose."""
        if own_head(model) is None:
            raise UserError(f"the task {self.name} needs a pretrained language model, with the head that scores pieces")
        if self.vector_count:
            ids = (head[encoder.PROMPT][:, 0] * min(model.tokenizer.size, 5000)).astype(int)
            head = head | {encoder.PROMPT: word_table(model.params["encoder"])[ids]}
        return super().start_from(model, head)

    def logits(self, runner: Runner, examples: Sequence[Labelled]) -> np.ndarray:
        """Returns each label's log probability, averaged over the orders of the solved examples."""
        if self.is_linear:
            return super().logits(runner, examples)
        tokenizer, answers = runner.model.tokenizer, self._answers(runner.model.tokenizer)
        orders, found = self.options["orders"] if len(self.tables[SHOTS]) > 1 else 1, []
        for prompts in (self._prompts(examples, tokenizer, order) for order in range(orders)):
            for prompt, one in zip(prompts, examples, strict=True):
                check_length(len(prompt) + max(map(len, answers)), runner.model.config.max_length, one.place)
            found.append(generation.likelihoods(runner, prompts, answers))
        return np.mean(found, axis=0)

    def _label(self, example: Labelled) -> str:
        return self.target.names[self.target.encode(example)[0]]

    def _answers(self, tokenizer: Inputs) -> list[np.ndarray]:
        """An encoder-decoder's answer ends with the closing piece. A decoder's continues the prompt, after a space."""
        space = "" if self.reads_source else " "
        encoded = tokenizer.encode_text([space + _words(name) for name in self.target.names])
        return [tokenizer.bounded(own.ids)[1 : None if self.reads_source else -1] for own in encoded]

    def _prompts(self, examples: Sequence[Labelled], tokenizer: Inputs, order: int) -> list[np.ndarray]:
        shots = random.Random(order).sample(self.tables[SHOTS], len(self.tables[SHOTS]))
        solved = "".join(f"{self._filled(shot[:-1])} {_words(shot[-1])}\n\n" for shot in shots)
        prompts = prompts_of([solved + self._filled(one.texts) for one in examples], tokenizer, self.reads_source)
        return [np.pad(ids, (self.vector_count, 0)) for ids in prompts]

    def _filled(self, texts: Sequence[str]) -> str:
        values = {"text": texts[0], "pair": texts[-1], "labels": ", ".join(map(_words, self.target.names))}
        return re.sub(
            r"\{(text|pair|labels)\}", lambda found: values[found[1]], self.options["template"].replace("\\n", "\n")
        )


def _words(label: str) -> str:
    return label.replace("_", " ")


TASKS = [Prompting(name="prompt")]
