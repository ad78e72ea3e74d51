"""The base of tasks that annotate words. A word's state comes from the encoder itself, or from a BiLSTM over it.

In a segment, a word is represented by its first piece, and the sentence by the opening piece. With a frozen encoder,
each word takes exactly one position.
"""

import abc
import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeVar, cast

import flax.linen as nn
import jax
import numpy as np
from jax import Array

from glossax import limits
from glossax.messages import UserError, note, plural
from glossax.models import encoder
from glossax.models.encoder import Batch, EncoderConfig, Params
from glossax.models.inference import Runner
from glossax.models.layers import lstm
from glossax.models.model import HeadInfo
from glossax.tasks import growing, task
from glossax.tasks.comparing import Words
from glossax.tasks.task import Request, StepInfo, Task, TrainingScope
from glossax.text import packing, plain, splitting
from glossax.text.composing import composed, decomposed, lowered
from glossax.text.conllu import BLANK, COLUMNS, Sentence
from glossax.text.formats import json_records
from glossax.text.packing import IGNORE, Arrays
from glossax.text.private import is_private
from glossax.text.splitting import Token
from glossax.text.subwords.tokenizer import Tokenizer

Example = TypeVar("Example", bound=Words)

# The reserved ids in the BiLSTM's word and letter tables. Known words and letters start at `FIRST_KNOWN`.
_PADDING, _UNKNOWN, _OPENING, _CLOSING, FIRST_KNOWN = 0, growing.UNKNOWN_ROW, 2, 3, 4
_WORD_DROPOUT = 0.2


class Cut(NamedTuple):
    """A window of a sentence."""

    segment: Arrays
    places: np.ndarray  # [words] each word's position in the segment, or IGNORE if it is outside the window


