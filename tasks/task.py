"""The interface that every task implements. `docs/extending.md` says how to add a task."""

import abc
import dataclasses
import enum
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar, cast

import numpy as np
from etils import epy

from glossax.configs.keys.words import LINEAR
from glossax.messages import UserError, note, warn
from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.engine import Graph, Network
from glossax.models.inference import Runner
from glossax.models.model import CAMEMBERT, MLM, HeadInfo, Labels, Model
from glossax.models.portable import TRANSFORM
from glossax.tasks import calibration, growing
from glossax.tasks.calibration import Claim
from glossax.text import conllu, plain
from glossax.text.composing import composed
from glossax.text.formats import catalogue
from glossax.text.formats.layout import Use, Wanted
from glossax.text.formats.tables import opening
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import IGNORE, Arrays
from glossax.text.scripts.transliteration import Transliteration
from glossax.text.splitter import Splitter

with epy.lazy_imports():
    import flax.linen as nn
    import jax
    import jax.numpy as jnp

    from glossax.models.layers import attention

Scores = dict[str, float]
Example = TypeVar("Example")


class TrainingScope(enum.IntEnum):
    """Which of a model's parameters are trained."""

    HEAD = 0
    USED_ROWS = 1  # also the encoder, but only the word embeddings whose ids occur in the `piece_arrays`
    ALL = 2


class Metric(NamedTuple):
    """The dev score that chooses the best model."""

    name: str
    higher_is_better: bool = True

    def gain(self, score: float, over: float) -> float:
        return score - over if self.higher_is_better else over - score


class StepInfo(NamedTuple):
    """Values that are the same for all the rows of one training step."""

    progress: float  # the share of the run that is done
    draw: float  # a random number from 0 to 1


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """The user's options for a prediction."""

    confidence: bool = False
    complete: bool = False  # keep the annotation that the input has
    raw: bool = False  # the input is running text, not yet split into words
    splitter: Splitter | None = None  # for running text; with none, a task uses its own rules


@dataclasses.dataclass(frozen=True, kw_only=True)
class Comparison:
    """A system's result on one example, for reports."""

    # What the example adds to the numerator and the denominator of each score that can be resampled.
    tallies: dict[str, tuple[float, float]] = dataclasses.field(default_factory=dict)
    # For each kind of label, pairs of gold and predicted ones. None is no label.
    labels: dict[str, Sequence[tuple[str | None, str | None]]] = dataclasses.field(default_factory=dict)
    # What to draw: `fields`, or `words` with their `spans`, or with their `tags` and perhaps `arcs`.
    view: dict[str, Any] = dataclasses.field(default_factory=dict)
    languages: Sequence[str] = ()  # the language of each word, if the data gives it


class Loss(Protocol):
    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo) -> Arrays:
        """Returns a packed row as the model sees it, after any random changes such as masking, drawn anew each time."""

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        """Returns the summed loss for each `gold_...` array of the batch. The loop divides by the number of targets."""


