"""Tagging, morphology and dependency parsing of CoNLL-U (thesis 5.3.1). The root is the sentence's opening piece."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from etils import epy

from glossax import limits
from glossax.configs.keys.words import LINEAR
from glossax.messages import LimitError, UserError, note, plural, warn
from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.families.family import FOR_WORDS
from glossax.models.model import HeadInfo, Labels
from glossax.models.portable import TAGS
from glossax.tasks import growing, soft_targets
from glossax.tasks.calibration import Claim
from glossax.tasks.comparing import check_same_words
from glossax.tasks.features import given_tags, joined
from glossax.tasks.scorers import Scorer
from glossax.tasks.task import (
    Comparison,
    Request,
    Scores,
    StepInfo,
    in_row,
    warn_of_unseen,
)
from glossax.tasks.ud import confidence, morphology, ud_scores
from glossax.tasks.ud.alignment import Alignment
from glossax.tasks.ud.draft import Draft
from glossax.tasks.ud.subtrees import Subtrees
from glossax.tasks.words import WordTask
from glossax.text import conllu, plain
from glossax.text.composing import composed
from glossax.text.conllu import BLANK, Sentence
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import IGNORE, Arrays
from glossax.text.splitting import Token

with epy.lazy_imports():
    import jax.numpy as jnp

    from glossax.models.layers import attention
    from glossax.tasks.ud import network

_PREDICTED = ("lemma", "upos", "xpos", "feats", "head", "deprel")
_SOFT_HEADS = soft_targets.CLASSES + "heads"

# If a lexicon has less than this share of a text's words, the text is taken to be in another language.
_SAME_LANGUAGE = 0.15


@dataclasses.dataclass(frozen=True, kw_only=True)
class Treebank(WordTask[Sentence]):
    tags: bool
    parses: bool
    subtrees: Subtrees = dataclasses.field(default_factory=Subtrees, compare=False, repr=False)

    suffixes: ClassVar[tuple[str, ...]] = (".conllu", ".conllup", ".conllx")
    has_columns: ClassVar[bool] = True  # of a table to annotate
    input_keeps_annotation: ClassVar[bool] = True
    pair_outputs: ClassVar[tuple[str, ...]] = ("heads",)
    has_multiword_tokens: ClassVar[bool] = True

    @property
    def metric(self) -> str:
        return self._main_metrics[-1]

    @property
    def exports_as(self) -> str | None:
        return FOR_WORDS if self.tags and self.is_plain else None

    @property
    def shortcut_outputs(self) -> tuple[str, ...]:
        return ("parser_states",) if self.parses and self.joins_features else ()

    # Files

    def read(self, path: Path, split: str | None = None) -> list[Sentence]:
        if self.columns:
            raise UserError(f"{path}: a treebank has no columns to name; the task tag learns any one of them")
        sentences = [self._checked(sentence, as_gold=True) for sentence in plain.read_treebank(path)]
        if self.parses and (forests := [sentence for sentence in sentences if sentence.heads.count(0) > 1]):
            warn(
                f"more than one root in {plural(len(forests), 'sentence')}, first at {forests[0].place()}; "
                "predicted trees have one"
            )
        return sentences

    def read_input(self, path: Path, request: Request) -> Iterator[Sentence]:
        for sentence in plain.read_sentences(path, self.splitting_rules(request), columns=self.columns):
            yield self._checked(sentence, as_gold=request.complete)

    def write(self, examples: Iterable[Sentence]) -> Iterator[str]:
        return conllu.write(map(confidence.in_misc, examples))

    def from_sentence(self, sentence: Sentence) -> Sentence:
        return self._checked(sentence, as_gold=False)

    def word_fields(self, example: Sentence) -> dict[str, Sequence[Any]]:
        fields: dict[str, Sequence[Any]] = {name: example.column(name) for name in filter(self._predicts, _PREDICTED)}
        if "head" in fields:
            fields["head"] = [int(head) for head in fields["head"]]
        return fields

    def to_python(self, example: Sentence) -> list[dict[str, Any]]:
        words: list[dict[str, Any]] = super().to_python(example)
        for index, word in enumerate(words if example.confidences else ()):
            word["confidence"] = {name: round(own[index], 4) for name, own in example.confidences.items()}
        return words

    def tokens(self, example: Sentence) -> Sequence[Token]:
        return example.tokens

    def words(self, example: Sentence) -> Sequence[str]:
        if isinstance(self.states, joined.Joined) and given_tags.NAME in self.states.names:
            return given_tags.delexicalised(example)
        return super().words(example)

    def targets(self, example: Sentence) -> np.ndarray:
        return np.array([self.indices[TAGS].get(tag, IGNORE) for tag in _labels(example, "upos")], np.int32)

    # Training

    def learn_labels(self, examples: Sequence[Sentence]) -> Labels:
        for metric in self._main_metrics:
            if not ud_scores.count_gold(examples, metric):
                columns = " and ".join(ud_scores.COLUMNS[metric]).upper()
                raise UserError(f"{examples[0].path}: no word to train on has {columns}, which {self.name} needs")
        labels = morphology.learn_labels(examples) if self.options.get("morphology") else {}
        if self.tags:
            labels[TAGS] = sorted({tag for sentence in examples for tag in _labels(sentence, "upos")} - {BLANK})
        if self.parses:
            # The root's relation is learned from the data too, since not every scheme calls it `root`.
            arcs = {arc for s in examples for arc in zip(_labels(s, "deprel"), s.heads, strict=True)}
            at_root = {relation for relation, head in arcs if head == 0} - {BLANK} or {"root"}
            elsewhere = {relation for relation, head in arcs if head} - {BLANK} or {"dep"}
            labels["relations"] = sorted(({relation for relation, _ in arcs} - {BLANK}) | at_root | elsewhere)
            labels["root_relations"] = sorted(at_root)
            labels["root_only_relations"] = sorted(at_root - elsewhere)
        return labels

    def fit(self, examples: Sequence[Sentence], tokenizer: Inputs) -> Self:
        fitted = super().fit(examples, tokenizer)
        return fitted.but(tables=fitted.tables | {"lexicon": morphology.count_classes(examples, self.labels)})

    def grow(self, earlier: HeadInfo, examples: Sequence[Sentence]) -> Self | None:
        """Also keeps predicting a column that the new data lacks, unless the earlier head learned another language."""
        grown = super().grow(earlier, examples)
        if grown is None:
            return None
        is_known = self.is_known_to(earlier, examples)
        labels = dict(grown.labels)
        if not (is_known and self.options.get("morphology")):
            labels = {name: labels[name] for name in self.labels}
        if self.parses:
            elsewhere = _non_root_relations(earlier.labels) | _non_root_relations(self.labels)
            labels["root_only_relations"] = [one for one in labels["root_only_relations"] if one not in elsewhere]

        old = earlier.tables.get("lexicon", {}) if is_known else {}
        new = self.tables["lexicon"]
        columns = [column for column in morphology.COLUMNS if column in labels]
        lexicon = {column: growing.added_counts(old.get(column, {}), new.get(column, {})) for column in columns}
        return grown.but(labels=labels, tables=grown.tables | {"lexicon": lexicon})

    def is_known_to(self, earlier: HeadInfo, examples: Sequence[Sentence]) -> bool:
        share = morphology.known_share(earlier.tables.get("lexicon", {}), examples)
        return share is None or share >= _SAME_LANGUAGE

    def encode(self, examples: Sequence[Sentence], tokenizer: Inputs, row_length: int) -> list[Arrays]:
        segments = []
        for segment, places in self.cuts(examples, self._gold(examples), tokenizer, row_length):
            if self.parses:
                heads = segment["gold_heads"]
                places = np.concatenate([[0], places])
                heads = np.where(heads == IGNORE, IGNORE, places[heads])
                if _SOFT_HEADS in segment:
                    likely, logits = places[segment[_SOFT_HEADS]], soft_targets.LOGITS + "heads"
                    segment[_SOFT_HEADS] = np.maximum(likely, 0).astype(np.int32)
                    segment[logits] = np.where(likely == IGNORE, soft_targets.IMPOSSIBLE, segment[logits])
                segment["gold_heads"] = heads
                segment["gold_relations"] = np.where(heads == IGNORE, IGNORE, segment["gold_relations"])
            segments.append(segment)
        if self.parses:
            kept = sum(int(np.sum(segment["gold_heads"] != IGNORE)) for segment in segments)
            if lost := ud_scores.count_gold(examples, "uas") - kept:
                note(f"arcs that leave their window, and so add no loss: {lost:,}")
        return segments

    def with_segments(self, segments: Sequence[Arrays]) -> Self:
        return self.but(subtrees=Subtrees(segments)) if self._exchange_rate else self

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo) -> Arrays:
        if self._exchange_rate and _SOFT_HEADS not in row:
            row = self.subtrees.exchanged(row, self._exchange_rate, rng)
        return super().finish_row(row, rng, step_info)

    def top(self, config: Backbone) -> "network.Top":
        counts = tuple((name, len(self.labels[name])) for name in (TAGS, *morphology.COLUMNS) if name in self.labels)
        relations = len(self.labels.get("relations", ()))
        lstm_width = self.options["width"] if self.joins_features else 0
        sets = self._feature_sets if self.joins_features else ()
        return network.Top(config, counts, relations, self.dropout, self.transforms(config), lstm_width, sets)

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        batch = dict(batch)
        if self.parses:
            batch["heads"] = jnp.maximum(batch["gold_heads"], 0)
            batch["gold_heads"] = jnp.where(batch["gold_heads"] == IGNORE, IGNORE, in_row(batch, batch["heads"]))
        logits = self.logits(config, params, batch)
        logits.pop("parser_states", None)

        if self.parses:
            segments = batch["segments"]
            is_node = (batch["is_word"] == 1) | (batch["positions"] == 0)
            allowed = (segments[:, :, None] == segments[:, None, :]) & is_node[:, None, :]
            logits["heads"] = jnp.where(
                allowed & ~jnp.eye(segments.shape[1], dtype=bool), logits["heads"], attention.MASKED_LOGIT
            )
        losses: dict[str, Array] = {}
        for name, own in logits.items():
            output = name.removeprefix(network.EARLY)
            losses[f"gold_{output}"] = losses.get(f"gold_{output}", 0) + self.word_loss(output, own, batch)
        return losses

    # Prediction and scores

    def decode(self, scorer: Scorer, examples: Sequence[Sentence], request: Request) -> list[Sentence]:
        drafts = [Draft(self, sentence, request) for sentence in examples]
        first_pass = [TAGS] if self.tags else []
        first_pass.extend(self._decoders)
        if self.parses:
            first_pass.append("heads")
        for index, logits in scorer(first_pass):
            draft = drafts[index]
            if self.tags:
                scores = logits[TAGS]
                best = scores.argmax(-1)
                draft.fill("upos", [self.labels[TAGS][tag] for tag in best], scores, best)
            for column, decoder in self._decoders.items():
                scores = decoder.scores(logits[column], draft.forms, draft.columns["upos"], not request.confidence)
                best = scores.argmax(-1)
                draft.fill(column, list(map(decoder.value, best, draft.forms)), scores, best)
            if self.parses:
                draft.attach(logits["heads"])

        if self.parses:
            relations = self.labels["relations"]
            at_root = np.isin(relations, self.labels["root_relations"])
            elsewhere = ~np.isin(relations, self.labels["root_only_relations"])
            trees = [{"heads": np.array([0, *map(int, draft.columns["head"])], np.int32)} for draft in drafts]
            for index, logits in scorer(["relations"], trees):
                allowed = np.where(trees[index]["heads"][1:, None] == 0, at_root, elsewhere)
                scores = np.where(allowed, logits["relations"], -np.inf)
                best = scores.argmax(-1)
                drafts[index].fill("deprel", [relations[relation] for relation in best], scores, best)
        return [draft.finished() for draft in drafts]

    def claims(self, gold: Sentence, system: Sentence) -> Iterator[Claim]:
        return confidence.claims(gold, system)

    def without_confidence(self, example: Sentence) -> Sentence:
        return dataclasses.replace(example, confidences={})

    def certainties(self, example: Sentence) -> Sequence[float]:
        return confidence.certainties(example)

    def with_doubts_marked(self, example: Sentence, below: float) -> Sentence:
        return confidence.with_doubts(example, below)

    def can_score(self, examples: Sequence[Sentence]) -> bool:
        return ud_scores.count_gold(examples, self.metric) > 0

    def review(self, examples: Sequence[Sentence], name: str) -> None:
        words = sum(map(len, examples))
        counts = {metric: ud_scores.count_gold(examples, metric) for metric in self._main_metrics}
        if not any(counts.values()):
            raise UserError(f"{name}: no word has the gold annotation that {self.name} is scored on")
        if min(counts.values()) < words:
            scored = f"{' / '.join(map(str, counts.values()))} of its {words} words for {' / '.join(counts)}"
            note(f"{name} is partly annotated: scored {scored}")

        for column, inventory in (("upos", TAGS), ("deprel", "relations")):
            if inventory in self.labels:
                found = ((label, s.place(index)) for s in examples for index, label in enumerate(_labels(s, column)))
                warn_of_unseen(column.upper(), [BLANK, *self.indices[inventory]], found)

    def score(self, gold: Sequence[Sentence], system: Sequence[Sentence]) -> Scores:
        check_same_words(gold, system)
        return {metric: ud_scores.accuracy(gold, system, metric) for metric in self._scored(gold, system)}

    def score_aligned(self, gold: Sequence[Sentence], system: Sequence[Sentence]) -> Scores:
        """As `score`, but the system may have split the text in another way, which is scored too."""
        if [list(map(composed, one.words)) for one in gold] != [list(map(composed, one.words)) for one in system]:
            return Alignment(gold, system).scores(self._scored(gold, system))
        scores = {"words": 100.0, "sentences": 100.0} | self.score(gold, system)
        # A system that was given the gold words may have dropped the lines of multiword tokens, and so their text.
        with contextlib.suppress(UserError):
            return Alignment(gold, system).scores() | scores
        return scores

    def _scored(self, gold: Sequence[Sentence], system: Sequence[Sentence]) -> list[str]:
        metrics = []
        for metric, (column, *_) in ud_scores.COLUMNS.items():
            if column in morphology.COLUMNS and not self.labels:
                # No model says which columns were predicted, so score whichever ones the system's file has.
                is_scored = self.tags and self.parses and ud_scores.count_gold(system, metric) > 0
            else:
                is_scored = self._predicts(column)
            if is_scored and ud_scores.count_gold(gold, metric):
                metrics.append(metric)
        return metrics

    def compare(self, gold: Sentence, system: Sentence) -> Comparison:
        return ud_scores.compare(gold, system, self._main_metrics)

    def baseline(self, gold: Sequence[Sentence]) -> tuple[str, list[Sentence]]:
        names = []
        if self.tags:
            names.append("the majority tag")
        if self.parses:
            names.append("the word to the left as head")
        return " and ".join(names), ud_scores.baseline(gold)

    def as_linear(self) -> Self | None:
        if type(self) is not Treebank or not self.tags:
            return None
        return self.but(parses=False, labels={TAGS: self.labels[TAGS]}, options={"recipe": LINEAR}, tables={})

    @property
    def _exchange_rate(self) -> float:
        return self.options["exchange"] if self.parses and self.joins_features and self.states.is_frozen else 0.0

    @property
    def _main_metrics(self) -> list[str]:
        metrics = []
        if self.tags:
            metrics.append("upos")
        if self.parses:
            metrics += ["uas", "las"]
        return metrics

    @functools.cached_property
    def _feature_sets(self) -> tuple[tuple[int, ...], ...]:
        return morphology.feature_sets(self.labels.get("feats", ()))

    @functools.cached_property
    def _decoders(self) -> dict[str, morphology.Decoder]:
        lexicon = self.tables.get("lexicon", {})
        if self.joins_features:  # its word embeddings know better than the lexicon which tags a word takes
            lexicon = {"lemma": lexicon.get("lemma", {})}
        return {
            column: morphology.Decoder(column, self.labels[column], lexicon.get(column, {}), self.joins_features)
            for column in morphology.COLUMNS
            if column in self.labels
        }

    def _predicts(self, column: str) -> bool:
        if column in morphology.COLUMNS:
            return column in self.labels
        return self.tags if column == "upos" else self.parses

    def _checked(self, sentence: Sentence, as_gold: bool) -> Sentence:
        if self.parses and len(sentence) > limits.PARSED_WORDS:
            raise LimitError(
                f"{sentence.place()}: a sentence of {len(sentence):,} words; "
                f"the parser's limit is {limits.PARSED_WORDS:,}"
            )
        if self.parses and as_gold:
            conllu.check_acyclic(sentence)
        return sentence

    def _gold(self, examples: Sequence[Sentence]) -> list[Arrays]:
        """Returns each sentence's target arrays, with an entry for each word. An unknown label adds no loss."""
        classes: dict[str, Sequence[Sequence[str | None]]] = {}
        for name, column in ((TAGS, "upos"), ("relations", "deprel")):
            if name in self.labels:
                classes[name] = [[None if label == BLANK else label for label in _labels(s, column)] for s in examples]
        classes |= {column: morphology.classes(examples, column) for column in self._decoders}

        gold: list[Arrays] = [{} for _ in examples]
        for name, rows in classes.items():
            for arrays, row in zip(gold, rows, strict=True):
                targets = [IGNORE if label is None else self.indices[name].get(label, IGNORE) for label in row]
                arrays[f"gold_{name}"] = np.array(targets, np.int32)
        if self.parses:
            for arrays, sentence in zip(gold, examples, strict=True):
                arrays["gold_heads"] = np.array([IGNORE if head is None else head for head in sentence.heads], np.int32)
        return gold


def _non_root_relations(labels: Labels) -> set[str]:
    return set(labels["relations"]) - set(labels["root_only_relations"])


def _labels(sentence: Sentence, column: str) -> list[str]:
    return [composed(label) for label in sentence.column(column)]


TASKS = [
    Treebank(name="pos", tags=True, parses=False),
    Treebank(name="parse", tags=False, parses=True),
    Treebank(name="ud", tags=True, parses=True),
]
