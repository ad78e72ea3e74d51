"""Classifies a text or a pair of texts. Natural language inference (NLI) is one case.

The classifier reads the vector of the opening piece, such as [CLS], or for some ModernBERTs the mean of all pieces.
"""

import dataclasses
import functools
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.messages import UserError, note, plural, warn
from glossax.models import encoder, huggingface
from glossax.models.encoder import Batch, EncoderConfig, Params
from glossax.models.inference import Runner
from glossax.models.layers.dropout import Dropout
from glossax.models.layers.products import precision
from glossax.models.model import HeadInfo, Labels, Model
from glossax.models.portable import CLASSES, CLASSIFIER, FOR_TEXTS, POOLER
from glossax.storage import files
from glossax.tasks import task
from glossax.tasks.comparing import percent, precision_recall_f1, shortened, usual_spellings
from glossax.tasks.task import (
    Comparison,
    Request,
    Scores,
    StepInfo,
    Task,
    softmax,
    summed_cross_entropy,
    warn_of_unseen,
)
from glossax.text import packing
from glossax.text.composing import composed, folded
from glossax.text.corpus import documents
from glossax.text.formats import delimited, json_records, labelled_texts
from glossax.text.formats.labelled_texts import Row
from glossax.text.packing import IGNORE, Arrays
from glossax.text.scripts import annotated
from glossax.text.scripts.transliteration import Transliteration
from glossax.text.subwords.tokenizer import Tokenizer

_SPLIT_NAMES = {
    "train": ("train", "training"),
    "dev": ("dev", "trial", "val", "valid", "validation"),
    "test": ("test",),
}


