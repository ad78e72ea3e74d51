"""Lexical normalisation by ranking each word's candidates, using the encoder's vector of the word in context."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

import numpy as np
from etils import epy

from glossax.messages import note
from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone, word_table
from glossax.models.engine import Graph, Network
from glossax.models.inference import Runner
from glossax.models.model import HeadInfo
from glossax.tasks import growing
from glossax.tasks.features import static
from glossax.tasks.normalize import bigrams, candidates, usage
from glossax.tasks.normalize.candidates import Proposer, Vocabulary
from glossax.tasks.normalize.normalization import Normalization, Seen, count_replacements, is_copied
from glossax.tasks.task import Request, softmax, summed_cross_entropy
from glossax.text.composing import composed
from glossax.text.formats.lexnorm import Post
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import IGNORE, Arrays

with epy.lazy_imports():
    from glossax.tasks.normalize import ranker_network

_PIECES = 3  # a candidate is represented by the mean embedding of its first pieces, up to this many
_WORD_FEATURES, _BIGRAM_FEATURES = 5, 4

# The table of `bigrams.count`. A model from release 0.1.0 has none. It also has fewer ways to find
# candidates, and always takes the likeliest.
_BIGRAMS = "bigrams"

# F1 gains from any change whose probability is above half of the F1 that can be reached (Lipton et al. 2014).
_WORTH_CHANGING = 0.4

# The training posts are split into this many folds, and each post's features use counts from the other folds only. So
# the ranker meets unseen words about as often in training as it will in prediction.
_FOLDS = 20

_vocabulary = functools.lru_cache(1)(Vocabulary)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ranker(Normalization):
    _proposers: dict[str, Proposer] = dataclasses.field(default_factory=dict, init=False, compare=False, repr=False)

    piece_arrays: ClassVar[tuple[str, ...]] = ("ids", "candidate_ids")

    def top(self, config: Backbone) -> "ranker_network.Top":
        return ranker_network.Top(config, self.dropout)

    def top_inputs(self, config: Backbone) -> Arrays:
        blank = {name: values[None] for name, values in self._blank(1).items()}
        return blank | {"word_table": np.zeros((1, config.width), np.float32)}

    def fit(self, examples: Sequence[Post], tokenizer: Inputs) -> Self:
        fitted = super().fit(examples, tokenizer)
        return fitted.but(tables=fitted.tables | {_BIGRAMS: dict(sorted(_count_bigrams(examples).items()))})

    def grow(self, earlier: HeadInfo, examples: Sequence[Post]) -> Self | None:
        grown = super().grow(earlier, examples)
        if grown is None:
            return None
        tables = {name: table for name, table in grown.tables.items() if name != _BIGRAMS}
        if _BIGRAMS in earlier.tables:
            counts = Counter(earlier.tables[_BIGRAMS]) + Counter(self.tables[_BIGRAMS])
            tables[_BIGRAMS] = dict(sorted(counts.items()))
        return grown.but(tables=tables)

    def encode(self, examples: Sequence[Post], tokenizer: Inputs, row_length: int) -> list[Arrays]:
        by_word: list[Arrays] = [{} for _ in examples]
        noisy = missed = 0
        earlier = self._seen_before(examples)
        for fold in range(min(_FOLDS, len(examples))):
            others = count_replacements(post for index, post in enumerate(examples) if index % _FOLDS != fold)
            proposer = self._proposer(growing.added_counts(earlier, others), tokenizer)
            posts = examples[fold::_FOLDS]
            pair_counts = Counter[str](self.tables.get(_BIGRAMS)) - _count_bigrams(posts)
            described = self._describe(posts, proposer, pair_counts, tokenizer)
            for index, post, (arrays, forms) in zip(range(fold, len(examples), _FOLDS), posts, described, strict=True):
                pairs = list(zip((target for _, target in post.composed_pairs()), forms, strict=True))
                gold = [options.index(target) if target in options else IGNORE for target, options in pairs]
                by_word[index] = arrays | {"gold_choices": np.array(gold, np.int32)}
                noisy += sum(target not in (None, options[0]) for target, options in pairs)
                missed += sum(target is not None and target not in options for target, options in pairs)
        note(f"no loss for {missed:,} of the {noisy:,} noisy training words, whose normal form is not a candidate")
        return [segment for segment, _ in self.cuts(examples, by_word, tokenizer, row_length)]

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        logits = self.logits(config, params, {**batch, "word_table": word_table(params["encoder"])})
        return {"gold_choices": summed_cross_entropy(logits["choices"], batch["gold_choices"])}

    def predict(self, runner: Runner, examples: Sequence[Post], request: Request) -> list[Post]:
        model = runner.model
        if not self._proposers:
            self._proposers["all"] = self._proposer(self.seen, model.tokenizer)
        described = self._describe(examples, self._proposers["all"], self.tables.get(_BIGRAMS, {}), model.tokenizer)
        nodes = [
            arrays | {"states": node["states"][1:]}
            for node, (arrays, _) in zip(self.nodes(runner, examples), described, strict=True)
        ]
        predicted = list(examples)
        graph = Graph("ranker", ("choices",), lambda: Network(ranker_network.scores, self.top(model.config)))
        for index, row, span in runner.run_packed(graph, nodes):
            probabilities = softmax(row["choices"][span])
            _, forms = described[index]
            chosen = probabilities.argmax(-1)
            if _BIGRAMS in self.tables:
                others = probabilities[:, 1:]
                chosen = np.where(others.max(-1) > _WORTH_CHANGING, 1 + others.argmax(-1), chosen)
            changes = [options[best] if best else None for options, best in zip(forms, chosen, strict=True)]
            confidences = probabilities[np.arange(len(chosen)), chosen]
            predicted[index] = self.answered(examples[index], changes, confidences, request)
        return predicted

    def _proposer(self, seen: Seen, tokenizer: Inputs) -> Proposer:
        return Proposer(seen, _vocabulary(tokenizer), self._alike, looks_further=_BIGRAMS in self.tables)

    @property
    def _features_before_bigrams(self) -> int:
        return candidates.FEATURES + _WORD_FEATURES + (candidates.FURTHER_FEATURES if _BIGRAMS in self.tables else 0)

    def _seen_before(self, examples: Sequence[Post]) -> Seen:
        """Returns the counts of normal forms that came from an earlier model, if this one is being trained further.

        They are the counts in `seen`, minus those of `examples`.
        """
        own = count_replacements(examples)
        before = {source: Counter(counts) - Counter(own.get(source)) for source, counts in self.seen.items()}
        return {source: dict(counts) for source, counts in before.items() if counts}

    def _describe(
        self, posts: Sequence[Post], proposer: Proposer, pair_counts: Mapping[str, int], tokenizer: Inputs
    ) -> list[tuple[Arrays, list[list[str]]]]:
        """Returns (arrays, candidates) for each post.

        The arrays are the ranker's inputs, with an entry for each word. `candidates` lists each word's candidate forms.
        """
        proposed = {key: proposer.candidates(key) for post in posts for key in self.keys(post) if not is_copied(key)}
        forms = list({form for found in proposed.values() for form in found.forms})
        pieces = dict(zip(forms, tokenizer.encode_text([f" {form}" for form in forms]), strict=True))

        described, first = [], self._features_before_bigrams
        for post in posts:
            arrays = self._blank(len(post.words))
            options = []
            arrays["piece_shares"][:, 0, 0] = 1
            words = [composed(word) for word in post.words]
            usual = [bigrams.EDGE, *(_as_context(proposer.usual_form(key)) for key in self.keys(post)), bigrams.EDGE]
            is_in_capitals = sum(map(str.isupper, words)) > len(words) / 3
            for index, (word, key) in enumerate(zip(words, self.keys(post), strict=True)):
                options.append(proposed[key].forms if key in proposed else [key])
                if key not in proposed:
                    continue
                for number, (form, features) in enumerate(zip(*proposed[key], strict=True)):
                    ids = pieces[form].ids[:_PIECES] if len(pieces[form].ids) else np.array([tokenizer.unk_id])
                    arrays["candidate_ids"][index, number, : len(ids)] = ids
                    arrays["piece_shares"][index, number, : len(ids)] = 1 / len(ids)
                    sizes = (min(len(pieces[text].ids), 4) / 2 for text in (key, form))
                    casing = (word.istitle() and index > 0, word.isupper() and not is_in_capitals, index == 0)
                    arrays["features"][index, number, :first] = [*features, *sizes, *casing]
                if _BIGRAMS in self.tables:
                    before, after = usual[index], usual[index + 2]
                    fits = np.array([bigrams.fit_between(pair_counts, before, form, after) for form in options[-1]])
                    of_bigrams = slice(first, first + _BIGRAM_FEATURES)
                    arrays["features"][index, : len(fits), of_bigrams] = np.hstack([fits, fits - fits[0]]) / 2
                if vectors := static.of(self.tables):
                    arrays["features"][index, : len(options[-1]), -usage.FEATURES :] = usage.features(
                        vectors, options[-1]
                    )
            described.append((arrays, options))
        return described

    def _alike(self, word: str) -> Sequence[str]:
        vectors = static.of(self.tables)
        return usage.alike(vectors, word) if vectors else ()

    def _blank(self, words: int) -> Arrays:
        features = self._features_before_bigrams + (_BIGRAM_FEATURES if _BIGRAMS in self.tables else 0)
        features += usage.FEATURES if static.TABLE in self.tables else 0
        return {
            "features": np.zeros((words, candidates.COUNT, features), np.float32),
            "candidate_ids": np.zeros((words, candidates.COUNT, _PIECES), np.int32),
            "piece_shares": np.zeros((words, candidates.COUNT, _PIECES), np.float32),
        }


def _as_context(form: str) -> str:
    """All mentions count as one word, as do all hashtags and all URLs."""
    return form[0] if is_copied(form) else form


def _count_bigrams(posts: Sequence[Post]) -> Counter[str]:
    forms = ([source if target is None else target for source, target in post.composed_pairs()] for post in posts)
    return bigrams.count(" ".join(map(_as_context, own)) for own in forms)


TASKS = [Ranker(name="normalize")]
