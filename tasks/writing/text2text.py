"""Writes a text for each text, as in transliteration or translation. An example's label is the new text."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from etils import epy

from glossax.messages import UserError, note, plural
from glossax.models.inference import Runner
from glossax.models.model import HeadInfo, Labels
from glossax.tasks.classify import classifier
from glossax.tasks.comparing import percent, shortened
from glossax.tasks.task import Comparison, Request, Scores
from glossax.tasks.writing.conditional import Conditional, check_length, prompts_of
from glossax.text.composing import composed
from glossax.text.formats import catalogue
from glossax.text.formats.layout import Use
from glossax.text.formats.tables import cells, opening
from glossax.text.formats.texts.labelled import Labelled
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import Arrays
from glossax.text.subwords.tokenizer import subwords

with epy.lazy_imports():
    import jiwer
    import sacrebleu

    from glossax.models import generation

NAME = "text2text"

_SPARE_PIECES = 8  # an output may be this much longer than the training data suggests


@dataclasses.dataclass(frozen=True, kw_only=True)
class TextToText(Conditional):
    suffixes: ClassVar[tuple[str, ...]] = (*opening.SUFFIXES, ".txt")
    has_columns: ClassVar[bool] = True
    kind: ClassVar[catalogue.Kind[Any]] = catalogue.PAIRS
    input_keeps_annotation: ClassVar[bool] = True
    higher_is_better: ClassVar[bool] = False

    @property
    def metric(self) -> str:
        return "cer"

    # Files

    def read(self, path: Path, split: str | None = None) -> list[Labelled]:
        rows = list(catalogue.read(self.kind, path, self.wanted(Use.GOLD)))
        if len({row.split for row in rows}) > 1:
            rows = classifier.rows_of_split(rows, split, path)
        if bare := [row for row in rows if not row.label]:
            note(f"skipping {len(bare):,} of {plural(len(rows), 'row')} with no target, first {bare[0].place}")
        return rows

    def read_system(self, path: Path) -> list[Labelled]:
        return list(catalogue.read(self.kind, path, self.wanted(Use.SYSTEM)))

    def read_input(self, path: Path, request: Request) -> Iterator[Labelled]:
        layout = catalogue.find(self.kind, path, wanted := self.wanted(Use.INPUT))
        return catalogue.examples(self.kind, layout, wanted) if layout else classifier.lines(path)

    def write(self, examples: Iterable[Labelled]) -> Iterator[str]:
        return catalogue.write(one if one.origin else dataclasses.replace(one, is_pair=True) for one in examples)

    def from_python(self, item: Any, number: int, request: Request) -> Labelled:
        if not isinstance(item, str):
            raise UserError(f"example {number} must be a string")
        return Labelled(
            texts=[cells.checked_text(item, "a text", f"example {number}").strip()], place=f"example {number}"
        )

    def to_python(self, example: Labelled) -> dict[str, Any]:
        return {"label": example.label}

    def text(self, example: Labelled) -> str:
        return example.texts[0]

    def vocabulary_text(self, example: Labelled) -> str:
        return f"{example.texts[0]} {_target(example)}"

    # Training

    def learn_labels(self, examples: Sequence[Labelled]) -> Labels:
        return {}

    def fit(self, examples: Sequence[Labelled], tokenizer: Inputs) -> Self:
        sides = (tokenizer.encode_text(list(map(side, examples))) for side in (self.text, _target))
        sources, targets = (np.array([len(pieces.ids) for pieces in side]) for side in sides)
        growth = float(np.max(targets / np.maximum(sources, 1)))
        return self.but(
            tables={"columns": catalogue.column_names(examples), "growth": growth, "longest": int(targets.max())}
        )

    def grow(self, earlier: HeadInfo, examples: Sequence[Labelled]) -> Self:
        return self.but(
            tables=self.tables | {key: max(self.tables[key], earlier.tables[key]) for key in ("growth", "longest")}
        )

    def prompts(self, texts: Sequence[str], tokenizer: Inputs) -> list[np.ndarray]:
        """For a decoder, a closing piece separates the source from the target."""
        prompts = prompts_of(texts, tokenizer, self.reads_source)
        return prompts if self.reads_source else [tokenizer.bounded(ids)[1:] for ids in prompts]

    def encode(self, examples: Sequence[Labelled], tokenizer: Inputs, row_length: int) -> list[Arrays]:
        examples = [example for example in examples if example.label]
        prompts = self.prompts(list(map(self.text, examples)), tokenizer)
        answers = (tokenizer.bounded(own.ids)[1:] for own in tokenizer.encode_text(list(map(_target, examples))))
        return [
            self.segment(prompt, answer, tokenizer, row_length, example.place)
            for prompt, answer, example in zip(prompts, answers, examples, strict=True)
        ]

    # Prediction and scores

    def predict(self, runner: Runner, examples: Sequence[Labelled], request: Request) -> list[Labelled]:
        """Decodes greedily. An output ends at the latest when it has grown more than any in the training data."""
        tokenizer, positions = subwords(runner.model.tokenizer, self.name), runner.model.config.max_length
        prompts, limits = self.prompts(list(map(self.text, examples)), tokenizer), []
        for prompt, example in zip(prompts, examples, strict=True):
            check_length(len(prompt) + 1, positions, example.place)
            most = min(math.ceil(self.tables["growth"] * len(prompt)), self.tables["longest"] + 2 * len(prompt))
            limits.append(min(most + _SPARE_PIECES, positions - (0 if self.reads_source else len(prompt))))
        written = map(tokenizer.decode, generation.generate(runner, prompts, limits, generation.Search()))
        return [
            one if request.complete and one.label else dataclasses.replace(one, label=text.strip())
            for one, text in zip(examples, written, strict=True)
        ]

    def can_score(self, examples: Sequence[Labelled]) -> bool:
        return any(example.label for example in examples)

    def review(self, examples: Sequence[Labelled], name: str) -> None:
        if not self.can_score(examples):
            raise UserError(f"{name}: no example has a target")

    def score(self, gold: Sequence[Labelled], system: Sequence[Labelled]) -> Scores:
        """Returns chrF (Popović 2015), the share of exact matches, and the word and character error rates."""
        classifier.check_same_texts(gold, system)
        pairs = [(_target(answer), _target(guess)) for answer, guess in zip(gold, system, strict=True) if answer.label]
        answers, guesses = (list(side) for side in zip(*pairs, strict=True))
        return {
            "chrf": sacrebleu.corpus_chrf(guesses, [answers]).score,
            "exact_match": percent(sum(answer == guess for answer, guess in pairs), len(pairs)),
            "wer": 100 * jiwer.wer(answers, guesses),
            "cer": 100 * jiwer.cer(answers, guesses),
        }

    def compare(self, gold: Labelled, system: Labelled) -> Comparison:
        if not gold.label:
            return Comparison(tallies=dict.fromkeys(("cer", "exact_match"), (0, 0)))
        answer, guess = _target(gold), _target(system)
        fields = [("source", gold.texts[0], False), ("gold", answer, False), ("system", guess, guess != answer)]
        view = {"fields": [(name, shortened(text), is_wrong) for name, text, is_wrong in fields]}
        edits = jiwer.process_characters(answer, guess)
        errors = edits.substitutions + edits.deletions + edits.insertions
        return Comparison(tallies={"cer": (errors, len(answer)), "exact_match": (int(answer == guess), 1)}, view=view)

    def baseline(self, gold: Sequence[Labelled]) -> tuple[str, list[Labelled]]:
        return "copying the source", [dataclasses.replace(one, label=one.texts[0]) for one in gold]


def _target(example: Labelled) -> str:
    return composed(str(example.label or ""))


TASKS = [TextToText(name=NAME)]
