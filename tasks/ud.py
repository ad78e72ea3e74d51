"""Tagging and dependency parsing of CoNLL-U (thesis 5.3.1). A word is its first piece; the root is the opening one."""

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from glossax.models import encoder
from glossax.models.dropout import Dropout
from glossax.models.encoder import EXCLUDED, Batch, EncoderConfig, Params
from glossax.models.huggingface import TAGGER, TAGS
from glossax.models.inference import Runner
from glossax.models.model import Labels
from glossax.tasks import trees, ud_scores
from glossax.tasks.biaffine import Parser
from glossax.tasks.task import Scores, summed_cross_entropy
from glossax.text import conllu, packing, plain
from glossax.text.conllu import BLANK, Sentence
from glossax.text.messages import UserError, note, plural, warn
from glossax.text.packing import IGNORE, Arrays
from glossax.text.tokenizer import Pieces, Tokenizer

# Parsing takes time and memory in the square of this.
MAX_WORDS = 5000


class Head(nn.Module):
    config: EncoderConfig
    tag_count: int  # 0 for no tagger
    relation_count: int  # 0 for no parser
    dropout: float

    def setup(self) -> None:
        self.drop = Dropout(self.dropout)
        if self.tag_count:
            self.tagger = encoder.dense(self.config, self.tag_count, TAGGER)
        if self.relation_count:
            self.parser = Parser(self.relation_count, self.dropout, self.config.dtype)

    def __call__(self, states: Array, heads: Array, seeds: Array | None = None) -> dict[str, Array]:
        """Logits for `states` [rows, length, width]. Relations are scored for the arcs from `heads` [rows, length]."""
        states = self.drop(states, seeds)
        logits = {}
        if self.tag_count:
            logits["tags"] = self.tagger(states).astype(jnp.float32)
        if self.relation_count:
            logits["heads"] = self.parser.arcs(states, seeds)
            logits["relations"] = self.parser.relations(states, heads, seeds)
        return logits

    @nn.nowrap
    def logits(self, params: Params, states: Array, heads: Array, seeds: Array | None = None) -> dict[str, Array]:
        return cast(dict[str, Array], self.apply({"params": params}, states, heads, seeds))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Treebank:
    name: str
    tags: bool
    parses: bool
    labels: Labels = dataclasses.field(default_factory=dict)
    dropout: float = 0.0

    suffix: ClassVar[str] = ".conllu"
    is_tied: ClassVar[bool] = False

    @property
    def metric(self) -> str:
        return self._metrics[-1]

    def configured(self, labels: Labels, dropout: float = 0.0) -> "Treebank":
        return dataclasses.replace(self, labels=labels, dropout=dropout)

    # Files and labels

    def read(self, path: Path) -> list[Sentence]:
        sentences = self._within_limit(conllu.read(path))
        if self.parses:
            for sentence in sentences:
                conllu.check_acyclic(sentence)
            if forests := [sentence for sentence in sentences if sentence.heads.count(0) > 1]:
                warn(
                    f"more than one root in {plural(len(forests), 'sentence')}, first at {forests[0].place()}; "
                    "predicted trees have one"
                )
        return sentences

    def read_input(self, path: Path) -> list[Sentence]:
        return self._within_limit(plain.read_sentences(path))

    def to_text(self, examples: Sequence[Sentence]) -> str:
        return conllu.to_text(examples)

    def text(self, example: Sentence) -> str:
        return " ".join(example.words)

    def learn_labels(self, examples: Sequence[Sentence]) -> Labels:
        for metric in self._metrics:
            if not ud_scores.count_gold(examples, metric):
                columns = " and ".join(ud_scores.COLUMNS[metric]).upper()
                raise UserError(f"{examples[0].path}: no word to train on has {columns}, which {self.name} needs")
        labels = {}
        if self.tags:
            labels[TAGS] = sorted({tag for sentence in examples for tag in sentence.column("upos")} - {BLANK})
        if self.parses:
            # What labels the root is learned too, since not every scheme calls it `root`.
            arcs = {arc for sentence in examples for arc in zip(sentence.column("deprel"), sentence.heads, strict=True)}
            at_root = {relation for relation, head in arcs if head == 0} - {BLANK} or {"root"}
            elsewhere = {relation for relation, head in arcs if head} - {BLANK} or {"dep"}
            labels["relations"] = sorted(({relation for relation, _ in arcs} - {BLANK}) | at_root | elsewhere)
            labels["root_relations"] = sorted(at_root)
            labels["root_only_relations"] = sorted(at_root - elsewhere)
        return labels

    def can_score(self, examples: Sequence[Sentence]) -> bool:
        return ud_scores.count_gold(examples, self.metric) > 0

    def review(self, examples: Sequence[Sentence], name: str) -> None:
        words = sum(map(len, examples))
        counts = {metric: ud_scores.count_gold(examples, metric) for metric in self._metrics}
        if not any(counts.values()):
            raise UserError(f"{name}: no word has the gold annotation that {self.name} is scored on")
        if min(counts.values()) < words:
            scored = f"{' / '.join(map(str, counts.values()))} of its {words} words for {' / '.join(counts)}"
            note(f"{name} is partly annotated: scored {scored}")

        for column, inventory in (("upos", TAGS), ("deprel", "relations")):
            if inventory not in self.labels:
                continue
            known = {BLANK, *self.labels[inventory]}
            unseen: dict[str, str] = {}
            for sentence in examples:
                for index, label in enumerate(sentence.column(column)):
                    if label not in known:
                        unseen.setdefault(label, sentence.place(index))
            if unseen:
                listed = ", ".join(f"{label} ({place})" for label, place in unseen.items())
                warn(f"{column.upper()} not seen in training, and so never predicted: {listed}")

    def score(self, gold: Sequence[Sentence], system: Sequence[Sentence]) -> Scores:
        ud_scores.check_same_words(gold, system)
        metrics = [metric for metric in self._metrics if ud_scores.count_gold(gold, metric)]
        return {metric: ud_scores.accuracy(gold, system, metric) for metric in metrics}

    # Training

    def encode(self, examples: Sequence[Sentence], tokenizer: Tokenizer, row_length: int) -> list[Arrays]:
        segments, cut = [], 0
        for sentence, pieces in zip(examples, tokenizer.encode_words([s.words for s in examples]), strict=True):
            windows = packing.windows(len(pieces.ids), row_length - 2)
            gold = self._gold(sentence)
            segments += [_segment(pieces, gold, window, tokenizer) for window in windows]
            cut += len(windows) > 1
        if cut:
            message = f"{plural(cut, 'sentence')} longer than a row of {row_length} pieces will train as windows"
            if self.parses:
                kept = sum(int(np.sum(segment["gold_heads"] != IGNORE)) for segment in segments)
                lost = ud_scores.count_gold(examples, "uas") - kept
                message += f"; arcs that leave their window, and so add no loss: {lost:,}"
            note(message)
        return segments

    def finish_row(self, row: Arrays, rng: np.random.Generator) -> Arrays:
        return row

    def init_head(self, config: EncoderConfig, key: Array) -> Params:
        states, heads = np.zeros((1, 1, config.width), np.float32), np.zeros((1, 1), np.int32)
        return jax.jit(self._head(config).init)(key, states, heads)["params"]

    def head_flops(self, config: EncoderConfig, row_length: int) -> float:
        shapes = jax.eval_shape(lambda: self.init_head(config, jax.random.key(0)))
        return 6 * sum(leaf.size for leaf in jax.tree.leaves(shapes))

    def losses(self, config: EncoderConfig, params: Params, batch: Batch) -> dict[str, Array]:
        states = encoder.hidden_states(config, params["encoder"], batch)[-1]
        gold = dict(batch)
        if self.parses:
            gold["gold_heads"] = jnp.where(batch["gold_heads"] == IGNORE, IGNORE, _in_row(batch, "gold_heads"))
        heads = jnp.maximum(gold.get("gold_heads", 0), 0)
        logits = self._head(config).logits(params["head"], states, heads, batch.get("seeds"))

        if self.parses:
            segments = batch["segments"]
            allowed = (segments[:, :, None] == segments[:, None, :]) & (batch["is_node"][:, None, :] == 1)
            logits["heads"] = jnp.where(allowed & ~jnp.eye(segments.shape[1], dtype=bool), logits["heads"], EXCLUDED)
        return {f"gold_{name}": summed_cross_entropy(logits[name], gold[f"gold_{name}"]) for name in logits}

    # Prediction

    def predict(self, runner: Runner, examples: Sequence[Sentence]) -> list[Sentence]:
        vectors = runner.word_vectors([sentence.words for sentence in self._within_limit(examples)])
        nodes = [{"states": states, "heads": np.zeros(len(states), np.int32)} for states in vectors]
        head = functools.partial(_head_logits, self._head(runner.model.config), runner.model.params["head"])
        columns: list[dict[str, list[str]]] = [{} for _ in examples]

        first_pass = ("tags",) * self.tags + ("heads",) * self.parses
        for index, row, span in runner.run_packed(functools.partial(head, first_pass), nodes):
            if self.tags:
                columns[index]["upos"] = [self.labels[TAGS][tag] for tag in row["tags"][span][1:].argmax(-1)]
            if self.parses:
                nodes[index]["heads"][1:] = trees.best_tree(row["heads"][span, span][1:])

        if self.parses:
            relations = self.labels["relations"]
            at_root = np.isin(relations, self.labels["root_relations"])
            elsewhere = ~np.isin(relations, self.labels["root_only_relations"])
            for index, row, span in runner.run_packed(functools.partial(head, ("relations",)), nodes):
                heads = nodes[index]["heads"][1:]
                scores = np.where(
                    np.where(heads[:, None] == 0, at_root, elsewhere), row["relations"][span][1:], -np.inf
                )
                columns[index]["head"] = [str(head) for head in heads]
                columns[index]["deprel"] = [relations[relation] for relation in scores.argmax(-1)]
        return [sentence.with_columns(filled) for sentence, filled in zip(examples, columns, strict=True)]

    @property
    def _metrics(self) -> list[str]:
        return ["upos"] * self.tags + ["uas", "las"] * self.parses

    def _head(self, config: EncoderConfig) -> Head:
        return Head(config, len(self.labels.get(TAGS, ())), len(self.labels.get("relations", ())), self.dropout)

    def _within_limit(self, sentences: Sequence[Sentence]) -> list[Sentence]:
        for sentence in sentences:
            if self.parses and len(sentence) > MAX_WORDS:
                raise UserError(
                    f"{sentence.place()}: a sentence of {len(sentence):,} words; the parser's limit is {MAX_WORDS:,}"
                )
        return list(sentences)

    def _gold(self, sentence: Sentence) -> Arrays:
        """The targets, by word."""

        def indices(column: str, inventory: str) -> np.ndarray:
            labels = self.labels[inventory]
            return np.array([IGNORE if label == BLANK else labels.index(label) for label in sentence.column(column)])

        gold = {}
        if self.tags:
            gold["gold_tags"] = indices("upos", TAGS)
        if self.parses:
            gold["gold_heads"] = np.array([IGNORE if head is None else head for head in sentence.heads])
            gold["gold_relations"] = indices("deprel", "relations")
        return gold