class Objective(Loss, Protocol):
    """A loss with a head of its own."""

    # The arrays of a segment or a row that hold subword ids. Training renumbers those ids when it keeps only the word
    # embeddings that the data uses.
    piece_arrays: ClassVar[tuple[str, ...]]

    @property
    def info(self) -> HeadInfo: ...

    @property
    def trains(self) -> TrainingScope: ...

    @property
    def members(self) -> int:
        """The size of its ensemble. Above 1, each of the head's weights has a first axis with an entry for each."""

    def init_head(self, config: Backbone, key: Array) -> Params: ...

    def start_from(self, model: Model, head: Params) -> Params:
        """Returns the new `head` with any weights that it can take from the pretrained model."""

    def head_flops(self, config: Backbone, row_length: int) -> float:
        """Returns the head's training FLOPs for each piece of a row."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task(abc.ABC, Generic[Example]):
    """An objective with annotated files. A run calls `read`, `learn_labels`, `fit`, `grow` and `encode`, in order."""

    name: str
    labels: Labels = dataclasses.field(default_factory=dict)
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    tables: dict[str, Any] = dataclasses.field(default_factory=dict)
    columns: Sequence[str] = ()  # the columns of its files, if the user has named them
    dropout: float = 0.0
    temperature: float = 0.0  # of a teacher's probabilities; with 0, a student learns its decisions alone

    suffixes: ClassVar[tuple[str, ...]]  # which files of a folder are data
    has_columns: ClassVar[bool] = False  # whether its files have columns to name
    kind: ClassVar[catalogue.Kind[Any] | None] = None  # the formats of its files, if they are in the catalogue
    input_keeps_annotation: ClassVar[bool] = False  # whether `read_input` returns any annotation that a file has
    piece_arrays: ClassVar[tuple[str, ...]] = ("ids",)  # which arrays of a segment hold subword ids
    allows_transliteration: ClassVar[bool] = True  # whether it can train on a model that transliterates its input
    higher_is_better: ClassVar[bool] = True  # whether a higher value of `metric` is better
    architecture: ClassVar[str] = CAMEMBERT  # of a new model, if the preset names none

    @property
    @abc.abstractmethod
    def metric(self) -> str:
        """The dev score that chooses the best model."""

    @property
    def info(self) -> HeadInfo:
        return HeadInfo(
            task=self.name, labels=self.labels, options=self.options, tables=self.tables, exports_as=self.exports_as
        )

    @property
    def exports_as(self) -> str | None:
        """The equivalent kind of head in transformers, from `models/portable.py`, or None if there is none."""
        return None

    @property
    def trains(self) -> TrainingScope:
        return TrainingScope.USED_ROWS

    @property
    def members(self) -> int:
        return 1

    @property
    def needs_encoder(self) -> bool:
        """False if the head can read the words itself, and so train with `model=none`."""
        return True

    @property
    def is_linear(self) -> bool:
        """Whether `fit` learns all that it needs, so that it has no weights to train and `predict` uses no runner."""
        return self.options.get("recipe") == LINEAR

    @property
    def needs_training(self) -> bool:
        return not self.is_linear

    @property
    def only_trains(self) -> tuple[str, ...]:
        """The head's modules, if they alone learn, through an encoder that stays as it is."""
        return ()

    @property
    def is_control(self) -> bool:
        """Whether it learns random labels on purpose, so that a score near chance needs no warning."""
        return False

    def but(self, **changes: Any) -> Self:
        """Returns a copy of the task with these fields changed."""
        return dataclasses.replace(self, **changes)

    # Backbones

    def refusal(self, config: Backbone) -> str | None:
        """Returns what the task needs, such as "a decoder", if it cannot sit on this backbone."""
        return None

    def on(self, config: Backbone) -> Self:
        """Returns the fitted task with whatever `encode` needs to know of the backbone."""
        return self

    # Files

    @abc.abstractmethod
    def read(self, path: Path, split: str | None = None) -> list[Example]:
        """Returns a file's annotated examples. `split` matters only if it holds train, dev and test together."""

    def read_system(self, path: Path) -> list[Example]:
        return self.read(path)

    @abc.abstractmethod
    def read_input(self, path: Path, request: Request) -> Iterator[Example]:
        """Yields a file's examples to predict on, reading them lazily."""

    @abc.abstractmethod
    def write(self, examples: Iterable[Example]) -> Iterator[str]: ...

    def wanted(self, use: Use) -> Wanted:
        """Returns what the catalogue of formats should look for in a file."""
        return Wanted(use=use, columns=self.columns, known=self.tables.get("columns", ()))

    def transliterate(self, path: Path, script: Transliteration) -> Iterator[str]:
        """The contents of an annotated file, with its text converted and its annotation unchanged."""
        if self.kind:
            table, rows = catalogue.converted(self.kind, path, self.wanted(Use.INPUT), script.convert)
            return table.write(rows)
        if ".conllu" not in self.suffixes:
            raise UserError(f"the task {self.name} cannot transliterate its files")
        return conllu.write(sentence.converted(script.convert) for sentence in plain.read_treebank(path))

    def output_name(self, input_name: str) -> str:
        return opening.text_name(input_name)

    @abc.abstractmethod
    def from_python(self, item: Any, number: int, request: Request) -> Example: ...

    @abc.abstractmethod
    def to_python(self, example: Example) -> Any: ...

    @abc.abstractmethod
    def text(self, example: Example) -> str:
        """Returns an example's running text, by which it is measured and recognised."""

    def vocabulary_text(self, example: Example) -> str:
        """Returns all that a new tokenizer must be able to spell of an example."""
        return self.text(example)

    def spellings(self, example: Example) -> Sequence[str]:
        """Returns the forms in which raw text may have the example."""
        return [self.text(example)]

    def group(self, example: Example) -> str:
        """Returns a key for the example. Examples with the same key stay on the same side when data is held out."""
        return self.text(example)

    # Training

    @abc.abstractmethod
    def learn_labels(self, examples: Sequence[Example]) -> Labels:
        """Returns the head's labels. It is given all of `data.train`, so every fold and subset has the same head."""

    def fit(self, examples: Sequence[Example], tokenizer: Inputs) -> Self:
        """Returns the task with its `tables`, which are computed only from the examples that it will train on."""
        return self

    def grow(self, earlier: HeadInfo, examples: Sequence[Example]) -> Self | None:
        """Returns the fitted task merged with the labels and tables of the `earlier` head that it continues.

        Returns None to start a new head instead, for example if the two have no label in common.
        """
        labels = growing.joined_labels(earlier.labels, self.labels, self.label_key)
        return None if labels is None else self.but(labels=labels, tables=earlier.tables | self.tables)

    def label_key(self, label: str) -> str:
        """Returns the form in which labels are compared. Labels with the same key are one label."""
        return composed(label)

    def is_known_to(self, earlier: HeadInfo, examples: Sequence[Example]) -> bool:
        """Returns False if the `earlier` head was evidently trained on another language than these examples.

        In that case the head knows nothing that long training could spoil.
        """
        return True

    def precompute(self, load: Callable[[], Runner], examples: Sequence[Example]) -> Self:
        """Returns the task with the frozen encoder's outputs for these examples cached. `load` gives the model."""
        return self

    @abc.abstractmethod
    def encode(self, examples: Sequence[Example], tokenizer: Inputs, row_length: int) -> list[Arrays]:
        """Returns the training segments, none longer than a row."""

    def with_segments(self, segments: Sequence[Arrays]) -> Self:
        """Returns the task with whatever `finish_row` needs to know of all its training segments."""
        return self

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo) -> Arrays:
        return row

    @abc.abstractmethod
    def init_head(self, config: Backbone, key: Array) -> Params: ...

    def start_from(self, model: Model, head: Params) -> Params:
        pretrained_head = model.params["head"] if model.task == MLM else {}
        return head | {name: pretrained_head[name] for name in TRANSFORM if name in head and name in pretrained_head}

    def head_shapes(self, config: Backbone) -> Params:
        return cast(Params, jax.eval_shape(lambda: self.init_head(config, jax.random.key(0))))

    def head_flops(self, config: Backbone, row_length: int) -> float:
        return 6 * sum(leaf.size for leaf in jax.tree.leaves(self.head_shapes(config)))

    @abc.abstractmethod
    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]: ...

    # Distillation

    def teach(self, runner: Runner, examples: Sequence[Example]) -> list[Arrays]:
        """Returns what a student with the same labels is to learn of each example."""
        raise NotImplementedError

    def encode_taught(
        self, examples: Sequence[Example], scores: Sequence[Arrays], tokenizer: Inputs, row_length: int
    ) -> list[Arrays]:
        """As `encode`, for examples with no annotation but a teacher's `scores`."""
        raise NotImplementedError

    # Prediction and scores

    @abc.abstractmethod
    def predict(self, runner: Runner, examples: Sequence[Example], request: Request) -> list[Example]: ...

    @abc.abstractmethod
    def can_score(self, examples: Sequence[Example]) -> bool:
        """Returns whether the examples have any of the annotation that `metric` needs."""

    def review(self, examples: Sequence[Example], name: str) -> None:
        """Checks gold examples before they are scored, and warns of anything that would make the scores misleading."""
        return None

    @abc.abstractmethod
    def score(self, gold: Sequence[Example], system: Sequence[Example]) -> Scores: ...

    # Confidence

    def claims(self, gold: Example, system: Example) -> Iterator[Claim]:
        """Yields what a prediction with confidences says, wherever `gold` has an answer.

        A task that implements this and `without_confidence` is calibrated on dev data, and reports suspect gold.
        """
        return iter(())

    @property
    def makes_claims(self) -> bool:
        return type(self).claims is not Task.claims

    def without_confidence(self, example: Example) -> Example:
        return example

    def calibrated(self, kind: str, probabilities: Any) -> Any:
        """Returns the confidences for these probabilities of claims of one kind."""
        return calibration.apply(self.tables.get(calibration.TABLE, {}), kind, probabilities)

    def certainties(self, example: Example) -> Sequence[float]:
        """Returns the probability that a prediction is right: for each word, or else one for the whole example."""
        return ()

    def with_doubts_marked(self, example: Example, below: float) -> Example:
        """Returns the prediction with a mark where its confidence is `below` this, if its format has room for one."""
        return example

    # Reports

    def for_examples(self, examples: Sequence[Example]) -> Self:
        """Returns the task that can `compare` these examples, when there is no model to say what kind they are."""
        return self

    def answers(self, examples: Sequence[Example]) -> Sequence[Example]:
        """Returns the examples with the annotation that counts as correct, which a control task replaces."""
        return examples

    def compare(self, gold: Example, system: Example) -> Comparison:
        return Comparison()

    def baseline(self, gold: Sequence[Example]) -> tuple[str, list[Example]] | None:
        """Returns the name and the predictions of a trivial baseline, or None if the task has none."""
        return None

    def as_linear(self) -> Self | None:
        """Returns the task as a linear model that is yet to be fitted, or None if it has no such model."""
        return None


