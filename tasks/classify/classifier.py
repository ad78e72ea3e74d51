"""Classifies a text or a pair of texts. Natural language inference (NLI) is one case.

The classifier reads the vector of the opening piece, such as [CLS], or what else the backbone pools.
"""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from etils import epy

from glossax.configs.keys.words import LINEAR
from glossax.messages import UserError, note, note_once, plural, warn
from glossax.models import huggingface
from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.engine import Graph, Network
from glossax.models.families.family import FOR_TEXTS
from glossax.models.inference import Runner
from glossax.models.model import HeadInfo, Labels, Model
from glossax.models.portable import CLASSES, CLASSIFIER, POOLER
from glossax.tasks import soft_targets, task
from glossax.tasks.calibration import Claim
from glossax.tasks.classify import targets
from glossax.tasks.classify.targets import Target
from glossax.tasks.comparing import shortened
from glossax.tasks.task import (
    Comparison,
    Request,
    Scores,
    StepInfo,
    Task,
    TrainingScope,
    warn_of_unseen,
)
from glossax.text import packing
from glossax.text.composing import composed, folded
from glossax.text.formats import catalogue, raw_text
from glossax.text.formats.blemishes import Blemishes
from glossax.text.formats.layout import Use, Wanted
from glossax.text.formats.tables import cells, opening
from glossax.text.formats.texts.labelled import Labelled
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import IGNORE, Arrays

with epy.lazy_imports():
    import jax.numpy as jnp

    from glossax.tasks.classify import network
    from glossax.tasks.linear import fitting, tfidf

_TAUGHT = "teacher_logits"