def _segment(pieces: Pieces, gold: Arrays, window: packing.Window, tokenizer: Tokenizer) -> Arrays:
    """One window of a sentence, with the targets of the words that it owns at their first pieces."""
    starts = pieces.word_starts
    visible = (window.start <= starts) & (starts < window.end)
    owned = (window.own_start <= starts) & (starts < window.own_end)
    places = np.where(visible, starts - window.start + 1, IGNORE)
    segment = {"ids": packing.bounded(pieces.ids[window.start : window.end], tokenizer.cls_id, tokenizer.sep_id)}

    if "gold_heads" in gold:
        node_places = np.concatenate([[0], places])
        heads = np.where(gold["gold_heads"] == IGNORE, IGNORE, node_places[gold["gold_heads"]])
        gold = gold | {"gold_heads": heads, "gold_relations": np.where(heads == IGNORE, IGNORE, gold["gold_relations"])}
        segment["is_node"] = np.isin(np.arange(len(segment["ids"])), node_places).astype(np.int32)
    for name, values in gold.items():
        segment[name] = np.full_like(segment["ids"], IGNORE)
        segment[name][places[owned]] = values[owned]
    return segment


def _in_row(batch: Batch, name: str) -> Array:
    """Positions within a segment, as indices into the row."""
    return jnp.arange(batch["positions"].shape[1]) - batch["positions"] + batch[name]


@functools.partial(jax.jit, static_argnums=(0, 2))
def _head_logits(head: Head, params: Params, wanted: tuple[str, ...], batch: Batch) -> dict[str, Array]:
    """The compiler removes what only the other logits need."""
    logits = head.logits(params, batch["states"], _in_row(batch, "heads"))
    return {name: logits[name] for name in wanted}