@dataclasses.dataclass(frozen=True, kw_only=True)
class WordTask(Task[Example]):
    # The frozen encoder's vectors for the training and dev sentences.
    vectors: dict[tuple[str, ...], np.ndarray] = dataclasses.field(default_factory=dict, compare=False, repr=False)

    @abc.abstractmethod
    def top(self, config: EncoderConfig) -> nn.Module:
        """Returns the head without any BiLSTM: a module that maps a batch with `states` to a dict of logits."""

    def top_inputs(self, config: EncoderConfig) -> Arrays:
        """Returns dummy values, for one row of one piece, of the arrays that `top` reads besides `states`."""
        return {}

    def tokens(self, example: Example) -> Sequence[Token]:
        return [Token(word, [word]) for word in example.words]

    def words(self, example: Example) -> Sequence[str]:
        """Returns the example's words as the encoder reads them."""
        return [composed(word) for word in example.words]

    @property
    def needs_encoder(self) -> bool:
        return not self._has_lstm

    @property
    def trains(self) -> TrainingScope:
        return TrainingScope.HEAD if self.is_frozen else TrainingScope.USED_ROWS

    @property
    def is_frozen(self) -> bool:
        return self._has_lstm

    def transforms(self, config: EncoderConfig) -> bool:
        """Returns whether `top` begins with `encoder.transform`, as ModernBERT's tagger does in transformers."""
        return bool(config.modern) and not self.is_frozen

    def frozen_vectors(self, runner: Runner, sentences: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """Returns each sentence's word vectors, averaged over the last four layers and over each word's pieces."""
        return runner.word_vectors(sentences, range(1, runner.model.config.layers + 1)[-4:], "mean")

    def text(self, example: Example) -> str:
        return " ".join(example.words)

    def splitting_rules(self, request: Request) -> splitting.Rules | None:
        return self._splitting_rules if request.raw else None

    def python_sentence(self, item: Any, number: int, request: Request) -> Sentence:
        if request.raw and isinstance(item, str) and item.strip():
            text = json_records.text(item, "the text", f"sentence {number}")
            return next(plain.split_line(text, "sentence", number, self.splitting_rules(request), whole=True))
        return Sentence.from_words(python_words(item, number), path="sentence", line_number=number)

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

    def fit(self, examples: Sequence[Example], tokenizer: Tokenizer) -> Self:
        fitted = self.but(tables={"splitting": splitting.learn(map(self.tokens, examples))})
        if not self._has_lstm:
            return fitted
        words = [word for example in examples for word in self.words(example)]
        counts = Counter(map(lowered, words))
        known = sorted(word for word, count in counts.items() if count > 1 and not is_private(word))
        return fitted.but(labels=self.labels | {"words": known, "letters": sorted(set("".join(words)))})

    def grow(self, earlier: HeadInfo, examples: Sequence[Example]) -> Self | None:
        grown = super().grow(earlier, examples)
        if grown is None or not self.is_known_to(earlier, examples):
            return grown
        rules = splitting.joined(earlier.tables.get("splitting", {}), self.tables.get("splitting", {}))
        return grown.but(tables=grown.tables | {"splitting": rules})

    def precompute(self, load: Callable[[], Runner], examples: Sequence[Example]) -> Self:
        if not self.is_frozen:
            return self
        runner = load()
        if not runner.model.config.layers:
            return self
        sentences = sorted({tuple(self.words(example)) for example in examples})
        note(f"computing the frozen encoder's vectors for {plural(len(sentences), 'sentence')}")
        vectors: dict[tuple[str, ...], np.ndarray] = {}
        for start in range(0, len(sentences), 1000):
            chunk = sentences[start : start + 1000]
            vectors.update(zip(chunk, self.frozen_vectors(runner, chunk), strict=True))
        return self.but(vectors=vectors)

    def cuts(
        self, examples: Sequence[Example], by_word: Sequence[Arrays], tokenizer: Tokenizer, row_length: int
    ) -> Iterator[Cut]:
        """Yields each window of each sentence, with the values of the `by_word` arrays at its words' positions."""
        sentences = [self.words(example) for example in examples]
        if self._has_lstm:
            inputs = [
                (self._spelled(words, self.vectors.get(tuple(words))), np.arange(len(words))) for words in sentences
            ]
        elif self.is_frozen:
            padded = [np.pad(self.vectors[tuple(words)], ((0, 1), (0, 0))) for words in sentences]
            inputs = [({"states": states}, np.arange(len(states) - 2)) for states in padded]
        else:
            inputs = [
                ({"ids": packing.bounded(pieces.ids, tokenizer.cls_id, tokenizer.sep_id)}, pieces.word_starts)
                for pieces in tokenizer.encode_words(sentences)
            ]
        if long := sum(packing.length_of(whole) > row_length for whole, _ in inputs):
            note(f"{plural(long, 'sentence')} longer than a row of {row_length} will train as windows")

        for (whole, starts), arrays in zip(inputs, by_word, strict=True):
            length = packing.length_of(whole)
            for name, values in (arrays | {"is_word": np.ones(len(starts), np.int32)}).items():
                whole[name] = packing.pad({name: values[:0]}, length)[name]
                whole[name][1 + starts] = values
            for window in packing.windows(length - 2, row_length - 2):
                visible = (window.start <= starts) & (starts < window.end)
                yield Cut(packing.cut(whole, window), np.where(visible, 1 + starts - window.start, IGNORE))

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo) -> Arrays:
        if not self._has_lstm:
            return row
        dropped = (row["is_word"] == 1) & (rng.random(len(row["words"])) < _WORD_DROPOUT)
        return row | {"words": np.where(dropped, _UNKNOWN, row["words"])}

    def init_head(self, config: EncoderConfig, key: Array) -> Params:
        place = {"segments": np.ones((1, 1), np.int32), "positions": np.zeros((1, 1), np.int32)}
        states = np.zeros((1, 1, lstm.WIDTH if self._has_lstm else config.width), np.float32)
        head = task.init(self.top(config), key, place | self.top_inputs(config) | {"states": states})
        if self._has_lstm:
            vectors = np.zeros((1, config.width), np.float32) if config.layers else None
            row = packing.stack_rows([packing.fill_row([self._spelled([], vectors)], 2)], 1)
            head["lstm"] = task.init(self._lstm, jax.random.fold_in(key, 1), row)
        return head

    def logits(self, config: EncoderConfig, params: Params, batch: Batch) -> dict[str, Array]:
        """Returns the head's logits for a training batch."""
        if self._has_lstm:
            states = _lstm_states(self._lstm, params["head"]["lstm"], batch)
        elif self.is_frozen:
            states = batch["states"]
        else:
            states = encoder.hidden_states(config, params["encoder"], batch)[-1]
        return task.apply(self.top(config), params["head"], {**batch, "states": states})

    # Prediction

    def nodes(self, runner: Runner, examples: Sequence[Example]) -> list[Arrays]:
        """Returns a segment for each sentence, whose `states` are those of its opening piece and of its words."""
        sentences = [tuple(self.words(example)) for example in examples]
        if not self.is_frozen:
            return [{"states": states} for states in runner.word_vectors(sentences)]

        vectors = {words: self.vectors[words] for words in sentences if words in self.vectors}
        if runner.model.config.layers and (missing := [words for words in sentences if words not in vectors]):
            vectors.update(zip(missing, self.frozen_vectors(runner, missing), strict=True))
        if not self._has_lstm:
            return [{"states": vectors[words]} for words in sentences]
        read = functools.partial(_lstm_states, self._lstm, runner.model.params["head"]["lstm"])
        nodes: list[Arrays] = [{} for _ in sentences]
        for index, row, span in runner.run_packed(read, [self._spelled(s, vectors.get(s)) for s in sentences]):
            nodes[index]["states"] = row[span][:-1]
        return nodes

    def run_top(self, runner: Runner, nodes: Sequence[Arrays], *wanted: str) -> Iterator[tuple[int, Any, slice]]:
        """Runs the head on `nodes` for the `wanted` outputs. Yields (node's index, its row's outputs, its span)."""
        top = self.top(runner.model.config)
        return runner.run_packed(functools.partial(task.outputs, top, runner.model.params["head"], wanted), nodes)

    @property
    def _has_lstm(self) -> bool:
        return bool(self.options.get("lstm"))

    @property
    def _lstm(self) -> lstm.BiLstm:
        words, letters = (FIRST_KNOWN + len(self.labels[name]) for name in ("words", "letters"))
        return lstm.BiLstm(words, letters, self.dropout)

    @functools.cached_property
    def indices(self) -> dict[str, dict[str, int]]:
        """Each label's index in its list. A label that is stored decomposed can also be looked up in NFC."""
        return {
            name: {composed(label): index for index, label in enumerate(labels)}
            | {label: index for index, label in enumerate(labels)}
            for name, labels in self.labels.items()
        }

    @functools.cached_property
    def _splitting_rules(self) -> splitting.Rules:
        return splitting.composed_rules(self.tables.get("splitting", {}))

    def _letters(self, word: str) -> str:
        """Returns the word in NFC, except for letters that the BiLSTM knows only as their decomposed parts.

        A model that glossax 0.1.0 trained may have such letters.
        """
        known = self.indices["letters"]
        return "".join(
            letter if letter in known or not all(part in known for part in decomposed(letter)) else decomposed(letter)
            for letter in composed(word)
        )

    def _spelled(self, words: Sequence[str], vectors: np.ndarray | None) -> Arrays:
        """Returns the BiLSTM's segment for a sentence, with its frozen `vectors` [1 + words, width] if it has any."""

        def number(item: str, inventory: str) -> int:
            index = self.indices[inventory].get(item)
            return _UNKNOWN if index is None else FIRST_KNOWN + index

        letters = np.full((len(words) + 2, 2, lstm.LETTERS), _PADDING, np.int32)
        for index, word in enumerate(map(self._letters, words), start=1):
            for side, reading in enumerate((word[-lstm.LETTERS :], word[: lstm.LETTERS][::-1])):
                letters[index, side, -len(reading) :] = [number(letter, "letters") for letter in reading]
        known = np.array([number(lowered(word), "words") for word in words], np.int32)
        segment = {"words": packing.bounded(known, _OPENING, _CLOSING), "letters": letters}
        return segment if vectors is None else segment | {"vectors": np.pad(vectors, ((0, 1), (0, 0)))}


def python_words(item: Any, number: int) -> list[str]:
    """Returns the checked words of a sentence that a program gave as a list, or as a string with spaces."""
    if not isinstance(item, str | Sequence | np.ndarray):
        raise UserError(f"sentence {number} must be a string or a list of words, not {item!r:.40}")
    words = item.split() if isinstance(item, str) else list(item)
    if not words:
        raise UserError(f"sentence {number} has no words")
    limits.check_words(len(words), f"sentence {number}")
    for word in words:
        if not isinstance(word, str) or not word or "\t" in word or "\n" in word:
            raise UserError(f"sentence {number}: {word!r} is not a word: a non-empty string with no tab or newline")
        json_records.text(word, "a word", f"sentence {number}")
    return words


@functools.partial(jax.jit, static_argnums=0)
def _lstm_states(module: lstm.BiLstm, params: Params, batch: Batch) -> Array:
    return cast(Array, module.apply({"params": params}, batch))