_SPLIT_NAMES = {
    "train": ("train", "training"),
    "dev": ("dev", "trial", "val", "valid", "validation"),
    "test": ("test",),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Classification(Task[Labelled]):
    is_nli: bool = False

    suffixes: ClassVar[tuple[str, ...]] = (*opening.SUFFIXES, ".txt")
    has_columns: ClassVar[bool] = True
    kind: ClassVar[catalogue.Kind[Any]] = catalogue.LABELLED
    input_keeps_annotation: ClassVar[bool] = True

    @functools.cached_property
    def target(self) -> Target:
        """What the head predicts. Until the task has labels, that is taken to be one label."""
        return targets.of_head(self.labels, self.tables) or targets.OneLabel()

    @property
    def metric(self) -> str:
        return self.target.metric

    @property
    def exports_as(self) -> str | None:
        return None if "standardised" in self.tables or self.is_linear else FOR_TEXTS

    @property
    def trains(self) -> TrainingScope:
        return TrainingScope.HEAD if self.is_linear else TrainingScope.USED_ROWS

    @property
    def needs_encoder(self) -> bool:
        return not self.is_linear

    # Files

    def wanted(self, use: Use) -> Wanted:
        is_label = self.target.knows if self.labels else None
        return dataclasses.replace(super().wanted(use), is_label=is_label, pairs_only=self.is_nli)

    def read(self, path: Path, split: str | None = None) -> list[Labelled]:
        return self._labelled(path, split, Use.GOLD)

    def read_system(self, path: Path) -> list[Labelled]:
        return self._labelled(path, None, Use.SYSTEM)

    def read_input(self, path: Path, request: Request) -> Iterator[Labelled]:
        wanted = self.wanted(Use.INPUT)
        layout = catalogue.find(self.kind, path, wanted)
        if layout:
            return map(self._respelled, catalogue.examples(self.kind, layout, wanted))
        if self.is_nli or len(wanted.known) == 3:
            raise UserError(f"{path}: the model needs pairs of texts; {self.kind.expected}")
        return lines(path)

    def write(self, examples: Iterable[Labelled]) -> Iterator[str]:
        return catalogue.write(examples)

    def from_python(self, item: Any, number: int, request: Request) -> Labelled:
        texts, place = [item] if isinstance(item, str) else item, f"example {number}"
        known = self.tables.get("columns", ())
        counts = (2,) if self.is_nli else (len(known) - 1,) if known else (1, 2)
        if not isinstance(texts, list | tuple) or len(texts) not in counts:
            forms = {1: "a string", 2: "a pair of strings"}
            raise UserError(f"{place} must be {' or '.join(forms[count] for count in counts)}")
        return Labelled(texts=[cells.checked_text(text, "a text", place).strip() for text in texts], place=place)

    def to_python(self, example: Labelled) -> dict[str, Any]:
        return {"label": example.value} | ({} if example.confidence is None else {"confidence": example.confidence})

    def text(self, example: Labelled) -> str:
        return " ".join(example.texts)

    def group(self, example: Labelled) -> str:
        """Groups NLI examples by premise, because a premise usually comes with several hypotheses."""
        return example.texts[0] if self.is_nli else self.text(example)

    # Training

    def learn_labels(self, examples: Sequence[Labelled]) -> Labels:
        if self.is_nli and isinstance(targets.of_examples(examples), targets.Score):
            raise UserError(f"{examples[0].place}: the labels are scores, which the task classify learns")
        target = self._target_of(examples)
        names = target.learn(examples)
        if not self.is_nli:
            what = {"label": "one of {:,} labels", "labels": "any of {:,} labels", "score": "a score"}[target.name]
            note_once(f"learning {what.format(len(names))} for each example")
        return {target.inventory: names}

    def fit(self, examples: Sequence[Labelled], tokenizer: Inputs) -> Self:
        fitted = self.but(tables={"columns": catalogue.column_names(examples)} | self.target.fit(examples))
        if not self.is_linear:
            return fitted
        labelled = list(filter(fitted.target.is_labelled, examples))
        values = np.array(list(map(fitted.target.as_numbers, labelled)), np.float32)
        table = tfidf.fit([one.texts for one in labelled], values, tfidf.LOSSES[self.target.name])
        return fitted.but(tables=fitted.tables | {fitting.TABLE: table})

    def grow(self, earlier: HeadInfo, examples: Sequence[Labelled]) -> Self | None:
        grown = super().grow(earlier, examples)
        if grown is None:
            return None
        # A head keeps the scale that it has learned to give scores in.
        new = {name: table for name, table in self.tables.items() if name != "standardised"}
        return grown.but(tables=earlier.tables | new)

    def label_key(self, label: str) -> str:
        return targets.key(label)

    def encode(self, examples: Sequence[Labelled], tokenizer: Inputs, row_length: int) -> list[Arrays]:
        labelled = list(filter(self.target.is_labelled, examples))
        return _encoded(labelled, map(self.target.encode, labelled), tokenizer, row_length)

    def teach(self, runner: Runner, examples: Sequence[Labelled]) -> list[Arrays]:
        return [{"logits": logits[None].astype(np.float32)} for logits in self.logits(runner, examples)]

    def encode_taught(
        self, examples: Sequence[Labelled], scores: Sequence[Arrays], tokenizer: Inputs, row_length: int
    ) -> list[Arrays]:
        if self.temperature and not isinstance(self.target, targets.Score):
            return _encoded(examples, ((0, own["logits"][0]) for own in scores), tokenizer, row_length, _TAUGHT)
        labels = (self.target.decode(own["logits"][0])[0] for own in scores)
        labelled = [dataclasses.replace(row, label=label) for row, label in zip(examples, labels, strict=True)]
        return self.encode(labelled, tokenizer, row_length)

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo) -> Arrays:
        """Adds `openings`, the position of each segment's first piece, so that the head runs only at those positions.

        The targets are reduced to the same positions. All are padded to half the row's length, which is enough because
        a segment has at least two pieces.
        """
        openings = np.flatnonzero(row["gold_classes"] != IGNORE).astype(np.int32)
        picked = {name: row[name][openings] for name in ("gold_classes", "wanted", _TAUGHT) if name in row}
        return row | packing.pad(picked | {"openings": openings}, len(row["ids"]) // 2)

    def init_head(self, config: Backbone, key: Array) -> Params:
        if self.is_linear:
            return {}
        head = task.init(self._head(config), key, np.zeros((1, config.width), np.float32))
        return head | {CLASSIFIER: head[CLASSIFIER] | {"bias": self.target.first_bias()}}

    def start_from(self, model: Model, head: Params) -> Params:
        pooler = head and huggingface.pretrained_dense(model, FOR_TEXTS, POOLER)
        return head | {POOLER: pooler} if pooler and POOLER in head else super().start_from(model, head)

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        openings = jnp.take_along_axis(network.text_states(config, params, batch), batch["openings"][..., None], axis=1)
        logits = task.apply(self._head(config), params["head"], openings, batch.get("seeds"))[CLASSES]
        if _TAUGHT not in batch:
            return {"gold_classes": self.target.loss(logits, batch)}
        taught, gold = batch[_TAUGHT], batch["gold_classes"]
        if not isinstance(self.target, targets.OneLabel):
            return {"gold_classes": soft_targets.binary_divergence(logits, taught, gold, self.temperature)}
        classes = jnp.broadcast_to(jnp.arange(taught.shape[-1]), taught.shape)
        return {"gold_classes": soft_targets.divergence(logits, classes, taught, gold, self.temperature)}

    # Prediction and scores

    def logits(self, runner: Runner, examples: Sequence[Labelled]) -> np.ndarray:
        """Returns logits [examples, classes], averaged over each example's windows."""
        if self.is_linear:
            return tfidf.logits(self.tables[fitting.TABLE], [one.texts for one in examples])
        model = runner.model
        windows = _windows(examples, model.tokenizer, model.max_length)
        owners = [index for index, segments in enumerate(windows) for _ in segments]
        run = Graph("classifier", (CLASSES,), lambda: Network(network.logits, self._head(model.config)))
        logits = np.zeros((len(examples), len(self.target.names)))
        for index, row, span in runner.run_packed(run, [one for many in windows for one in many], model.max_length):
            logits[owners[index]] += row[CLASSES][span.start] / len(windows[owners[index]])
        return logits

    def predict(self, runner: Runner, examples: Sequence[Labelled], request: Request) -> list[Labelled]:
        predicted, is_score = [], isinstance(self.target, targets.Score)
        for row, logits in zip(examples, self.logits(runner, examples), strict=True):
            label, confidence = self.target.decode(logits)
            if confidence is not None:
                confidence = float(self.calibrated("label", confidence))
            if request.complete and row.label is not None and self.target.is_labelled(row):
                label, confidence = row.label, confidence and 1.0
            confidence = confidence if request.confidence else None
            predicted.append(dataclasses.replace(row, label=label, is_score=is_score, confidence=confidence))
        return predicted

    def claims(self, gold: Labelled, system: Labelled) -> Iterator[Claim]:
        if system.confidence is not None and self.target.is_labelled(gold):
            is_right = set(self.target.keys(gold)) == set(self.target.keys(system))
            texts = [" | ".join(gold.texts)]
            yield Claim(
                "label", system.confidence, is_right, "labels", gold.place, texts, None, _shown(gold), _shown(system)
            )

    @property
    def makes_claims(self) -> bool:
        return not isinstance(self.target, targets.Score)

    def without_confidence(self, example: Labelled) -> Labelled:
        return dataclasses.replace(example, confidence=None)

    def certainties(self, example: Labelled) -> Sequence[float]:
        return () if example.confidence is None else [example.confidence]

    def can_score(self, examples: Sequence[Labelled]) -> bool:
        return any(row.label for row in examples)

    def review(self, examples: Sequence[Labelled], name: str) -> None:
        if not self.can_score(examples):
            raise UserError(f"{name}: no example has a gold label")
        target = self._target_of(examples)
        labelled = list(filter(target.is_labelled, examples))
        target.score(list(zip(labelled, labelled, strict=True)))  # refuses labels of another kind
        if len(labelled) > 1 and len({folded(str(row.label)) for row in labelled}) == 1:
            warn(f"{name}: every example has the label {labelled[0].value!r:.60}; are its answers hidden?")
        if self.labels:
            warn_of_unseen("labels", target.indices, ((key, row.place) for row in labelled for key in target.keys(row)))

    def score(self, gold: Sequence[Labelled], system: Sequence[Labelled]) -> Scores:
        check_same_texts(gold, system)
        target = self._target_of([*gold, *system])
        return target.score([pair for pair in zip(gold, system, strict=True) if target.is_labelled(pair[0])])

    def compare(self, gold: Labelled, system: Labelled) -> Comparison:
        compared = self.target.compare(gold, system)
        if not compared.labels:
            return compared
        answer, guess = _shown(gold), _shown(system)
        is_wrong = set(self.target.keys(gold)) != set(self.target.keys(system))
        fields = [("text", shortened(text), False) for text in gold.texts]
        return dataclasses.replace(
            compared, view={"fields": [*fields, ("gold", answer, False), ("system", guess, is_wrong)]}
        )

    def baseline(self, gold: Sequence[Labelled]) -> tuple[str, list[Labelled]] | None:
        counts = Counter(label for row in gold for label in self.target.keys(row))
        if not counts:
            return None
        return "the majority label", [dataclasses.replace(row, label=counts.most_common(1)[0][0]) for row in gold]

    def as_linear(self) -> Self:
        return self.but(options=self.options | {"recipe": LINEAR})

    def for_examples(self, examples: Sequence[Labelled]) -> Self:
        target = self._target_of(examples)
        return self.but(labels={target.inventory: list(target.names)})

    def _target_of(self, examples: Sequence[Labelled]) -> Target:
        if self.labels or self.is_nli:
            return self.target
        named = (kind() for kind in targets.TARGETS if kind.name == self.options.get("target"))
        return next(named, None) or targets.of_examples(examples)

    def _head(self, config: Backbone) -> "network.Classifier":
        return network.Classifier(config, len(self.target.names), self.dropout)

    def _labelled(self, path: Path, split: str | None, use: Use) -> list[Labelled]:
        rows = list(map(self._respelled, catalogue.read(self.kind, path, self.wanted(use))))
        if len({row.split for row in rows}) > 1:
            rows = rows_of_split(rows, split, path)
        target = self._target_of(rows)
        if unlabelled := [row for row in rows if not target.is_labelled(row)]:
            note(
                f"skipping {len(unlabelled):,} of {plural(len(rows), 'row')} with no label, first {unlabelled[0].place}"
            )
        if empty := [row for row in rows if row.label is not None and not all(row.texts)]:
            warn(f"{plural(len(empty), 'row')} with a label but an empty text, first {empty[0].place}")
        return rows

    def _respelled(self, row: Labelled) -> Labelled:
        """SNLI writes `-`, and the datasets library -1, where the annotators disagreed. XNLI has two spellings."""
        if self.is_nli and row.label in ("-", "-1", "_"):
            return dataclasses.replace(row, label=None)
        if self.is_nli and str(row.label).casefold() == "contradictory":
            return dataclasses.replace(row, label="contradiction")
        return row


def check_same_texts(gold: Sequence[Labelled], system: Sequence[Labelled]) -> None:
    for answer, guess in zip(gold, system, strict=False):
        if list(map(composed, answer.texts)) != list(map(composed, guess.texts)):
            raise UserError(f"{guess.place} has the text {guess.texts!r:.80}, but {answer.place} {answer.texts!r:.80}")
    if len(gold) != len(system):
        raise UserError(f"the system has {plural(len(system), 'example')}, but the gold has {len(gold):,}")


def _shown(row: Labelled) -> str:
    return ", ".join(row.label) if isinstance(row.label, tuple) else row.label or ""


def lines(path: Path) -> Iterator[Labelled]:
    """Yields each line of a file that is no table as a text."""
    text, blemishes, count = raw_text.open_text(path), Blemishes(), 0
    for passage in text.passages(blemishes):
        for line in passage.lines:
            count += 1
            yield Labelled(
                texts=[blemishes.text(line, "a text", f"{path}:{passage.number}")], place=f"{path}:{passage.number}"
            )
    if not count:
        raise UserError(f"{path}: no examples")
    note_once(f"{path}: read as {text.description}; {plural(count, 'example')}")


def rows_of_split(rows: list[Labelled], split: str | None, path: Path) -> list[Labelled]:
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


def _encoded(
    examples: Sequence[Labelled],
    answers: Iterable[tuple[int, np.ndarray | None]],
    tokenizer: Inputs,
    row_length: int,
    name: str = "wanted",
) -> list[Arrays]:
    """Each answer is as `Target.encode` gives it. Its array goes into the segments under `name`."""
    windows = _windows(examples, tokenizer, row_length)
    if long := sum(len(segments) > 1 for segments in windows):
        note(f"{plural(long, 'example')} longer than a row of {row_length} will train as windows, each labelled")
    for (gold, wanted), segments in zip(answers, windows, strict=True):
        for segment in segments:
            segment["gold_classes"] = np.full(len(segment["ids"]), IGNORE, np.int32)
            segment["gold_classes"][0] = gold
            if wanted is not None:
                segment[name] = np.broadcast_to(wanted, (len(segment["ids"]), len(wanted)))
    return [segment for segments in windows for segment in segments]


def _windows(examples: Sequence[Labelled], tokenizer: Inputs, row_length: int) -> list[list[Arrays]]:
    """Returns the segments of each example: one, or one for each window of an example that is longer than a row."""
    encoded = iter(tokenizer.encode_text([text for row in examples for text in row.texts]))
    windows = []
    for row in examples:
        first = next(encoded).ids
        if len(row.texts) == 1:
            whole = {"ids": tokenizer.bounded(first)}
            whole["types"] = np.zeros(len(whole["ids"]), np.int32)
            windows.append([packing.cut(whole, window) for window in packing.windows(len(first), row_length - 2)])
        else:
            second = next(encoded).ids
            pairs = packing.pair_windows(len(first), len(second), row_length - 2 - tokenizer.pair_gap)
            windows.append([tokenizer.pair(first[a.start : a.end], second[b.start : b.end]) for a, b in pairs])
    return windows


TASKS = [Classification(name="nli", is_nli=True), Classification(name="classify")]
