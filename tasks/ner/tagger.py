"""Named entity recognition with a linear layer or a CRF (thesis 5.3). A sentence's two boundaries are tagged `O`."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

import numpy as np
from etils import epy

from glossax.messages import UserError, warn
from glossax.models.arrays import Array, Batch, Params
from glossax.models.backbone import Backbone
from glossax.models.engine import Graph, Network
from glossax.models.inference import Runner
from glossax.models.model import HeadInfo, Labels
from glossax.models.portable import TAGS
from glossax.tasks.calibration import Claim
from glossax.tasks.comparing import check_same_words, precision_recall_f1, usual_spellings
from glossax.tasks.ner import crf
from glossax.tasks.scorers import Scorer
from glossax.tasks.tagging.taggers import Tagger
from glossax.tasks.task import Comparison, Request, Scores, warn_of_unseen
from glossax.text.composing import composed, folded
from glossax.text.conllu import BLANK
from glossax.text.formats.words import iob
from glossax.text.formats.words.iob import OUTSIDE
from glossax.text.formats.words.tagged import Tagged
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import IGNORE, Arrays

with epy.lazy_imports():
    import jax.numpy as jnp

    from glossax.models.layers import attention
    from glossax.tasks.tagging import network

_TRANSITIONS = Graph("crf", ("transitions",), lambda: Network(network.transitions, None))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Entities(Tagger):
    has_entities: ClassVar[bool] = True

    @property
    def metric(self) -> str:
        return "f1"

    def tag_key(self, tag: str) -> str:
        return folded(tag[2:])

    # Training

    def learn_labels(self, examples: Sequence[Tagged]) -> Labels:
        kinds = usual_spellings(tag[2:] for sentence in examples for tag in sentence.tags if tag[2:])
        if not kinds:
            raise UserError(f"{examples[0].path}: no entities to train on")
        return {TAGS: [OUTSIDE, *(f"{prefix}-{kind}" for kind in kinds for prefix in "BI")]}

    def fit(self, examples: Sequence[Tagged], tokenizer: Inputs) -> Self:
        fitted = super().fit(examples, tokenizer)
        return fitted.but(tables=fitted.tables | {"scheme": "IOB2"})

    def grow(self, earlier: HeadInfo, examples: Sequence[Tagged]) -> Self | None:
        """Returns None, for a new head, if the earlier head's tags are not IOB2, the scheme that training uses."""
        is_iob2 = all(tag == OUTSIDE or tag[:2] in ("B-", "I-") for tag in earlier.labels[TAGS])
        return super().grow(earlier, examples) if is_iob2 else None

    def label_key(self, label: str) -> str:
        # Only tags ignore case. The BiLSTM's letters are stored as labels too, and their case matters.
        return folded(label) if label[1:2] == "-" else composed(label)

    def encode(self, examples: Sequence[Tagged], tokenizer: Inputs, row_length: int) -> list[Arrays]:
        gold = [{"gold_tags": self.targets(sentence)} for sentence in examples]
        segments = [segment for segment, _ in self.cuts(examples, gold, tokenizer, row_length)]
        for segment in segments:
            segment["is_edge"] = np.zeros_like(segment["is_word"])
            segment["is_edge"][[0, -1]] = 1
        return segments

    def losses(self, config: Backbone, params: Params, batch: Batch) -> dict[str, Array]:
        logits = self.logits(config, params, batch)
        gold = batch["gold_tags"]
        if "transitions" not in logits:
            return {"gold_tags": self.word_loss(TAGS, logits[TAGS], batch)}

        # A whole row is one CRF chain. Its sentences are independent because their boundaries are fixed to O. A word
        # with no gold tag may take any tag, even in the gold paths.
        tags = jnp.arange(len(self.labels[TAGS]))
        is_edge = batch["is_edge"] == 1
        free = jnp.where(
            is_edge[..., None], jnp.where(tags == self.indices[TAGS][OUTSIDE], 0, attention.MASKED_LOGIT), logits[TAGS]
        )
        agreeing = jnp.where((gold[..., None] == IGNORE) | (gold[..., None] == tags), free, attention.MASKED_LOGIT)
        is_node = is_edge | (batch["is_word"] == 1)
        all_paths, gold_paths = (crf.log_partition(x, logits["transitions"], is_node) for x in (free, agreeing))
        return {"gold_tags": jnp.sum(all_paths - gold_paths)}

    # Prediction and scores

    def member_scorer(self, runner: Runner, examples: Sequence[Tagged]) -> Scorer:
        """Adds the CRF's `transitions` to each sentence's scores. They are zero without a CRF."""
        of_words, count = super().member_scorer(runner, examples), len(self.labels[TAGS])
        transitions = np.zeros((count, count))
        if self.options.get("crf"):
            transitions += runner.run(_TRANSITIONS, {})["transitions"]

        def score(wanted: Sequence[str], decided: Sequence[Arrays] = ()) -> Iterator[tuple[int, Arrays]]:
            return ((index, own | {"transitions": transitions}) for index, own in of_words(wanted, decided))

        return score

    def word_logits(self, name: str, scores: Arrays) -> np.ndarray:
        """A tag's probability is its marginal over paths."""
        return np.log(crf.Paths(*self._chain(scores)).marginals[1:-1] + np.finfo(float).tiny)

    def _chain(self, scores: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Returns a sentence's emissions, with those of its boundaries, and the transitions."""
        edge = np.where(
            [label == OUTSIDE or OUTSIDE not in self.labels[TAGS] for label in self.labels[TAGS]], 0, -np.inf
        )
        return np.vstack([edge, scores[TAGS], edge]), scores.get("transitions", 0) + self._forbidden

    @functools.cached_property
    def _forbidden(self) -> np.ndarray:
        labels = self.labels[TAGS]
        forbidden = np.zeros((len(labels), len(labels)))
        # Forbid invalid IOB2 transitions only in a model that glossax trained. Another may follow any scheme, so its
        # tags are read as conlleval would read them.
        if self.tables.get("scheme") == "IOB2":
            forbidden[np.array([[b[0] == "I" and a[2:] != b[2:] for b in labels] for a in labels])] = -np.inf
        return forbidden

    def decode(self, scorer: Scorer, examples: Sequence[Tagged], request: Request) -> list[Tagged]:
        labels, predicted = self.labels[TAGS], list(examples)
        for index, scores in scorer([TAGS]):
            sentence, (emissions, transitions) = examples[index], self._chain(scores)
            given = sentence.tags if request.complete else [BLANK] * len(sentence.words)
            if request.complete:
                targets = self.targets(sentence)[:, None]
                emissions[1:-1][(targets != IGNORE) & (targets != np.arange(len(labels)))] -= 1e6
            path = crf.best_path(emissions, transitions)[1:-1]
            tags = [labels[tag] if kept == BLANK else kept for tag, kept in zip(path, given, strict=True)]
            predicted[index] = dataclasses.replace(sentence, tags=iob.to_iob2(tags))
            if request.confidence:
                paths = crf.Paths(emissions, transitions)
                predicted[index] = self._with_confidences(predicted[index], paths, path, np.array(given) != BLANK)
        return predicted

    def _with_confidences(self, example: Tagged, paths: crf.Paths, path: np.ndarray, is_given: np.ndarray) -> Tagged:
        """An entity's probability, before it is calibrated, is that of all its tags, and of its ending there."""

        def of_entity(start: int, end: int, kind: str) -> float:
            may_follow = np.array(self.labels[TAGS]) != f"I-{kind}"
            return float(self.calibrated("entity", paths.probability(1 + start, path[start:end], may_follow)))

        probabilities = paths.marginals[1 + np.arange(len(path)), path]
        is_outside = np.array(example.tags) == OUTSIDE
        of_tags = np.where(is_outside, self.calibrated("outside", probabilities), self.calibrated("tag", probabilities))
        of_entities = [
            1.0 if is_given[one.start : one.end].all() else of_entity(*one) for one in iob.find(example.tags)
        ]
        confidences = np.where(is_given, 1, of_tags).tolist()
        return dataclasses.replace(example, confidences=confidences, entity_confidences=of_entities)

    def claims(self, gold: Tagged, system: Tagged) -> Iterator[Claim]:
        yield from super().claims(gold, system)
        wanted, _ = _spans(gold, system)
        for (start, end, kind), confidence in zip(iob.find(system.tags), system.entity_confidences, strict=True):
            if BLANK not in gold.tags[start:end]:
                yield Claim("entity", confidence, (start, end, composed(kind).upper()) in wanted)

    def kind_of(self, tag: str) -> str:
        return "outside" if tag == OUTSIDE else "tag"

    def can_score(self, examples: Sequence[Tagged]) -> bool:
        return any(tag[2:] for sentence in examples for tag in sentence.tags)

    def review(self, examples: Sequence[Tagged], name: str) -> None:
        super().review(examples, name)
        if not self.can_score(examples):
            warn(f"{name} has no entity, so F1 says nothing; are its answers hidden?")
        if self.labels:
            found = ((tag[2:].upper(), s.place(index)) for s in examples for index, tag in enumerate(s.tags))
            warn_of_unseen("entity types", ["", *(composed(tag[2:]).upper() for tag in self.labels[TAGS])], found)

    def score(self, gold: Sequence[Tagged], system: Sequence[Tagged]) -> Scores:
        """Returns precision, recall and F1 micro-averaged over spans, and the F1 of each entity type."""
        check_same_words(gold, system)
        right, predicted, expected = Counter[str](), Counter[str](), Counter[str]()
        for answer, guess in zip(gold, system, strict=True):
            wanted, found = _spans(answer, guess)
            for counts, chosen in ((right, wanted & found), (predicted, found), (expected, wanted)):
                counts.update(span.kind.lower() for span in chosen)
        scores = precision_recall_f1(right.total(), predicted.total(), expected.total())
        for kind in sorted(expected | predicted):
            scores[f"f1_{kind}"] = precision_recall_f1(right[kind], predicted[kind], expected[kind])["f1"]
        return scores

    def for_examples(self, examples: Sequence[Tagged]) -> Self:
        has_entities = any(tag[2:] for sentence in examples for tag in sentence.tags)
        return self.but(labels=self.learn_labels(examples)) if has_entities else self

    def compare(self, gold: Tagged, system: Tagged) -> Comparison:
        wanted, found = _spans(gold, system)
        spelled = {composed(tag[2:]).upper(): tag[2:] for tag in self.labels.get(TAGS, ())}
        answers, guesses = ({x[:2]: spelled.get(x.kind, x.kind) for x in chosen} for chosen in (wanted, found))
        return Comparison(
            tallies={"f1": (2 * len(wanted & found), len(wanted) + len(found))},
            labels={"Entities": [(answers.get(place), guesses.get(place)) for place in sorted(answers | guesses)]},
            view={"words": list(gold.words), "spans": [sorted(wanted), sorted(found)]},
        )

    def baseline(self, gold: Sequence[Tagged]) -> tuple[str, list[Tagged]]:
        return "finding no entity", [dataclasses.replace(one, tags=[OUTSIDE] * len(one.words)) for one in gold]


def _spans(gold: Tagged, system: Tagged) -> tuple[set[iob.Span], set[iob.Span]]:
    """Returns the gold spans and the system's spans, ignoring words that have no gold tag."""
    guessed = [BLANK if tag == BLANK else other for tag, other in zip(gold.tags, system.tags, strict=True)]
    wanted, found = (set(iob.find([composed(tag).upper() for tag in tags])) for tags in (gold.tags, guessed))
    return wanted, found


TASKS = [Entities(name="ner")]
