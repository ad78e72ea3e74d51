"""What a classifier predicts for a text: one label, any number of labels, or a score."""

import abc
import dataclasses
import functools
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from etils import epy

from glossax.messages import UserError, plural, warn
from glossax.models.arrays import Array, Batch
from glossax.models.model import Labels
from glossax.models.portable import CLASSES, LABEL_SET, SCORE
from glossax.tasks.comparing import percent, precision_recall_f1, usual_spellings
from glossax.tasks.task import Comparison, Scores, softmax, summed_cross_entropy
from glossax.text.composing import folded
from glossax.text.formats.tables import cells
from glossax.text.formats.texts.labelled import Label, Labelled, tidy
from glossax.text.packing import IGNORE

with epy.lazy_imports():
    import jax
    import jax.numpy as jnp

Pairs = Sequence[tuple[Labelled, Labelled]]  # gold examples that have a label, each with a system's

_SEPARATORS = re.compile(r"\s*[|;,]\s*")


def key(label: str) -> str:
    """Returns the form in which labels are compared."""
    return folded(cells.without_zero_fraction(label))


@dataclasses.dataclass(frozen=True)
class Target(abc.ABC):
    names: Sequence[str] = ()  # of the head's outputs
    tables: dict[str, Any] = dataclasses.field(default_factory=dict)

    name: ClassVar[str]  # its value of `head.target`
    inventory: ClassVar[str]  # the name of its list among a head's labels
    metric: ClassVar[str]

    @abc.abstractmethod
    def learn(self, examples: Sequence[Labelled]) -> list[str]:
        """Returns the names of the outputs."""

    def fit(self, examples: Sequence[Labelled]) -> dict[str, Any]:
        return {}

    def is_labelled(self, example: Labelled) -> bool:
        return bool(example.label)

    @abc.abstractmethod
    def keys(self, example: Labelled) -> list[str]:
        """Returns an example's labels, in the form in which they are compared."""

    def knows(self, cell: str) -> bool:
        """Whether a cell of a table holds what the head predicts."""
        return all(one in self.indices for one in self.keys(Labelled(texts=(), label=tidy(cell), place="")))

    @abc.abstractmethod
    def encode(self, example: Labelled) -> tuple[int, np.ndarray | None]:
        """Returns its entry of `gold_classes`, and any further values that the loss needs as `wanted`."""

    def as_numbers(self, example: Labelled) -> Sequence[float]:
        """Returns what each output should say of the example."""
        wanted = set(self.keys(example))
        return [name in wanted for name in self.indices]

    @abc.abstractmethod
    def loss(self, logits: Array, batch: Batch) -> Array: ...

    @abc.abstractmethod
    def decode(self, logits: np.ndarray) -> tuple[Label, float | None]:
        """Returns one example's prediction, and its probability."""

    @abc.abstractmethod
    def score(self, pairs: Pairs) -> Scores: ...

    def compare(self, gold: Labelled, system: Labelled) -> Comparison:
        return Comparison()

    def first_bias(self) -> np.ndarray:
        return np.zeros(len(self.names), np.float32)

    @functools.cached_property
    def indices(self) -> dict[str, int]:
        return {key(name): index for index, name in enumerate(self.names)}


class OneLabel(Target):
    name, inventory, metric = "label", CLASSES, "accuracy"

    def learn(self, examples: Sequence[Labelled]) -> list[str]:
        return _classes([self._label(one) for one in examples if one.label], examples)

    def keys(self, example: Labelled) -> list[str]:
        return [key(self._label(example))] if example.label else []

    def encode(self, example: Labelled) -> tuple[int, None]:
        return self.indices.get(self.keys(example)[0], IGNORE), None

    def loss(self, logits: Array, batch: Batch) -> Array:
        return summed_cross_entropy(logits, batch["gold_classes"])

    def decode(self, logits: np.ndarray) -> tuple[str, float]:
        return self.names[int(logits.argmax())], float(softmax(logits).max())

    def score(self, pairs: Pairs) -> Scores:
        exact, _, by_label = _label_scores(self, pairs)
        return {"accuracy": exact, "f1": by_label}

    def compare(self, gold: Labelled, system: Labelled) -> Comparison:
        if not gold.label:
            return Comparison(tallies={"accuracy": (0, 0)})
        answer, guess = self.keys(gold)[0], "".join(self.keys(system))
        return Comparison(tallies={"accuracy": (int(answer == guess), 1)}, labels={"Labels": [(answer, guess)]})

    def _label(self, example: Labelled) -> str:
        if not isinstance(example.label, str):
            raise UserError(f"{example.place}: an example has one label here, not {example.value!r:.60}")
        return example.label


