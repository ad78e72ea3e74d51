"""Learns any column of labels on words, such as glosses, languages or chunks."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from glossax.messages import UserError, plural
from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.model import Labels
from glossax.models.portable import TAGS
from glossax.tasks.comparing import check_same_words, percent, precision_recall_f1
from glossax.tasks.scorers import Scorer
from glossax.tasks.tagging.taggers import Tagger
from glossax.tasks.task import Comparison, Request, Scores, softmax, warn_of_unseen
from glossax.text.conllu import BLANK
from glossax.text.formats.words.tagged import Tagged
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import Arrays


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tagging(Tagger):
    has_entities: ClassVar[bool] = False

    @property
    def metric(self) -> str:
        return "accuracy"

    def learn_labels(self, examples: Sequence[Tagged]) -> Labels:
        tags = [tag for sentence in examples for tag in sentence.tags if tag != BLANK]
        labels = sorted(set(tags))
        if len(labels) < 2:
            raise UserError(f"{examples[0].place()}: training needs two or more tags, and found {labels or 'none'}")
        if len(tags) >= 100 and len(labels) > 0.9 * len(tags):
            raise UserError(
                f"{examples[0].place()}: {len(labels):,} tags for {plural(len(tags), 'word')}, such as "
                f"{labels[0]!r:.40}; if that is the wrong column, name the columns in data.columns"
            )
        return {TAGS: labels}

    def encode(self, examples: Sequence[Tagged], tokenizer: Inputs, row_length: int) -> list[Arrays]:
        gold = [{"gold_tags": self.targets(sentence)} for sentence in examples]
        return [cut.segment for cut in self.cuts(examples, gold, tokenizer, row_length)]

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        logits = self.logits(config, params, batch)[TAGS]
        return {"gold_tags": self.word_loss(TAGS, logits, batch)}

    def decode(self, scorer: Scorer, examples: Sequence[Tagged], request: Request) -> list[Tagged]:
        predicted = list(examples)
        for index, logits in scorer([TAGS]):
            sentence = examples[index]
            given = sentence.tags if request.complete else [BLANK] * len(sentence.words)
            best = (self.labels[TAGS][tag] for tag in logits[TAGS].argmax(-1))
            tags = [tag if kept == BLANK else kept for tag, kept in zip(best, given, strict=True)]
            confidences = []
            if request.confidence:
                probabilities = self.calibrated("tag", softmax(logits[TAGS]).max(-1))
                confidences = np.where(np.array(given) == BLANK, probabilities, 1).tolist()
            predicted[index] = dataclasses.replace(sentence, tags=tags, confidences=confidences)
        return predicted

    def can_score(self, examples: Sequence[Tagged]) -> bool:
        return any(tag != BLANK for sentence in examples for tag in sentence.tags)

    def review(self, examples: Sequence[Tagged], name: str) -> None:
        super().review(examples, name)
        if self.labels:
            found = ((tag, sentence.place(index)) for sentence in examples for index, tag in enumerate(sentence.tags))
            warn_of_unseen("tags", [BLANK, *self.indices[TAGS]], found)

    def score(self, gold: Sequence[Tagged], system: Sequence[Tagged]) -> Scores:
        """Returns accuracy, and the mean F1 of a tag."""
        check_same_words(gold, system)
        pairs = [pair for answer, guess in zip(gold, system, strict=True) for pair in _pairs(answer, guess)]
        right = Counter(answer for answer, guess in pairs if answer == guess)
        expected, predicted = Counter(answer for answer, _ in pairs), Counter(x for _, x in pairs if x != BLANK)
        by_tag = [precision_recall_f1(right[x], predicted[x], expected[x])["f1"] for x in expected | predicted]
        return {"accuracy": percent(right.total(), len(pairs)), "f1": float(np.mean(by_tag or [0]))}

    def compare(self, gold: Tagged, system: Tagged) -> Comparison:
        pairs, answers = _pairs(gold, system), [None if tag == BLANK else tag for tag in gold.tags]
        return Comparison(
            tallies={"accuracy": (sum(answer == guess for answer, guess in pairs), len(pairs))},
            labels={"Tags": pairs},
            view={"words": list(gold.words), "tags": list(zip(answers, system.tags, strict=True))},
        )

    def baseline(self, gold: Sequence[Tagged]) -> tuple[str, list[Tagged]]:
        ((tag, _),) = Counter(tag for sentence in gold for tag in sentence.tags if tag != BLANK).most_common(1)
        return "the majority tag", [dataclasses.replace(one, tags=[tag] * len(one.words)) for one in gold]


def _pairs(gold: Tagged, system: Tagged) -> list[tuple[str, str]]:
    return [pair for pair in zip(gold.tags, system.tags, strict=True) if pair[0] != BLANK]


TASKS = [Tagging(name="tag")]