class Classifier(nn.Module):
    config: EncoderConfig
    class_count: int
    dropout: float

    @nn.compact
    def __call__(self, states: Array, seeds: Array | None = None) -> dict[str, Array]:
        config = self.config
        if config.modern:
            pooled = encoder.transform(config, states)
        else:
            pooled = encoder.ACTIVATIONS[config.pooler_activation](encoder.dense(config, config.width, POOLER)(states))
        pooled = Dropout(self.dropout, name="drop")(pooled, seeds)
        return {CLASSES: encoder.dense(config, self.class_count, CLASSIFIER)(pooled).astype(jnp.float32)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Classification(Task[Row]):
    is_nli: bool = False

    suffixes: ClassVar[tuple[str, ...]] = (".tsv", ".csv", ".jsonl", ".json", ".txt")
    has_columns: ClassVar[bool] = True
    input_keeps_annotation: ClassVar[bool] = True
    recognition_order: ClassVar[int] = 3  # tried last when detecting a file's task, since it accepts any table

    @property
    def metric(self) -> str:
        return "accuracy"

    @property
    def exports_as(self) -> str | None:
        return FOR_TEXTS

    # Files

    def read(self, path: Path, split: str | None = None) -> list[Row]:
        rows = list(self._rows(path, gold=True))
        if len({row.split for row in rows}) > 1:
            rows = _rows_of_split(rows, split, path)
        if unlabelled := [row for row in rows if row.label is None]:
            note(
                f"skipping {len(unlabelled):,} of {plural(len(rows), 'row')} with no label, first {unlabelled[0].place}"
            )
        if empty := [row for row in rows if row.label is not None and not all(row.texts)]:
            warn(f"{plural(len(empty), 'row')} with a label but an empty text, first {empty[0].place}")
        return rows

    def read_input(self, path: Path, request: Request) -> Iterator[Row]:
        return self._rows(path, gold=False)

    def write(self, examples: Iterable[Row]) -> Iterator[str]:
        return labelled_texts.write(examples)

    def recognizes(self, path: Path) -> bool:
        """Returns whether the file is in this task's format.

        `nli` takes tables of labelled pairs. `classify` takes all other tables, and JSON that is not just raw text.
        """
        if json_records.is_json(path):
            if self.is_nli:
                return False
            return _has_labels(path, pairs_only=False) or not documents.has_text_field(json_records.first(path))
        return _is_table(path) and _has_labels(path, pairs_only=True) == self.is_nli

    def transliterate(self, path: Path, script: Transliteration) -> Iterator[str]:
        wanted = labelled_texts.Wanted(pairs_only=self.is_nli, gold=False, columns=self.columns)
        return annotated.convert_labelled_texts(labelled_texts.iterate(path, wanted), script)

    def from_python(self, item: Any, number: int, request: Request) -> Row:
        texts = [item] if isinstance(item, str) else item
        min_texts = 2 if self.is_nli else 1
        if not isinstance(texts, list | tuple) or not min_texts <= len(texts) <= 2:
            raise UserError(f"example {number} must be {'' if self.is_nli else 'a string or '}a pair of strings")
        return Row.from_texts(texts, f"example {number}")

    def to_python(self, example: Row) -> dict[str, Any]:
        return {"label": example.label} | ({} if example.confidence is None else {"confidence": example.confidence})

    def text(self, example: Row) -> str:
        return " ".join(example.texts)

    def group(self, example: Row) -> str:
        """Groups NLI examples by premise, because a premise usually comes with several hypotheses."""
        return example.texts[0] if self.is_nli else self.text(example)

    # Training

    def learn_labels(self, examples: Sequence[Row]) -> Labels:
        classes = usual_spellings(row.label for row in examples if row.label is not None)
        if len(classes) < 2:
            raise UserError(f"{examples[0].place}: training needs two or more labels, and found {classes or 'none'}")
        if len(examples) >= 20 and len(classes) > 0.9 * len(examples):
            raise UserError(
                f"{examples[0].place}: {len(classes):,} labels for {len(examples):,} examples, such as "
                f"{classes[0]!r:.40}; if that is the wrong column, name the columns in data.columns"
            )
        plain: dict[str, str] = {}
        for label in classes:
            like = plain.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
            if like != label:
                warn(f"{like!r} and {label!r} are taken as two labels")
        return {CLASSES: classes}

    def fit(self, examples: Sequence[Row], tokenizer: Tokenizer) -> Self:
        return self.but(tables={"columns": [] if delimited.column_numbers(self.columns) else list(self.columns)})

    def grow(self, earlier: HeadInfo, examples: Sequence[Row]) -> Self | None:
        grown = super().grow(earlier, examples)
        if grown is None:
            return None
        columns = self.tables["columns"] or earlier.tables.get("columns", [])
        return grown.but(tables=grown.tables | {"columns": columns})

    def label_key(self, label: str) -> str:
        return folded(label)

    def encode(self, examples: Sequence[Row], tokenizer: Tokenizer, row_length: int) -> list[Arrays]:
        indices = {folded(label): index for index, label in enumerate(self.labels[CLASSES])}
        labelled = [row for row in examples if row.label is not None]
        windows = _windows(labelled, tokenizer, row_length)
        if long := sum(len(segments) > 1 for segments in windows):
            note(f"{plural(long, 'example')} longer than a row of {row_length} will train as windows, each labelled")
        for row, segments in zip(labelled, windows, strict=True):
            for segment in segments:
                segment["gold_classes"] = np.full_like(segment["ids"], IGNORE)
                segment["gold_classes"][0] = indices.get(folded(str(row.label)), IGNORE)
        return [segment for segments in windows for segment in segments]

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo) -> Arrays:
        """Adds `openings`, the position of each segment's first piece, so that the head runs only at those positions.

        `gold_classes` is reduced to the same positions. Both are padded to half the row's length, which is enough
        because a segment has at least two pieces.
        """
        openings = np.flatnonzero(row["gold_classes"] != IGNORE).astype(np.int32)
        picked = {"openings": openings, "gold_classes": row["gold_classes"][openings]}
        return row | packing.pad(picked, len(row["ids"]) // 2)

    def init_head(self, config: EncoderConfig, key: Array) -> Params:
        return task.init(self._head(config), key, np.zeros((1, config.width), np.float32))

    def start_from(self, model: Model, head: Params) -> Params:
        pooler = huggingface.pretrained_pooler(model)
        return head | {POOLER: pooler} if pooler else super().start_from(model, head)

    def losses(self, config: EncoderConfig, params: Params, batch: Batch) -> dict[str, Array]:
        openings = jnp.take_along_axis(_text_states(config, params, batch), batch["openings"][..., None], axis=1)
        logits = task.apply(self._head(config), params["head"], openings, batch.get("seeds"))[CLASSES]
        return {"gold_classes": summed_cross_entropy(logits, batch["gold_classes"])}

    # Prediction and scores

    def logits(self, runner: Runner, examples: Sequence[Row]) -> np.ndarray:
        """Returns logits [examples, classes], averaged over each example's windows."""
        model = runner.model
        windows = _windows(examples, model.tokenizer, model.max_length)
        owners = [index for index, segments in enumerate(windows) for _ in segments]
        run = functools.partial(_logits, self._head(model.config), model.params)
        logits = np.zeros((len(examples), len(self.labels[CLASSES])))
        for index, row, span in runner.run_packed(run, [one for many in windows for one in many], model.max_length):
            logits[owners[index]] += row[span.start] / len(windows[owners[index]])
        return logits

    def predict(self, runner: Runner, examples: Sequence[Row], request: Request) -> list[Row]:
        predicted = []
        for row, probabilities in zip(examples, softmax(self.logits(runner, examples)), strict=True):
            label, confidence = self.labels[CLASSES][probabilities.argmax()], float(probabilities.max())
            if request.complete and row.label is not None:
                label, confidence = row.label, 1.0
            predicted.append(
                dataclasses.replace(row, label=label, confidence=confidence if request.confidence else None)
            )
        return predicted

    def can_score(self, examples: Sequence[Row]) -> bool:
        return any(row.label is not None for row in examples)

    def review(self, examples: Sequence[Row], name: str) -> None:
        if not self.can_score(examples):
            raise UserError(f"{name}: no example has a gold label")
        given = [folded(row.label) for row in examples if row.label is not None]
        if len(given) > 1 and len(set(given)) == 1:
            warn(f"{name}: every example has the label {given[0]!r:.60}; are its answers hidden?")
        if self.labels:
            found = ((folded(row.label), row.place) for row in examples if row.label is not None)
            warn_of_unseen("labels", map(folded, self.labels[CLASSES]), found)

    def score(self, gold: Sequence[Row], system: Sequence[Row]) -> Scores:
        """Returns accuracy and macro-averaged F1."""
        for answer, guess in zip(gold, system, strict=False):
            if list(map(composed, answer.texts)) != list(map(composed, guess.texts)):
                raise UserError(
                    f"{guess.place} has the text {guess.texts!r:.80}, but {answer.place} {answer.texts!r:.80}"
                )
        if len(gold) != len(system):
            raise UserError(f"the system has {plural(len(system), 'example')}, but the gold has {len(gold):,}")
        pairs = [
            (folded(answer.label), folded(guess.label or ""))
            for answer, guess in zip(gold, system, strict=True)
            if answer.label is not None
        ]
        right = Counter(answer for answer, guess in pairs if answer == guess)
        expected, predicted = Counter(answer for answer, _ in pairs), Counter(guess for _, guess in pairs if guess)
        by_label = [precision_recall_f1(right[x], predicted[x], expected[x])["f1"] for x in expected | predicted]
        return {"accuracy": percent(right.total(), len(pairs)), "f1": float(np.mean(by_label))}

    def compare(self, gold: Row, system: Row) -> Comparison:
        if gold.label is None:
            return Comparison(tallies={"accuracy": (0, 0)})
        answer, guess = folded(gold.label), folded(system.label or "")
        fields = [("text", shortened(text), False) for text in gold.texts]
        fields += [("gold", gold.label, False), ("system", system.label or "", answer != guess)]
        return Comparison(
            tallies={"accuracy": (int(answer == guess), 1)},
            labels={"Labels": [(answer, guess)]},
            view={"fields": fields},
        )

    def baseline(self, gold: Sequence[Row]) -> tuple[str, list[Row]]:
        ((label, _),) = Counter(folded(row.label) for row in gold if row.label is not None).most_common(1)
        return "the majority label", [dataclasses.replace(row, label=label) for row in gold]

    def _head(self, config: EncoderConfig) -> Classifier:
        return Classifier(config, len(self.labels[CLASSES]), self.dropout)

    def _rows(self, path: Path, gold: bool) -> Iterator[Row]:
        wanted = labelled_texts.Wanted(self.is_nli, gold, self.columns, self.tables.get("columns", ()))
        for row in labelled_texts.iterate(path, wanted):
            # SNLI writes `-`, and the datasets library -1, where the annotators disagreed. XNLI has two spellings.
            if self.is_nli and row.label in ("-", "-1", "_"):
                row = dataclasses.replace(row, label=None)
            elif self.is_nli and (row.label or "").casefold() == "contradictory":
                row = dataclasses.replace(row, label="contradiction")
            yield row


def _rows_of_split(rows: list[Row], split: str | None, path: Path) -> list[Row]:
    """Returns the rows of `split` from a file that holds several splits.

    With no `split` the rows are for scoring, so it takes the test rows or else the dev rows, and never training rows.
    """
    for wanted in [split] if split else ["test", "dev"]:
        if chosen := [row for row in rows if row.split in _SPLIT_NAMES[wanted]]:
            note(f"{path} holds several splits: taking its {plural(len(chosen), 'row')} of {chosen[0].split}")
            return chosen
    names = sorted({row.split for row in rows})
    found = f"{path} holds several splits ({', '.join(names):.80})"
    if split != "train" and any(name in _SPLIT_NAMES["train"] for name in names):
        raise UserError(f"{found}, but none is {split or 'test'}; put the rows to score in a file of their own")
    warn(f"{found}, and all are used")
    return rows


def _windows(examples: Sequence[Row], tokenizer: Tokenizer, row_length: int) -> list[list[Arrays]]:
    """Returns the segments of each example: one, or one for each window of an example that is longer than a row."""
    encoded = iter(tokenizer.encode_text([text for row in examples for text in row.texts]))
    windows = []
    for row in examples:
        first = next(encoded).ids
        if len(row.texts) == 1:
            whole = {"ids": packing.bounded(first, tokenizer.cls_id, tokenizer.sep_id)}
            whole["types"] = np.zeros_like(whole["ids"])
            windows.append([packing.cut(whole, window) for window in packing.windows(len(first), row_length - 2)])
        else:
            second = next(encoded).ids
            pairs = packing.pair_windows(len(first), len(second), row_length - 2 - tokenizer.pair_gap)
            windows.append([tokenizer.pair(first[a.start : a.end], second[b.start : b.end]) for a, b in pairs])
    return windows


@functools.partial(jax.jit, static_argnums=0)
def _logits(head: Classifier, params: Params, batch: Batch) -> Array:
    return task.apply(head, params["head"], _text_states(head.config, params, batch))[CLASSES]


def _text_states(config: EncoderConfig, params: Params, batch: Batch) -> Array:
    """Returns vectors [rows, length, width], in which the vector at a segment's first piece represents the segment.

    They are the last hidden states, or their means over each segment if the model uses mean pooling.
    """
    states = encoder.hidden_states(config, params["encoder"], batch)[-1]
    if not (config.modern and config.modern.pools_mean):
        return states
    together = batch["segments"][:, :, None] == batch["segments"][:, None, :]
    return jnp.matmul(together / together.sum(-1, keepdims=True), states, precision=precision(config.dtype))


def _is_table(path: Path) -> bool:
    if files.plain_name(path).lower().endswith((".tsv", ".csv")):
        return True
    lines = [line.strip() for _, line in delimited.first_lines(path) if line.strip()]
    return bool(lines) and all("\t" in line for line in lines)


def _has_labels(path: Path, pairs_only: bool) -> bool:
    """Returns whether the file's first row can be read as a labelled example."""
    try:
        next(labelled_texts.iterate(path, labelled_texts.Wanted(pairs_only=pairs_only, gold=True)))
    except UserError:
        return False
    return True


TASKS = [Classification(name="nli", is_nli=True), Classification(name="classify")]
