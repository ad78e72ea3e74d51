"""Annotated data in another language: from a file of its translations, or word by word from a dictionary."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import regex

from glossax.alignment import projection
from glossax.alignment.links import Links
from glossax.messages import UserError, plural
from glossax.tasks.classify.classifier import Classification
from glossax.tasks.tagging.taggers import Tagger
from glossax.tasks.task import Request, Task
from glossax.tasks.ud.treebank import Treebank
from glossax.text.composing import lowered
from glossax.text.conllu import BLANK, Sentence
from glossax.text.formats import word_lists
from glossax.text.formats.tables import json_records
from glossax.text.formats.words.iob import OUTSIDE
from glossax.workflows.translations import bitext, project
from glossax.workflows.translations.aligners import Aligner
from glossax.workflows.translations.bitext import Bitext

_WORD = regex.compile(r"[\p{L}\p{M}]+")


@dataclasses.dataclass(frozen=True)
class Translation:
    """Some examples, and the same in the other language. Those of a word task are then plain sentences."""

    task: Task[Any]
    examples: Sequence[Any]
    others: Sequence[Any]
    is_word_for_word: bool

    @classmethod
    def from_file(cls, task: Task[Any], origin: Path, examples: Sequence[Any], path: Path) -> "Translation":
        if _classifies(task):
            others: Sequence[Any] = list(task.but(columns=(), tables={}).read_input(path, Request()))
            if len(others) != len(examples) or len(others[0].texts) != len(examples[0].texts):
                sizes = (
                    f"{plural(len(own), 'row')} of {plural(len(own[0].texts), 'text')}" for own in (others, examples)
                )
                raise UserError(f"{path} has {next(sizes)}, but {origin}, which it translates, has {next(sizes)}")
            return cls(task, examples, others, False)
        text = bitext.paired(project.as_sentences(task, examples), project.split_sentences(path), (origin, path))
        return cls(task, [examples[index] for index in text.kept], text.target, False)

    @classmethod
    def by_lexicon(cls, task: Task[Any], examples: Sequence[Any], path: Path, backwards: bool) -> "Translation":
        """Each word becomes its first translation of one word. A word with none stays."""
        entries = [entry[::-1] if backwards else entry for entry in word_lists.read_dictionary(path)]
        lexicon = {lowered(word): other for word, other in reversed(entries) if len(other.split()) == 1}

        def translated(word: str) -> str:
            other = lexicon.get(lowered(word), word)
            return other[0].upper() + other[1:] if word[0].isupper() else other

        if _classifies(task):
            texts = ([_WORD.sub(lambda match: translated(match[0]), text) for text in one.texts] for one in examples)
            return cls(task, examples, [task.from_python(own, 0, Request()) for own in texts], True)
        sentences = (
            Sentence.from_words(list(map(translated, one.words)), path=one.path, line_number=one.line_numbers[0])
            for one in project.as_sentences(task, examples)
        )
        return cls(task, examples, list(sentences), True)

    def only(self, indices: Sequence[int]) -> "Translation":
        kept = [index for index in indices if index < len(self.examples)]  # pairs with an empty side are gone
        examples, others = ([side[index] for index in kept] for side in (self.examples, self.others))
        return dataclasses.replace(self, examples=examples, others=others)

    @property
    def suffix(self) -> str:
        return ".jsonl" if _classifies(self.task) else ".txt" if isinstance(self.task, Tagger) else ".conllu"

    def annotated(self, aligner: Aligner) -> Iterator[str]:
        """Yields the contents of a training file: the translations, with the examples' annotation."""
        if not _classifies(self.task):
            return project.as_text(self.task, self._carried(self.examples, self.others, aligner))
        rows = (
            dict(zip(("text", "text_b"), other.texts, strict=False)) | {"label": one.value}
            for one, other in zip(self.examples, self.others, strict=True)
        )
        return (json_records.dumps(row) + "\n" for row in rows)

    def inputs(self) -> list[Any]:
        return list(map(self.task.from_sentence, self.others) if isinstance(self.task, Tagger) else self.others)

    def carried_back(self, predicted: Sequence[Any], aligner: Aligner) -> list[Any]:
        """Returns the examples with the annotation that was predicted for their translations."""
        if _classifies(self.task):
            return _replaced(predicted, "texts", (one.texts for one in self.examples))
        found = self._carried(predicted, project.as_sentences(self.task, self.examples), aligner)
        if not isinstance(self.task, Tagger):
            return found
        unlinked = OUTSIDE if self.task.has_entities else BLANK
        return _replaced(self.examples, "tags", ([unlinked if x == BLANK else x for x in one.tags] for one in found))

    def _carried(self, annotated: Sequence[Any], onto: Sequence[Sentence], aligner: Aligner) -> list[Any]:
        text = Bitext(project.as_sentences(self.task, annotated), onto, range(1, len(onto) + 1), range(len(onto)))
        links: list[Links] = [{(index, index) for index in range(len(one))} for one in onto]
        if not self.is_word_for_word:
            links = list(map(projection.plausible, text.pairs, aligner.align(text.pairs)))
        return project.carried(self.task, annotated, text, links)


def _classifies(task: Task[Any]) -> bool:
    if not isinstance(task, Classification | Tagger | Treebank):
        raise UserError(f"translations carry over classes, tags, trees and entities, but the task is {task.name}")
    return isinstance(task, Classification)


def _replaced(examples: Sequence[Any], field: str, values: Iterable[Any]) -> list[Any]:
    return [dataclasses.replace(one, **{field: own}) for one, own in zip(examples, values, strict=True)]