def summed_cross_entropy(logits: Array, targets: Array, smoothing: float = 0.0) -> Array:
    """Returns the cross-entropy of `logits` [..., classes], summed over the `targets` [...] that are not `IGNORE`.

    The share `smoothing` of each target is spread evenly over the classes whose logits are not masked.
    """
    logits = logits.astype(jnp.float32)
    # The gold logit is selected by comparison. Unlike a gather, that needs no scatter in the backward pass, and it can
    # be sharded along the classes.
    gold = jnp.sum(jnp.where(jnp.arange(logits.shape[-1]) == targets[..., None], logits, 0), axis=-1)
    if smoothing:
        is_class = logits > attention.MASKED_LOGIT / 2
        mean = jnp.sum(jnp.where(is_class, logits, 0), axis=-1) / jnp.maximum(jnp.sum(is_class, axis=-1), 1)
        gold += smoothing * (mean - gold)
    return jnp.sum(jnp.where(targets != IGNORE, jax.nn.logsumexp(logits, axis=-1) - gold, 0))


def softmax(scores: np.ndarray) -> np.ndarray:
    """Returns the softmax over the last axis, computed with NumPy on the host."""
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def in_row(batch: Batch, positions: Array | int) -> Array:
    """Converts `positions` [rows, length], counted from the start of each piece's segment, to indices in the row."""
    return jnp.arange(batch["positions"].shape[1]) - batch["positions"] + positions


