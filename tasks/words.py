"""The base of tasks that annotate words. A word's state comes from `features/`, and the task's top turns it to logits.

In a segment, a word is at its first piece, and the sentence at the opening piece. With a frozen encoder, each word
takes exactly one position.
"""

import abc
import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from etils import epy

from glossax.configs.keys.words import FROZEN, UNFROZEN
from glossax.messages import note, plural
from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.inference import Runner
from glossax.models.model import HeadInfo
from glossax.models.portable import TAGS
from glossax.tasks import scorers, soft_targets, task
from glossax.tasks.comparing import Words
from glossax.tasks.features import joined, static
from glossax.tasks.features.baseline import Baseline
from glossax.tasks.features.states import Cut, FirstPieces, WordStates
from glossax.tasks.scorers import Scorer
from glossax.tasks.task import Request, StepInfo, Task, TrainingScope
from glossax.text import packing, plain, splitting
from glossax.text.composing import composed
from glossax.text.conllu import BLANK, COLUMNS, Sentence
from glossax.text.formats.tables import cells
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import IGNORE, Arrays
from glossax.text.splitter import Splitter
from glossax.text.splitting import Token

with epy.lazy_imports():
    import flax.linen as nn
    import jax

    from glossax.tasks.linear import crf, fitting

Example = TypeVar("Example", bound=Words)

_SAMPLE_SIZE = 300


