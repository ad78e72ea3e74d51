"""What the tasks that give each word one tag have in common: their files, and a linear layer."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from etils import epy

from glossax.configs.keys.words import LINEAR
from glossax.messages import UserError
from glossax.models.backbone import Backbone
from glossax.models.families.family import FOR_WORDS
from glossax.models.portable import TAGS
from glossax.tasks.calibration import Claim
from glossax.tasks.task import Request, note_unannotated
from glossax.tasks.words import WordTask
from glossax.text import conllu, plain
from glossax.text.conllu import BLANK, Sentence
from glossax.text.formats import catalogue
from glossax.text.formats.layout import Use, Wanted
from glossax.text.formats.tables import opening
from glossax.text.formats.words.conllu_tags import ConlluTags
from glossax.text.formats.words.tagged import Tagged
from glossax.text.formats.words.text_spans import TextSpans
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import IGNORE

with epy.lazy_imports():
    from glossax.tasks.tagging import network


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tagger(WordTask[Tagged]):
    suffixes: ClassVar[tuple[str, ...]] = (".txt", ".conll", ".conllu", ".iob", ".iob2", ".bio", *opening.SUFFIXES)
    has_columns: ClassVar[bool] = True
    kind: ClassVar[catalogue.Kind[Any]] = catalogue.TAGGED
    has_entities: ClassVar[bool]

    @property
    def exports_as(self) -> str | None:
        return FOR_WORDS if self.is_plain else None

    def wanted(self, use: Use) -> Wanted:
        known = {self.tag_key(tag) for tag in self.labels.get(TAGS, ())}
        is_label = (lambda tag: self.tag_key(tag) in known) if known else None
        return dataclasses.replace(super().wanted(use), is_label=is_label, entities=self.has_entities)

    def tag_key(self, tag: str) -> str:
        """Returns the form in which a file's tags are compared with the model's, to recognise their column."""
        return self.label_key(tag)

    def read(self, path: Path, split: str | None = None) -> list[Tagged]:
        return list(catalogue.read(self.kind, path, self.wanted(Use.GOLD)))

    def read_system(self, path: Path) -> list[Tagged]:
        return list(catalogue.read(self.kind, path, self.wanted(Use.SYSTEM)))

    def read_input(self, path: Path, request: Request) -> Iterator[Tagged]:
        splitter = self.splitting_rules(request)
        wanted = dataclasses.replace(self.wanted(Use.INPUT), splitter=splitter)
        layout = catalogue.find(self.kind, path, wanted) if not request.raw or _is_structured(path) else None
        if layout and (not request.raw or isinstance(layout, ConlluTags | TextSpans)):
            return catalogue.examples(self.kind, layout, wanted)
        return map(self.from_sentence, plain.read_running_text(path, splitter, columns=self.columns))

    def write(self, examples: Iterable[Tagged]) -> Iterator[str]:
        return catalogue.write(examples)

    def from_sentence(self, sentence: Sentence) -> Tagged:
        return Tagged.from_sentence(sentence)

    def word_fields(self, example: Tagged) -> dict[str, Sequence[Any]]:
        return {"tag": example.tags, "confidence": example.confidences}

    def fit(self, examples: Sequence[Tagged], tokenizer: Inputs) -> Self:
        fitted = super().fit(examples, tokenizer)
        return fitted.but(tables=fitted.tables | {"columns": catalogue.column_names(examples)})

    def top(self, config: Backbone) -> "network.Top":
        return network.Top(
            config, len(self.labels[TAGS]), bool(self.options.get("crf")), self.dropout, self.transforms(config)
        )

    def review(self, examples: Sequence[Tagged], name: str) -> None:
        tags = [tag for sentence in examples for tag in sentence.tags]
        if set(tags) == {BLANK}:
            raise UserError(f"{name}: no word has a gold tag")
        note_unannotated(name, tags.count(BLANK), len(tags), "words")

    def claims(self, gold: Tagged, system: Tagged) -> Iterator[Claim]:
        for index, (answer, guess, confidence) in enumerate(
            zip(gold.tags, system.tags, system.confidences, strict=True)
        ):
            if answer != BLANK:
                is_right = self.label_key(answer) == self.label_key(guess)
                yield Claim(
                    self.kind_of(guess),
                    confidence,
                    is_right,
                    "tags",
                    gold.place(index),
                    gold.words,
                    index,
                    answer,
                    guess,
                )

    def kind_of(self, tag: str) -> str:
        """Returns the kind of claim that a predicted tag is."""
        return "tag"

    def without_confidence(self, example: Tagged) -> Tagged:
        return dataclasses.replace(example, confidences=(), entity_confidences=())

    def certainties(self, example: Tagged) -> Sequence[float]:
        return example.confidences

    def as_linear(self) -> Self:
        return self.but(labels={TAGS: self.labels[TAGS]}, options={"recipe": LINEAR}, tables={})

    def targets(self, example: Tagged) -> np.ndarray:
        """Returns the index of each word's tag, or IGNORE if it has none that the head knows."""
        return np.array([self._tag_indices.get(self.label_key(tag), IGNORE) for tag in example.tags], np.int32)

    @functools.cached_property
    def _tag_indices(self) -> dict[str, int]:
        return {self.label_key(label): index for index, label in enumerate(self.labels[TAGS])}


def _is_structured(path: Path) -> bool:
    """Whether a file is one that running text is not cut out of: a treebank, or records that get spans."""
    return opening.open_file(path).lines is None or conllu.is_conllu(path)
