"""Lexical normalisation as the thesis does it (chapter 6): the language model head rewrites every piece.

A word can shrink, since a piece may become `[SPACE]`, which deletes it. A word can grow, since `[MASK]` pieces may be
inserted. So prediction runs the encoder twice: first to predict how many masks to insert after each piece, and then to
predict the piece at every position.
"""

import dataclasses
import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from etils import epy

from glossax.messages import UserError, note, plural
from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone, word_table
from glossax.models.config import EncoderConfig
from glossax.models.engine import Graph, Network
from glossax.models.inference import Runner
from glossax.models.model import MLM, Labels, Model
from glossax.tasks.normalize.normalization import Normalization, is_copied
from glossax.tasks.normalize.piece_alignment import Speller
from glossax.tasks.task import Request, StepInfo, TrainingScope, softmax, summed_cross_entropy
from glossax.text import packing
from glossax.text.formats.lexnorm import Post
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import IGNORE, Arrays
from glossax.text.subwords.tokenizer import subwords

with epy.lazy_imports():
    import jax.numpy as jnp

    from glossax.tasks.normalize import rewriter_network

_MAX_MASKS = 15  # the most masks that can be inserted after one piece
_SPACE = -2  # stands for `[SPACE]` in targets; `losses` replaces it with the real id, `vocab_size`

_speller = functools.lru_cache(1)(Speller)


