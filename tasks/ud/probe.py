"""A linear tagger on one hidden state of a frozen encoder, and its control task (Hewitt and Liang 2019).

The control task gives each word type a random tag, drawn with the frequencies of the real tags. Those tags can only be
memorised, so a probe's margin over its control is due to the vectors and not to the probe.
"""

import dataclasses
import functools
import random
from collections import Counter
from collections.abc import Sequence
from typing import Self

from glossax.tasks.features.states import OneLayer, WordStates
from glossax.tasks.task import Scores
from glossax.tasks.ud.treebank import Treebank
from glossax.text.composing import composed
from glossax.text.conllu import BLANK, Sentence
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import Arrays


@dataclasses.dataclass(frozen=True, kw_only=True)
class Probe(Treebank):
    tags: bool = True
    parses: bool = False

    @functools.cached_property
    def states(self) -> WordStates:
        return OneLayer(self.options["layer"])

    @property
    def is_control(self) -> bool:
        return bool(self.options.get("control"))

    def fit(self, examples: Sequence[Sentence], tokenizer: Inputs) -> Self:
        fitted = super().fit(examples, tokenizer)
        counts = Counter(composed(tag) for sentence in examples for tag in sentence.column("upos") if tag != BLANK)
        return fitted.but(tables=fitted.tables | {"tag_counts": dict(sorted(counts.items()))})

    def encode(self, examples: Sequence[Sentence], tokenizer: Inputs, row_length: int) -> list[Arrays]:
        return super().encode(self.answers(examples), tokenizer, row_length)

    def score(self, gold: Sequence[Sentence], system: Sequence[Sentence]) -> Scores:
        return super().score(self.answers(gold), system)

    def answers(self, examples: Sequence[Sentence]) -> Sequence[Sentence]:
        if not self.is_control:
            return examples
        tags, counts = zip(*self.tables["tag_counts"].items(), strict=True)

        def drawn(sentence: Sentence) -> list[str]:
            pairs = zip(map(composed, sentence.words), sentence.column("upos"), strict=True)
            return [tag if tag == BLANK else random.Random(word).choices(tags, counts)[0] for word, tag in pairs]

        return [sentence.with_columns({"upos": drawn(sentence)}) for sentence in examples]


TASKS = [Probe(name="pos_probe")]