def init(module: "nn.Module", key: Array, *inputs: Any) -> Params:
    return module.lazy_init(key, *jax.eval_shape(lambda: inputs))["params"]


def apply(module: "nn.Module", params: Params, *inputs: Any) -> dict[str, Array]:
    return cast(dict[str, Array], module.apply({"params": params}, *inputs))


def head_graph(name: str, module: Callable[[], "nn.Module"], outputs: Sequence[str], part: str = "") -> Graph:
    """Returns the graph that applies a module to a batch, with the head's parameters or with the `part` of them."""
    return Graph(name, tuple(outputs), lambda: Network(_apply_head, (module(), part)))


def _apply_head(setting: tuple["nn.Module", str], params: Params, batch: Batch) -> dict[str, Array]:
    module, part = setting
    return apply(module, params["head"][part] if part else params["head"], batch)


def note_unannotated(name: str, blanks: int, total: int, what: str) -> None:
    if blanks:
        note(f"{name} is partly annotated: scored {total - blanks} of its {total} {what}")


def warn_of_unseen(what: str, known: Iterable[str], found: Iterable[tuple[str, str]]) -> None:
    """Warns of gold labels that are not in `known`. `found` holds each gold label with its location."""
    known = set(known)
    unseen: dict[str, str] = {}
    for label, place in found:
        if label not in known:
            unseen.setdefault(label, place)
    if unseen:
        listed = ", ".join(f"{label} ({place})" for label, place in list(unseen.items())[:20])
        more = f" and {len(unseen) - 20:,} more" if len(unseen) > 20 else ""
        warn(f"{what} not seen in training, and so never predicted: {listed}{more}")
