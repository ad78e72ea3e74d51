"""The task `segment`: learns from a treebank how its running text is split (thesis 4.2.4)."""

import dataclasses
import itertools
import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import regex
from etils import epy

from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.inference import Runner
from glossax.models.model import HeadInfo, Labels
from glossax.tasks import task
from glossax.tasks.comparing import percent
from glossax.tasks.segment import characters, edits
from glossax.tasks.segment.characters import INSIDE, MULTIWORD, TOKEN, Characters, Lexicon, lower
from glossax.tasks.segment.segmenter import Segmenter, letter_ids
from glossax.tasks.task import Comparison, Request, Scores, Task, TrainingScope, summed_cross_entropy
from glossax.tasks.ud.alignment import Alignment
from glossax.text import conllu, packing, plain, running, wrapping
from glossax.text.composing import composed
from glossax.text.conllu import Sentence
from glossax.text.formats.tables import cells
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import IGNORE, Arrays
from glossax.text.private import is_private
from glossax.text.sentence_ends import FALSE_ENDS
from glossax.text.splitter import Splitter
from glossax.text.splitting import Token

with epy.lazy_imports():
    from glossax.tasks.segment import network

NAME = "segment"

# An epoch reads the sentences in this many orders, so that their ends meet other beginnings, up to a limit.
_ORDERS, _MOST_CHARACTERS = 10, 1_000_000
_SENTENCES_AT_ONCE = 200
_FORGOTTEN = 0.5  # each further occurrence of a token multiplies by this the chance that the lexicon hides it
_SENTENCES_TO_HOLD_OUT_TOGETHER = 4

_FULL_WIDTH_END = regex.compile(r"(?r)[。！？]\p{P}*$")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Passage:
    paragraph: plain.Paragraph
    path: str
    sentences: Sequence[Sentence] = ()
    tokens: Sequence[Sequence[Token]] = ()  # of its gold sentences, with the spaces of running text