class SeveralLabels(Target):
    """A yes or no for each label. In a cell of text, `|`, `;` or `,` separates them."""

    name, inventory, metric = "labels", LABEL_SET, "f1"

    def learn(self, examples: Sequence[Labelled]) -> list[str]:
        # A list keeps its items whole, and so does a list of one item, which a reader gives as a string.
        whole = SeveralLabels([label for one in examples if isinstance(one.label, tuple) for label in one.label])
        return _classes([label for one in examples for label in whole.labels(one)], examples)

    def fit(self, examples: Sequence[Labelled]) -> dict[str, Any]:
        sets = [self.keys(one) for one in examples if self.is_labelled(one)]
        counts = Counter(label for labels in sets for label in labels)
        shares = [(counts[key(name)] + 1) / (len(sets) + 2) for name in self.names]
        return {"has_empty_sets": not all(sets), "shares": shares}

    def is_labelled(self, example: Labelled) -> bool:
        return example.label is not None

    def labels(self, example: Labelled) -> Sequence[str]:
        label = example.label or ()
        if isinstance(label, tuple):
            return label
        return [label] if key(label) in self.indices else list(filter(None, map(tidy, _SEPARATORS.split(label))))

    def keys(self, example: Labelled) -> list[str]:
        return list(dict.fromkeys(map(key, self.labels(example))))

    def encode(self, example: Labelled) -> tuple[int, np.ndarray]:
        is_wanted = np.zeros(len(self.names), bool)
        is_wanted[[self.indices[label] for label in self.keys(example) if label in self.indices]] = True
        return 0, np.packbits(is_wanted)  # a segment holds it once for each piece

    def loss(self, logits: Array, batch: Batch) -> Array:
        is_wanted = jnp.unpackbits(batch["wanted"], axis=-1, count=len(self.names))
        losses = jnp.sum(jax.nn.softplus(jnp.where(is_wanted, -logits, logits)), axis=-1)
        return jnp.sum(jnp.where(batch["gold_classes"] != IGNORE, losses, 0))

    def decode(self, logits: np.ndarray) -> tuple[tuple[str, ...], float]:
        """The probability is that of the whole set. It is never empty, if no training example's was."""
        is_chosen = logits > 0
        if not self.tables.get("has_empty_sets", True):
            is_chosen[logits.argmax()] = True
        probability = float(np.exp(-np.logaddexp(0, np.where(is_chosen, -logits, logits)).sum()))
        return tuple(name for name, chosen in zip(self.names, is_chosen, strict=True) if chosen), probability

    def score(self, pairs: Pairs) -> Scores:
        exact, overall, by_label = _label_scores(self, pairs)
        return overall | {"macro_f1": by_label, "accuracy": exact}

    def compare(self, gold: Labelled, system: Labelled) -> Comparison:
        wanted, found = set(self.keys(gold)), set(self.keys(system) if self.is_labelled(gold) else ())
        pairs = [(x if x in wanted else None, x if x in found else None) for x in sorted(wanted | found)]
        return Comparison(tallies={"f1": (2 * len(wanted & found), len(wanted) + len(found))}, labels={"Labels": pairs})

    def first_bias(self) -> np.ndarray:
        """Most labels are rare, and a short run would be spent on learning that."""
        shares = np.array(self.tables.get("shares", ()), np.float32)
        return np.log(shares / (1 - shares)) if len(shares) == len(self.names) else super().first_bias()