@dataclasses.dataclass(frozen=True, kw_only=True)
class WordTask(Task[Example]):
    # The frozen encoder's vectors for the training and dev sentences.
    vectors: dict[tuple[str, ...], np.ndarray] = dataclasses.field(default_factory=dict, compare=False, repr=False)
    # Some of the training sentences, whose vectors give a new head its statistics.
    sample: Sequence[tuple[str, ...]] = dataclasses.field(default=(), compare=False, repr=False)

    # A teacher's scores for each of the sentences that are being encoded.
    taught: Sequence[Arrays] = dataclasses.field(default=(), compare=False, repr=False)

    pair_outputs: ClassVar[tuple[str, ...]] = ()  # the outputs of `top` that score each pair of positions
    has_multiword_tokens: ClassVar[bool] = False  # whether it reads French `du` as the words `de` and `le`

    @abc.abstractmethod
    def top(self, config: Backbone) -> "nn.Module":
        """Returns the task's own layers: a module that maps a batch with `states` to a dict of logits."""

    def top_inputs(self, config: Backbone) -> Arrays:
        """Returns dummy values, for one row of one piece, of the arrays that `top` reads besides `states`."""
        return {}

    @property
    def shortcut_outputs(self) -> tuple[str, ...]:
        """Outputs of `top` that it accepts in place of `states` when a decoder calls it again, to save work."""
        return ()

    def tokens(self, example: Example) -> Sequence[Token]:
        return [Token(word, [word]) for word in example.words]

    def words(self, example: Example) -> Sequence[str]:
        """Returns the example's words as the encoder reads them."""
        return [composed(word) for word in example.words]

    def targets(self, example: Example) -> np.ndarray:
        """Returns the index of each word's tag, or IGNORE. A task needs this only for the recipe `linear`."""
        raise NotImplementedError

    @functools.cached_property
    def states(self) -> WordStates:
        """How its words get their states, according to the `head.*` keys."""
        options = self.options
        if options.get("lstm"):
            return Baseline(self.labels, self.indices, self.dropout, static.of(self.tables))
        if options.get("recipe") not in (FROZEN, UNFROZEN):
            return FirstPieces()
        return joined.Joined(
            names=joined.feature_names(options["features"]),
            pooling=options["pooling"],
            lstm_width=options["width"],
            trains_encoder=options["recipe"] == UNFROZEN,
            labels=self.labels,
            indices=self.indices,
            dropout=self.dropout,
            static=static.of(self.tables),
        )

    @property
    def needs_encoder(self) -> bool:
        return self.states.needs_encoder and not self.is_linear

    @property
    def trains(self) -> TrainingScope:
        # The recipe is read here because a config is checked before the keys that `states` needs have been chosen.
        recipe = self.options.get("recipe")
        is_frozen = recipe == FROZEN if recipe in (FROZEN, UNFROZEN) else self.states.is_frozen
        return TrainingScope.HEAD if is_frozen or self.is_linear else TrainingScope.USED_ROWS

    @property
    def members(self) -> int:
        return self.options.get("members") or 1

    @property
    def smoothing(self) -> float:
        return self.options["smoothing"] if self.joins_features else 0.0

    @property
    def joins_features(self) -> bool:
        return isinstance(self.states, joined.Joined)

    @property
    def has_decoder(self) -> bool:
        """Whether the task implements `decode`, and so can predict with an ensemble."""
        return type(self).decode is not WordTask.decode

    @property
    def is_plain(self) -> bool:
        """Whether the top reads the last layer of an encoder that trains with it, as heads in transformers do."""
        return type(self.states) is FirstPieces and not self.is_linear

    def transforms(self, config: Backbone) -> bool:
        """Returns whether `top` begins with `dense.transform`, as ModernBERT's tagger does in transformers."""
        return config.heads_transform and self.is_plain

    def text(self, example: Example) -> str:
        return " ".join(example.words)

    def spellings(self, example: Example) -> Sequence[str]:
        return [self.text(example), " ".join(token.form for token in self.tokens(example))]

    def splitting_rules(self, request: Request) -> Splitter | None:
        """Returns what splits the input, if that is running text."""
        if not request.raw:
            return None
        return dataclasses.replace(request.splitter or self._own_splitter, expands=self.has_multiword_tokens)

    def python_sentence(self, item: Any, number: int, request: Request) -> Sentence:
        if (splitter := self.splitting_rules(request)) and isinstance(item, str) and item.strip():
            text = cells.checked_text(item, "the text", f"sentence {number}")
            return next(plain.Paragraph(text, number).sentences([splitter.tokens(text)], "sentence"))
        return Sentence.from_words(plain.python_words(item, number), path="sentence", line_number=number)

    def from_sentence(self, sentence: Sentence) -> Example:
        """An example from a sentence with no annotation. Override it if the task's examples are not CoNLL-U."""
        return cast(Example, sentence)

    def word_fields(self, example: Example) -> dict[str, Sequence[Any]]:
        """What `to_python` gives for each word besides its form: by default, the CoNLL-U columns that are filled.

        Override it if the task's examples are not CoNLL-U. A field with no values is left out.
        """
        sentence = cast(Sentence, example)
        columns = {name: sentence.column(name) for name in COLUMNS if name not in ("id", "form")}
        return {name: values for name, values in columns.items() if set(values) != {BLANK}}

    def from_python(self, item: Any, number: int, request: Request) -> Example:
        return self.from_sentence(self.python_sentence(item, number, request))

    def to_python(self, example: Example) -> Any:
        """A dict for each word."""
        fields = {"form": example.words, **self.word_fields(example)}
        filled = {name: values for name, values in fields.items() if len(values)}
        return [dict(zip(filled, values, strict=True)) for values in zip(*filled.values(), strict=True)]

    # Training

    def fit(self, examples: Sequence[Example], tokenizer: Inputs) -> Self:
        fitted = self.but(tables={"splitting": splitting.learn(map(self.tokens, examples))})
        if self.is_linear:
            table = crf.fit(self._sentences(examples), list(map(self.targets, examples)), len(self.labels[TAGS]))
            return fitted.but(tables=fitted.tables | {fitting.TABLE: table})
        words = [word for example in examples for word in self.words(example)]
        sample = self._sentences(examples[:: len(examples) // _SAMPLE_SIZE + 1])
        return fitted.but(labels=self.labels | self.states.learn_labels(words), sample=sample)

    def grow(self, earlier: HeadInfo, examples: Sequence[Example]) -> Self | None:
        grown = super().grow(earlier, examples)
        if grown is None or not self.is_known_to(earlier, examples):
            return grown
        rules = splitting.joined(earlier.tables.get("splitting", {}), self.tables.get("splitting", {}))
        return grown.but(tables=grown.tables | {"splitting": rules})

    def precompute(self, load: Callable[[], Runner], examples: Sequence[Example]) -> Self:
        if self.is_plain or not self.states.reads_encoder:
            return self
        runner = load()
        if not self.states.is_frozen:
            return self._with_vectors(runner, self.sample)
        sentences = sorted(set(self._sentences(examples)))
        if runner.model.config.layers:
            note(f"computing the frozen encoder's vectors for {plural(len(sentences), 'sentence')}")
        return self._with_vectors(runner, sentences)

    def cuts(
        self, examples: Sequence[Example], by_word: Sequence[Arrays], tokenizer: Inputs, row_length: int
    ) -> Iterator[Cut]:
        """Yields each window of each sentence, with the values of the `by_word` arrays at its words' positions."""
        sentences = self._sentences(examples)
        inputs = self.states.inputs(sentences, list(map(self.vectors.get, sentences)), tokenizer)
        long, by_word = 0, list(map(operator.or_, by_word, self.taught)) if self.taught else by_word
        for (whole, starts), arrays in zip(inputs, by_word, strict=True):
            length = packing.length_of(whole)
            long += length > row_length
            for name, values in (arrays | {"is_word": np.ones(len(starts), np.int32)}).items():
                whole[name] = packing.pad({name: values[:0]}, length)[name]
                whole[name][1 + starts] = values
            for window in packing.windows(length - 2, row_length - 2):
                visible = (window.start <= starts) & (starts < window.end)
                places = np.where(visible, 1 + starts - window.start, IGNORE)
                yield self.states.arranged(Cut(packing.cut(whole, window), places))
        if long:
            note(f"{plural(long, 'sentence')} longer than a row of {row_length} will train as windows")

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo) -> Arrays:
        return self.states.finish_row(row, rng)

    def init_head(self, config: Backbone, key: Array) -> Params:
        if self.is_linear:
            return {}
        if self.members == 1:
            return self._init_member(config, key)
        members = [self._init_member(config, own) for own in jax.random.split(key, self.members)]
        return jax.tree.map(lambda *leaves: jax.numpy.stack(leaves), *members)

    def head_shapes(self, config: Backbone) -> Params:
        """Traces only one member of an ensemble, since that is slow and all are alike."""
        if self.members == 1:
            return super().head_shapes(config)
        one = self.but(options=self.options | {"members": 1}).head_shapes(config)
        return jax.tree.map(lambda leaf: leaf.update(shape=(self.members, *leaf.shape)), one)

    def logits(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        """Returns the head's logits for a training batch."""
        states = self.states.in_training(config, params, batch)
        return task.apply(self.top(config), params["head"], {**batch, "states": states})

    def word_loss(self, name: str, logits: Array, batch: Batch) -> Array:
        """Returns the summed loss of one output: against a teacher if the batch has its scores, else against gold."""
        gold = batch[f"gold_{name}"]
        if soft_targets.LOGITS + name not in batch:
            return task.summed_cross_entropy(logits, gold, self.smoothing)
        classes = batch[soft_targets.CLASSES + name]
        if name in self.pair_outputs:
            classes = classes + task.in_row(batch, 0)[..., None]
        return soft_targets.divergence(logits, classes, batch[soft_targets.LOGITS + name], gold, self.temperature)

    # Distillation

    def teach(self, runner: Runner, examples: Sequence[Example]) -> list[Arrays]:
        """Decodes from the scores that it keeps, so that the student comes to the same decisions from them."""
        scorer, kept = self.scorer(runner, examples), [Arrays() for _ in examples]

        def keeping(wanted: Sequence[str], decided: Sequence[Arrays] = ()) -> Iterator[tuple[int, Arrays]]:
            for index, scores in scorer(wanted, decided):
                for name in wanted:
                    kept[index] |= soft_targets.likeliest(name, self.word_logits(name, scores))
                yield index, self._restored(wanted, kept[index])

        self.decode(keeping, examples, Request())
        return kept

    def word_logits(self, name: str, scores: Arrays) -> np.ndarray:
        """Returns the logits of each word's own distribution, from a scorer's result for a sentence."""
        if name not in self.pair_outputs:
            return scores[name]
        count = len(scores[name])
        return np.where(np.eye(count, count + 1, 1, dtype=bool), -np.inf, scores[name])  # no word is its own head

    def encode_taught(
        self, examples: Sequence[Example], scores: Sequence[Arrays], tokenizer: Inputs, row_length: int
    ) -> list[Arrays]:
        def scorer(wanted: Sequence[str], decided: Sequence[Arrays] = ()) -> Iterator[tuple[int, Arrays]]:
            return enumerate(self._restored(wanted, own) for own in scores)

        annotated = self.decode(scorer, examples, Request())
        return self.but(taught=scores if self.temperature else ()).encode(annotated, tokenizer, row_length)

    def _restored(self, names: Sequence[str], kept: Arrays) -> Arrays:
        counts = {
            name: 1 + packing.length_of(kept) if name in self.pair_outputs else len(self.labels[name]) for name in names
        }
        return {name: soft_targets.restored(name, kept, count) for name, count in counts.items()}

    # Prediction

    def predict(self, runner: Runner, examples: Sequence[Example], request: Request) -> list[Example]:
        return self.decode(self.scorer(runner, examples), examples, request)

    def decode(self, scorer: Scorer, examples: Sequence[Example], request: Request) -> list[Example]:
        """Returns the examples with the annotation that scores best. A task implements either this or `predict`."""
        raise NotImplementedError

    def scorer(self, runner: Runner, examples: Sequence[Example]) -> Scorer:
        """Returns a function that runs the head on the examples. An ensemble's scores are the mean of its members'."""
        if self.is_linear:
            found = crf.log_marginals(self.tables[fitting.TABLE], self._sentences(examples)) if examples else []
            return lambda wanted, decided=(): enumerate({TAGS: own} for own in found)
        if self.members == 1:
            return self.member_scorer(runner, examples)
        member = self._with_vectors(runner.holding(), self._sentences(examples))
        return scorers.averaged(
            [member.member_scorer(runner.with_member(one), examples) for one in range(self.members)]
        )

    def member_scorer(self, runner: Runner, examples: Sequence[Example]) -> Scorer:
        """Returns the scorer of a single network."""
        nodes = self.nodes(runner, examples)
        shortcuts: dict[int, Arrays] = {}

        def score(wanted: Sequence[str], decided: Sequence[Arrays] = ()) -> Iterator[tuple[int, Arrays]]:
            inputs, kept = nodes, () if decided else self.shortcut_outputs
            if decided:
                inputs = [shortcuts.get(index, nodes[index]) | own for index, own in enumerate(decided)]
            for index, row, span in self.run_top(runner, inputs, *wanted, kept=kept):
                if kept:
                    shortcuts[index] = {name: row[name][span] for name in kept}
                own = {name: row[name][span, span] if name in self.pair_outputs else row[name][span] for name in wanted}
                yield index, {name: scores[1:] for name, scores in own.items()}

        return score

    def nodes(self, runner: Runner, examples: Sequence[Example]) -> list[Arrays]:
        """Returns a segment for each sentence, to give to `run_top`. Its `states` may still be on the devices."""
        runner, sentences = runner.holding(), self._sentences(examples)
        vectors = list(map(self._with_vectors(runner, sentences).vectors.get, sentences))
        return [{"states": states} for states in self.states.in_prediction(runner, sentences, vectors)]

    def run_top(
        self, runner: Runner, nodes: Sequence[Arrays], *wanted: str, kept: Sequence[str] = ()
    ) -> Iterator[tuple[int, Any, slice]]:
        """Runs the head on `nodes` for the `wanted` outputs. Yields (node's index, its row's outputs, its span)."""
        graph = task.head_graph("top", lambda: self.top(runner.model.config), (*wanted, *kept))
        return runner.holding().run_packed(graph, nodes, kept=kept)

    @functools.cached_property
    def indices(self) -> dict[str, dict[str, int]]:
        """Each label's index in its list. A label that is stored decomposed can also be looked up in NFC."""
        return {
            name: {composed(label): index for index, label in enumerate(labels)}
            | {label: index for index, label in enumerate(labels)}
            for name, labels in self.labels.items()
        }

    @functools.cached_property
    def _own_splitter(self) -> Splitter:
        return Splitter.by_rules(self.tables.get("splitting", {}))

    def _init_member(self, config: Backbone, key: Array) -> Params:
        if self.joins_features:  # the top then reads a BiLSTM, whatever the encoder's width
            config = dataclasses.replace(config, init_scale=0.02)
        place = {"segments": np.ones((1, 1), np.int32), "positions": np.zeros((1, 1), np.int32)}
        states = np.zeros((1, 1, self.states.width(config)), np.float32)
        top = task.init(self.top(config), key, place | self.top_inputs(config) | {"states": states})
        sample = [self.vectors[words] for words in self.sample if words in self.vectors]
        return top | self.states.init(config, jax.random.fold_in(key, 1), sample)

    def _sentences(self, examples: Sequence[Example]) -> list[tuple[str, ...]]:
        return [tuple(self.words(example)) for example in examples]

    def _with_vectors(self, runner: Runner, sentences: Sequence[tuple[str, ...]]) -> Self:
        """Returns the task with the encoder's vectors for the sentences, computing those that it lacks."""
        if not (runner.model.config.layers and self.states.reads_encoder):
            return self
        known = self.vectors if self.states.is_frozen else {}  # an encoder that trains changes its vectors
        missing = [words for words in dict.fromkeys(sentences) if words not in known]
        vectors = {words: known[words] for words in sentences if words in known}
        for start in range(0, len(missing), 1000):
            chunk = missing[start : start + 1000]
            vectors.update(zip(chunk, self.states.vectors(runner, chunk), strict=True))
        return self.but(vectors=vectors)