@dataclasses.dataclass(frozen=True, kw_only=True)
class Segmentation(Task[Passage]):
    suffixes: ClassVar[tuple[str, ...]] = (".conllu", ".conllup", ".conllx")
    has_columns: ClassVar[bool] = True  # of a table to split
    allows_transliteration: ClassVar[bool] = False

    @property
    def metric(self) -> str:
        return "f1"

    @property
    def trains(self) -> TrainingScope:
        return TrainingScope.HEAD

    @property
    def needs_encoder(self) -> bool:
        return False

    # Files

    def read(self, path: Path, split: str | None = None) -> list[Passage]:
        return passages(list(plain.read_treebank(path)), _SENTENCES_TO_HOLD_OUT_TOGETHER if split == "train" else None)

    def read_input(self, path: Path, request: Request) -> Iterator[Passage]:
        lines = request.splitter.lines if request.splitter else wrapping.AUTO
        return (Passage(paragraph=one, path=str(path)) for one in plain.read_paragraphs(path, lines, self.columns))

    def write(self, examples: Iterable[Passage]) -> Iterator[str]:
        return conllu.write(plain.numbered(sentence for passage in examples for sentence in passage.sentences))

    def from_python(self, item: Any, number: int, request: Request) -> Passage:
        text = cells.checked_text(item, "the text", f"example {number}")
        return Passage(paragraph=plain.Paragraph(text, number), path="example")

    def to_python(self, example: Passage) -> list[list[str]]:
        return [sentence.words for sentence in example.sentences]

    def text(self, example: Passage) -> str:
        return example.paragraph.text

    # Training

    def learn_labels(self, examples: Sequence[Passage]) -> Labels:
        letters = Counter(letter for token in _tokens(examples) for letter in lower(_plain(token.form)))
        multiword = {(_plain(one.form), *one.words) for one in _tokens(examples) if len(one.words) > 1}
        public = [own for own in multiword if not any(map(is_private, own))]
        found = Counter(edit for form, *words in public for edit in edits.between(form, list(map(composed, words))))
        return {
            "letters": sorted(letter for letter, count in letters.items() if count > 1),
            "edits": sorted({*edits.USUAL, *(edit for edit, count in found.items() if count > 1)}),
        }

    def fit(self, examples: Sequence[Passage], tokenizer: Inputs) -> Self:
        single: set[str] = set()
        readings: dict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
        for token in _tokens(examples):
            if any(map(is_private, [token.form, *token.words])):
                continue
            if len(token.words) > 1:
                readings[lower(_plain(token.form))][tuple(lower(composed(word)) for word in token.words)] += 1
            else:
                single.add(lower(_plain(token.form)))
        tables = {
            "tokens": sorted(word for word in single if len(word) <= characters.LONGEST_WORD or word in readings),
            "multiword": {form: list(seen.most_common(1)[0][0]) for form, seen in sorted(readings.items())},
            "has_inner_spaces": sum(len(token.form.split()) > 1 for token in _tokens(examples)) > 1,
            "may_end": _marks_that_may_end(examples),
            "characters": size(examples),
        }
        return self.but(tables=tables)

    def grow(self, earlier: HeadInfo, examples: Sequence[Passage]) -> None:
        """A segmenter trains in minutes, and so always starts afresh."""

    def encode(self, examples: Sequence[Passage], tokenizer: Inputs, row_length: int) -> list[Arrays]:
        sentences = [list(tokens) for passage in examples for tokens in passage.tokens]
        counts = Counter(lower(_plain(token.form)) for token in _tokens(examples))
        lexicon = Lexicon([*self.tables["tokens"], *self.tables["multiword"]])
        rng, segments = random.Random(0), []
        for order in range(min(_ORDERS, math.ceil(_MOST_CHARACTERS / max(size(examples), 1)))):
            if order:
                sentences = [_respaced(tokens, rng) for tokens in rng.sample(sentences, len(sentences))]
            for first in range(0, len(sentences), _SENTENCES_AT_ONCE):
                whole = self._encoded(sentences[first : first + _SENTENCES_AT_ONCE], lexicon, counts, rng)
                length = packing.length_of(whole)
                edges = sorted({0, *range(rng.randrange(row_length), length, row_length), length})
                segments += [{name: own[a:b] for name, own in whole.items()} for a, b in itertools.pairwise(edges)]
        return rng.sample(segments, min(len(segments), _MOST_CHARACTERS // row_length))

    def init_head(self, config: Backbone, key: Array) -> Params:
        inputs = characters.arrays(Characters("a"), {}, Lexicon(()))
        return task.init(self._network, key, packing.stack_rows([packing.fill_row([inputs], 2)], 1))

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        """Every target counts as much as any other, however rare its kind."""
        logits = task.apply(self._network, params["head"], batch)
        targets = {"cuts": batch["gold_cuts"], "ends": batch["ends"], "edits": batch["edits"]}
        is_read = batch["gold_cuts"] != IGNORE
        losses = [summed_cross_entropy(logits[name], is_read * (own + 1) - 1) for name, own in targets.items()]
        return {"gold_cuts": losses[0] + losses[1] + losses[2]}

    # Prediction and scores

    def predict(self, runner: Runner, examples: Sequence[Passage], request: Request) -> list[Passage]:
        own = request.splitter or Splitter(Segmenter(self.info, runner.engine))
        return split(own, examples)

    def can_score(self, examples: Sequence[Passage]) -> bool:
        return any(passage.sentences for passage in examples)

    def score(self, gold: Sequence[Passage], system: Sequence[Passage]) -> Scores:
        """Returns the F1 of tokens, of words and of sentences, and as `f1` that of words and sentences together."""
        aligned = Alignment(*([one for passage in side for one in passage.sentences] for side in (gold, system)))
        return aligned.scores() | {"f1": percent(*_pooled(aligned))}

    def compare(self, gold: Passage, system: Passage) -> Comparison:
        aligned = Alignment(gold.sentences, system.sentences)
        return Comparison(tallies={"f1": _pooled(aligned), **aligned.tallies()})

    @property
    def _network(self) -> "network.Network":
        return network.Network(len(self.labels["letters"]), len(self.labels["edits"]), self.dropout)

    def _encoded(
        self, sentences: Sequence[Sequence[Token]], lexicon: Lexicon, counts: Counter[str], rng: random.Random
    ) -> Arrays:
        # Each form is composed alone, as the targets count its characters.
        tokens = [
            token._replace(form=" ".join(map(composed, token.form.split()))) for own in sentences for token in own
        ]
        own = Characters(running.text_of(list(_kept_apart(tokens))))
        cuts = np.full(len(own.text), INSIDE, np.int32)
        ends, chosen = np.full((2, len(own.text)), IGNORE, np.int32)
        final = set(itertools.accumulate(map(len, sentences)))
        indices = {edit: index for index, edit in enumerate(self.labels["edits"])}
        hidden, start = set(), 0
        for number, token in enumerate(tokens, start=1):
            if not (form := _plain(token.form)):
                continue
            end = start + len(form)
            cuts[end - 1], ends[end - 1] = TOKEN, number in final
            if len(token.words) > 1:
                cuts[end - 1] = MULTIWORD
                chosen[start:end] = [
                    indices.get(x, IGNORE) for x in edits.between(form, list(map(composed, token.words)))
                ]
            # Rare tokens stand for those that new text brings.
            if rng.random() < _FORGOTTEN ** (counts[lower(form)] - 1):
                hidden.add((start, end))
            start = end
        inputs = characters.arrays(own, letter_ids(self.labels["letters"]), lexicon, hidden)
        return inputs | {"gold_cuts": cuts, "ends": ends, "edits": chosen}


def passages(sentences: Sequence[Sentence], most: int | None = None) -> list[Passage]:
    """Returns the paragraphs of a treebank's file, each cut into parts of `most` sentences if that is given."""
    spaced, found = iter(running.tokens(sentences)), []
    for paragraph in running.paragraphs(sentences):
        for start in range(0, len(paragraph), most or len(paragraph)):
            own = paragraph[start : start + (most or len(paragraph))]
            tokens = [next(spaced) for _ in own]
            text = plain.Paragraph("".join(map(running.text_of, tokens)).strip(), own[0].line_numbers[0])
            found.append(Passage(paragraph=text, path=own[0].path, sentences=own, tokens=tokens))
    return found


def split(splitter: Splitter, examples: Sequence[Passage]) -> list[Passage]:
    """Returns the passages with the sentences that `splitter` finds in their text."""
    found = splitter.sentences([passage.paragraph.text for passage in examples])
    return [
        Passage(paragraph=one.paragraph, path=one.path, sentences=list(one.paragraph.sentences(own, one.path)))
        for one, own in zip(examples, found, strict=True)
    ]


def size(examples: Sequence[Passage]) -> int:
    return sum(len(passage.paragraph.text) for passage in examples)


def _tokens(examples: Sequence[Passage]) -> Iterator[Token]:
    return (token for passage in examples for tokens in passage.tokens for token in tokens)


def _plain(form: str) -> str:
    return "".join(map(composed, form.split()))


def _kept_apart(tokens: Sequence[Token]) -> Iterator[Token]:
    """Puts a space before a token that would compose with the one before it, such as a lone accent."""
    for token, following in itertools.zip_longest(tokens, tokens[1:]):
        joint = token.form[-1:] + (following.form[:1] if following else "")
        yield token if composed(joint) == joint else token._replace(space_after=True)


def _respaced(tokens: list[Token], rng: random.Random) -> list[Token]:
    """Chinese and Japanese come with or without a space between sentences."""
    if not _FULL_WIDTH_END.search(running.text_of(tokens[-3:]).strip()):
        return tokens
    return [*tokens[:-1], tokens[-1]._replace(space_after=rng.random() < 0.3)]


def _marks_that_may_end(examples: Sequence[Passage]) -> list[str]:
    """Returns the marks at which the rules end no sentence, and the training data often does."""
    seen, ending = Counter[int](), Counter[int]()
    for passage in examples:
        marks = Characters(f"{passage.paragraph.text} A").marks[:-1]
        ends = np.cumsum([sum(len(_plain(token.form)) for token in tokens) for tokens in passage.tokens]) - 1
        seen.update(marks.tolist())
        ending.update(marks[ends[(ends >= 0) & (ends < len(marks))]].tolist())
    return [mark.name for mark in FALSE_ENDS if ending[mark] >= max(3, seen[mark] / 4)]


def _pooled(aligned: Alignment) -> tuple[int, int]:
    tallies = aligned.tallies()
    return tallies["words"][0] + tallies["sentences"][0], tallies["words"][1] + tallies["sentences"][1]


TASKS = [Segmentation(name=NAME)]