class Score(Target):
    """Regression. The head's output is the score itself, or its standard score if the scale is far from 1."""

    name, inventory, metric = "score", SCORE, "pearson"

    def learn(self, examples: Sequence[Labelled]) -> list[str]:
        if len({self._number(one) for one in examples if one.label}) < 2:
            raise UserError(f"{examples[0].place}: training needs two or more different scores")
        return [SCORE]

    def fit(self, examples: Sequence[Labelled]) -> dict[str, Any]:
        numbers = [self._number(one) for one in examples if one.label] or [0.0]
        mean, deviation = float(np.mean(numbers)), float(np.std(numbers)) or 1.0
        is_usual = 0.1 <= deviation <= 3 and abs(mean) <= 10
        return {"mean": mean} | ({} if is_usual else {"standardised": [mean, deviation]})

    def keys(self, example: Labelled) -> list[str]:
        return []

    def knows(self, cell: str) -> bool:
        return (cells.as_number(cell) or 0) % 1 != 0  # a whole number may as well be an id

    def encode(self, example: Labelled) -> tuple[int, np.ndarray]:
        offset, scale = self._scale
        return 0, np.array([(self._number(example) - offset) / scale], np.float32)

    def as_numbers(self, example: Labelled) -> Sequence[float]:
        return self.encode(example)[1].tolist()

    def loss(self, logits: Array, batch: Batch) -> Array:
        return jnp.sum(jnp.where(batch["gold_classes"] != IGNORE, (logits - batch["wanted"])[..., 0] ** 2, 0))

    def decode(self, logits: np.ndarray) -> tuple[str, None]:
        offset, scale = self._scale
        return f"{offset + scale * logits[0]:.7g}", None

    def score(self, pairs: Pairs) -> Scores:
        from scipy import stats  # late, since it takes half a second

        gold, system = np.array([[self._number(one) for one in pair] for pair in pairs]).T

        def correlation(first: np.ndarray, second: np.ndarray) -> float:
            return 100 * float(np.corrcoef(first, second)[0, 1]) if np.ptp(first) and np.ptp(second) else 0.0

        return {
            "pearson": correlation(gold, system),
            "spearman": correlation(stats.rankdata(gold), stats.rankdata(system)),
            "mae": float(np.mean(np.abs(gold - system))),
        }

    def first_bias(self) -> np.ndarray:
        return np.array([self.tables.get("mean", 0) - self._scale[0]], np.float32)

    @property
    def _scale(self) -> Sequence[float]:
        return self.tables.get("standardised", (0.0, 1.0))

    def _number(self, example: Labelled) -> float:
        number = cells.as_number(example.label) if isinstance(example.label, str) else None
        if number is None or abs(number) > 1e30:
            raise UserError(f"{example.place}: expected a score, found {example.value!r:.60}")
        return number


TARGETS: Sequence[type[Target]] = (OneLabel, SeveralLabels, Score)


def of_head(labels: Labels, tables: dict[str, Any]) -> Target | None:
    return next((kind(labels[kind.inventory], tables) for kind in TARGETS if kind.inventory in labels), None)


def of_examples(examples: Sequence[Labelled]) -> Target:
    """Returns the kind of target that the labels show: scores if they are numbers and not all are whole."""
    distinct = {one.label for one in examples if one.label}
    texts = [label for label in distinct if isinstance(label, str)]
    if len(texts) < len(distinct):
        return SeveralLabels([label for one in distinct if isinstance(one, tuple) for label in one])
    numbers = [number for label in texts if (number := cells.as_number(label)) is not None]
    # `1,2` is two labels, and not a score with a decimal comma, if each of its parts is also a label by itself.
    is_list = any("," in label for label in texts) and {p for label in texts for p in label.split(",")} <= distinct
    if len(numbers) == len(texts) and any(number % 1 for number in numbers) and not is_list:
        return Score([SCORE])
    return SeveralLabels() if _are_joined(texts) else OneLabel()


def _are_joined(labels: Sequence[str]) -> bool:
    """Whether cells list several labels, as opposed to naming one with a comma in it, or a path in a hierarchy.

    They do if a part that follows a separator also comes first in another cell.
    """
    places: dict[str, set[bool]] = defaultdict(set)
    for label in labels:
        for index, part in enumerate(_SEPARATORS.split(folded(label))):
            places[part].add(index == 0)
    later = [seen for part, seen in places.items() if part and False in seen]
    return bool(later) and 2 * sum(True in seen for seen in later) >= len(later)


def _classes(labels: Sequence[str], examples: Sequence[Labelled]) -> list[str]:
    classes = usual_spellings(labels)
    if len(classes) < 2:
        raise UserError(f"{examples[0].place}: training needs two or more labels, and found {classes or 'none'}")
    if len(examples) >= 20 and len(classes) > 0.9 * max(len(labels), len(examples)):
        raise UserError(
            f"{examples[0].place}: {len(classes):,} labels for {plural(len(examples), 'example')}, such as "
            f"{classes[0]!r:.40}; if that is the wrong column, name the columns in data.columns, "
            "and if they are scores, set head.target=score"
        )
    plain: dict[str, str] = {}
    for label in classes:
        like = plain.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if like != label:
            warn(f"{like!r} and {label!r} are taken as two labels")
    return classes


def _label_scores(target: Target, pairs: Pairs) -> tuple[float, Scores, float]:
    """Returns the share of examples that are wholly right, the scores over all labels, and the mean F1 of a label."""
    right, predicted, expected, exact = Counter[str](), Counter[str](), Counter[str](), 0
    for gold, system in pairs:
        wanted, found = set(target.keys(gold)), set(target.keys(system))
        right.update(wanted & found)
        predicted.update(found)
        expected.update(wanted)
        exact += wanted == found
    each = [precision_recall_f1(right[x], predicted[x], expected[x])["f1"] for x in sorted(expected | predicted)]
    overall = precision_recall_f1(right.total(), predicted.total(), expected.total())
    return percent(exact, len(pairs)), overall, float(np.mean(each or [0]))