class _Word(NamedTuple):
    ids: list[int]
    is_copied: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class Rewriter(Normalization):
    allows_transliteration = False

    @property
    def trains(self) -> TrainingScope:
        return TrainingScope.ALL

    def refusal(self, config: Backbone) -> str | None:
        is_plain = isinstance(config, EncoderConfig) and config.has_word_table and config.table_width == config.width
        return None if is_plain and config.noun == "an encoder" else "a masked language model of subwords"

    def fit(self, examples: Sequence[Post], tokenizer: Inputs) -> Self:
        if tokenizer.script:
            raise UserError(f"{self.name} writes in the model's pieces, so it cannot undo a transliteration")
        fitted = super().fit(examples, tokenizer)
        return fitted.but(tables=fitted.tables | {"mask_id": tokenizer.mask_id})

    def learn_labels(self, examples: Sequence[Post]) -> Labels:
        return super().learn_labels(examples) | {"counts": [str(count) for count in range(_MAX_MASKS + 1)]}

    def top(self, config: Backbone) -> "rewriter_network.Top":
        return rewriter_network.Top(config, _MAX_MASKS + 1)

    def top_inputs(self, config: Backbone) -> Arrays:
        return {"word_table": np.zeros((config.vocab_size, config.width), np.float32)}

    def start_from(self, model: Model, head: Params) -> Params:
        if model.task != MLM:
            note("the model has no language model head to start from, so this system will learn little")
        table = word_table(model.params["encoder"])
        space = np.random.default_rng(0).normal(table.mean(0), table.std(0))[None].astype(np.float32)
        return head | {"space": space, MLM: model.params["head"] if model.task == MLM else head[MLM]}

    def head_flops(self, config: Backbone, row_length: int) -> float:
        return 6 * config.width * (config.width + config.vocab_size)

    def encode(self, examples: Sequence[Post], tokenizer: Inputs, row_length: int) -> list[Arrays]:
        """Returns the training segments.

        A post that needs masks is encoded twice: without them, to learn how many to insert, and with them, to learn the
        pieces. With the masks already in the input, counting them would be trivial.
        """
        segments, unspellable = [], []
        for post, words in zip(examples, self._pieces(examples, tokenizer), strict=True):
            # Each entry is one position: (input id, gold piece, gold number of masks, whether the word is noisy).
            counting: list[tuple[int, ...]] = []
            filling: list[tuple[int, ...]] = []
            for index, (word, (source, target)) in enumerate(zip(words, post.composed_pairs(), strict=True)):
                aligned = None
                if target is not None and not word.is_copied:
                    aligned = self._align(word.ids, source, target, tokenizer)
                    if aligned is None:
                        unspellable.append(post.place(index))
                is_noisy = int(target != source)
                for place, id_ in enumerate(word.ids):
                    gold = aligned[place] if aligned else None
                    if gold is None:
                        first, count = IGNORE, IGNORE
                    elif not gold:
                        first, count = _SPACE, 0
                    else:
                        first, count = gold[0], len(gold) - 1
                    others = gold[1:] if gold else []
                    counting.append((id_, IGNORE, count, is_noisy))
                    filling.append((id_, first, count, is_noisy))
                    filling += [(tokenizer.mask_id, piece, IGNORE, is_noisy) for piece in others]
            if len(filling) == len(counting):
                versions = [filling]
            else:
                versions = [counting, [(id_, piece, IGNORE, is_noisy) for id_, piece, _, is_noisy in filling]]

            for version in versions:
                edges = [(id_, IGNORE, IGNORE, 0) for id_ in (tokenizer.cls_id, tokenizer.sep_id)]
                columns = np.array([edges[0], *version, edges[1]], np.int32).T
                whole = dict(zip(("ids", "gold_pieces", "gold_counts", "is_noisy"), columns, strict=True))
                segments += [packing.cut(whole, window) for window in packing.windows(len(version), row_length - 2)]
        if unspellable:
            note(f"no loss for {plural(len(unspellable), 'word')} that the pieces cannot spell, first {unspellable[0]}")
        return segments

    def finish_row(self, row: Arrays, rng: np.random.Generator, step_info: StepInfo) -> Arrays:
        """Replaces a random share of the input pieces with `[MASK]`.

        With the option `noise_focus`, some steps compute the loss only on words that need normalising. The share of
        such steps grows as training goes on, up to a half.
        """
        scored = (row["gold_pieces"] != IGNORE) | (row["gold_counts"] != IGNORE)
        masked = scored & (rng.random(len(scored)) < self.options["input_masking"])
        row = row | {"ids": np.where(masked, self.tables["mask_id"], row["ids"])}
        if self.options["noise_focus"] and step_info.draw < min(step_info.progress, 0.5):
            row |= {name: np.where(row["is_noisy"] == 1, row[name], IGNORE) for name in ("gold_pieces", "gold_counts")}
        return row

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        logits = self.logits(config, params, {**batch, "word_table": word_table(params["encoder"])})
        pieces = jnp.where(batch["gold_pieces"] == _SPACE, config.vocab_size, batch["gold_pieces"])
        return {
            "gold_pieces": summed_cross_entropy(logits["pieces"], pieces),
            "gold_counts": summed_cross_entropy(logits["counts"], batch["gold_counts"]),
        }

    def predict(self, runner: Runner, examples: Sequence[Post], request: Request) -> list[Post]:
        model = runner.model
        posts = self._pieces(examples, model.tokenizer)
        inputs = [np.array([id_ for word in words for id_ in word.ids], np.int32) for words in posts]
        states = runner.piece_vectors(inputs)

        counts = []
        by_piece = softmax(self._run(runner, states, "counts")["counts"])
        for words, probabilities in zip(posts, np.split(by_piece, np.cumsum(list(map(len, inputs)))[:-1]), strict=True):
            probabilities[np.array([word.is_copied for word in words for _ in word.ids])] = np.eye(_MAX_MASKS + 1)[0]
            counts.append((probabilities.argmax(-1), probabilities.max(-1)))
        again = {
            index: np.insert(ids, np.repeat(np.arange(1, len(ids) + 1), masks), model.tokenizer.mask_id)
            for index, (ids, (masks, _)) in enumerate(zip(inputs, counts, strict=True))
            if masks.any()
        }
        for index, vectors in zip(again, runner.piece_vectors(list(again.values())), strict=True):
            states[index] = vectors

        chosen = self._run(runner, states, "best", "probability")
        filled = zip(chosen["best"].tolist(), chosen["probability"].tolist(), strict=True)
        speller = _speller(model.tokenizer)
        predicted = []
        for post, words, (masks, count_probs) in zip(examples, posts, counts, strict=True):
            changes, confidences = [], []
            start = 0
            for word in words:
                own = slice(start, start + len(word.ids))
                start = own.stop
                ids, piece_probs = zip(*itertools.islice(filled, len(word.ids) + masks[own].sum()), strict=True)
                kept = [id_ for id_ in ids if id_ != model.config.vocab_size]
                is_same = word.is_copied or speller.spell(kept) == speller.spell(word.ids)
                changes.append(None if is_same else speller.spell(kept))
                confidences.append(1.0 if word.is_copied else np.prod(piece_probs) * count_probs[own].prod())
            predicted.append(self.answered(post, changes, confidences, request))
        return predicted

    def _run(self, runner: Runner, states: Sequence[np.ndarray], *outputs: str) -> Arrays:
        """Returns the head's outputs for the pieces of all posts, joined."""
        model = runner.model

        def network() -> Network:
            forbidden = np.setdiff1d(
                np.arange(model.config.vocab_size), subwords(model.tokenizer, self.name).ordinary_ids()
            )
            return Network(rewriter_network.choices, (self.top(model.config), tuple(forbidden.tolist())))

        return runner.run_each(Graph("rewriter", outputs, network), {"states": np.vstack([own[1:] for own in states])})

    def _align(self, ids: list[int], source: str, target: str, tokenizer: Inputs) -> list[list[int]] | None:
        if target == source:
            return [[id_] for id_ in ids]
        aligned = _speller(tokenizer).align(ids, target, self.options["alignment"] == "parallel")
        return aligned if aligned and max(map(len, aligned)) <= _MAX_MASKS + 1 else None

    def _pieces(self, examples: Sequence[Post], tokenizer: Inputs) -> list[list[_Word]]:
        """Returns the pieces of each post's words. A word that has an unknown piece is also marked to be copied."""
        sentences = [list(self.words(post)) for post in examples]
        if self.tables["ignores_case"]:
            sentences = [[word.lower() for word in words] for words in sentences]
        speller = _speller(tokenizer)
        return [
            [
                _Word(ids.tolist(), is_copied(word) or not speller.knows(ids.tolist()))
                for word, ids in zip(post.words, np.split(pieces.ids, pieces.word_starts[1:]), strict=True)
            ]
            for post, pieces in zip(examples, tokenizer.encode_words(sentences), strict=True)
        ]


TASKS = [Rewriter(name="normalize_thesis")]
