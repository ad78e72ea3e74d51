"""What the two lexical normalisers, `ranker` and `rewriter`, share: reading and writing files, and scoring."""

import dataclasses
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from glossax.messages import UserError, note, plural, warn
from glossax.models.backbone import Backbone
from glossax.models.model import HeadInfo, Labels
from glossax.tasks import growing
from glossax.tasks.calibration import Claim
from glossax.tasks.comparing import check_same_words, percent, precision_recall_f1
from glossax.tasks.task import Comparison, Request, Scores, note_unannotated
from glossax.tasks.words import WordTask
from glossax.text import conllu, plain
from glossax.text.composing import composed, lowered
from glossax.text.formats import catalogue
from glossax.text.formats.layout import Use
from glossax.text.formats.lexnorm import Post
from glossax.text.inputs.inputs import Inputs
from glossax.text.private import is_private

_COPIED = re.compile(r"[@#](?=\w)|http(?=s?://)|www(?=\.)", re.IGNORECASE)

Seen = dict[str, dict[str, int]]  # how often each word had each normal form


def is_copied(word: str) -> bool:
    """Returns whether the word is a mention, a hashtag or a URL, which are never normalised."""
    return bool(_COPIED.match(composed(word)))


def count_replacements(posts: Iterable[Post]) -> Seen:
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for post in posts:
        for source, target in post.composed_pairs():
            if target is not None and not is_copied(source):
                seen[source][target] += 1
    return public_replacements(seen)


def public_replacements(seen: Mapping[str, Mapping[str, int]]) -> Seen:
    """Returns the counts without any word or normal form that is private, such as an e-mail address.

    The result is sorted, because in their original order the words would reveal the training posts.
    """
    public = {}
    for source, counts in sorted(seen.items()):
        if is_private(source):
            continue
        if kept := {target: count for target, count in counts.items() if not is_private(target)}:
            public[source] = kept
    return public


@dataclasses.dataclass(frozen=True, kw_only=True)
class Normalization(WordTask[Post]):
    suffixes: ClassVar[tuple[str, ...]] = (".norm", ".json", ".jsonl", ".parquet")
    has_columns: ClassVar[bool] = True
    kind: ClassVar[catalogue.Kind[Any]] = catalogue.POSTS
    input_keeps_annotation: ClassVar[bool] = True

    @property
    def metric(self) -> str:
        return "f1"

    def read(self, path: Path, split: str | None = None) -> list[Post]:
        posts = list(catalogue.read(self.kind, path, self.wanted(Use.GOLD)))
        if not any(target is not None for post in posts for target in post.targets):
            raise UserError(f"{path}: no word has a normal form, after a tab or in the JSON key output")
        if blanks := [post.place(i) for post in posts for i, target in enumerate(post.targets) if target is None]:
            note(
                f"no normal form, and so no loss or score, for {plural(len(blanks), 'word')}, first at {blanks[0]} "
                "(a word that joins the one before has a tab and then nothing)"
            )
        return posts

    def read_input(self, path: Path, request: Request) -> Iterator[Post]:
        wanted = dataclasses.replace(self.wanted(Use.INPUT), splitter=self.splitting_rules(request))
        if layout := catalogue.find(self.kind, path, wanted):
            return catalogue.examples(self.kind, layout, wanted)
        return map(
            self.from_sentence, plain.read_sentences(path, wanted.splitter, whole_lines=True, columns=self.columns)
        )

    def write(self, examples: Iterable[Post]) -> Iterator[str]:
        return catalogue.write(examples)

    def from_sentence(self, sentence: conllu.Sentence) -> Post:
        return Post.from_sentence(sentence)

    def word_fields(self, example: Post) -> dict[str, Sequence[Any]]:
        return {"normal": example.targets, "confidence": example.confidences}

    def words(self, example: Post) -> Sequence[str]:
        """Returns the words for the encoder, with each mention, hashtag or URL cut to its first few characters.

        Such a word is always copied, and in full it would take many pieces.
        """
        words = super().words(example)
        return [match[0].lower() if (match := _COPIED.match(word)) else word for word in words]

    def learn_labels(self, examples: Sequence[Post]) -> Labels:
        if not self.can_score(examples):
            raise UserError(f"{examples[0].path}: no word to train on differs from its normal form")
        return {}

    def refusal(self, config: Backbone) -> str | None:
        return None if config.has_word_table else "a model of subwords"

    def fit(self, examples: Sequence[Post], tokenizer: Inputs) -> Self:
        fitted = super().fit(examples, tokenizer)
        seen = count_replacements(examples)
        ignores_case = all(source == source.lower() for source in seen)
        return fitted.but(tables=fitted.tables | {"seen": seen, "ignores_case": ignores_case})

    def grow(self, earlier: HeadInfo, examples: Sequence[Post]) -> Self | None:
        grown = super().grow(earlier, examples)
        if grown is None:
            return None
        seen = growing.added_counts(earlier.tables.get("seen", {}), self.tables["seen"])
        ignores_case = self.tables["ignores_case"] and earlier.tables["ignores_case"]
        return grown.but(tables=grown.tables | {"seen": seen, "ignores_case": ignores_case})

    @functools.cached_property
    def seen(self) -> Seen:
        """How often each training word had each normal form, in NFC. glossax 0.1.0 stored the words uncomposed."""
        seen: dict[str, Counter[str]] = defaultdict(Counter)
        for source, counts in self.tables.get("seen", {}).items():
            for target, count in counts.items():
                seen[composed(source)][composed(target)] += count
        return {source: dict(counts) for source, counts in seen.items()}

    def keys(self, post: Post) -> Sequence[str]:
        """Returns the post's words in the form in which they are looked up in `seen`."""
        return list(map(lowered, post.words) if self.tables["ignores_case"] else map(composed, post.sources))

    def answered(
        self, post: Post, changes: Sequence[str | None], probabilities: Sequence[float], request: Request
    ) -> Post:
        """Returns the post with `changes` as its targets. A change of None keeps the word exactly as it is written."""
        targets, confidences = [], []
        for source, given, change, probability in zip(post.sources, post.targets, changes, probabilities, strict=True):
            is_kept = request.complete and given is not None
            if change is None or composed(change) == composed(source):
                targets.append(given if is_kept else source)
            else:
                targets.append(given if is_kept else composed(change))
            confidences.append(1.0 if is_kept else float(self.calibrated(_kind(source, targets[-1]), probability)))
        return dataclasses.replace(post, targets=targets, confidences=confidences if request.confidence else ())

    def claims(self, gold: Post, system: Post) -> Iterator[Claim]:
        annotated = [index for index, target in enumerate(gold.targets) if target is not None]
        for index, (source, answer, guess) in zip(annotated, _triples(gold, system), strict=True):
            confidence, place = system.confidences[index], gold.place(index)
            yield Claim(
                _kind(source, guess),
                confidence,
                answer == guess,
                "normal forms",
                place,
                gold.words,
                index,
                answer,
                guess,
            )

    def without_confidence(self, example: Post) -> Post:
        return dataclasses.replace(example, confidences=())

    def certainties(self, example: Post) -> Sequence[float]:
        return example.confidences

    def can_score(self, examples: Sequence[Post]) -> bool:
        pairs = (pair for post in examples for pair in post.composed_pairs())
        return any(target not in (None, source) for source, target in pairs)

    def review(self, examples: Sequence[Post], name: str) -> None:
        targets = [target for post in examples for target in post.targets]
        note_unannotated(name, targets.count(None), len(targets), "words")
        if not self.can_score(examples):
            warn(f"{name}: no word differs from its normal form, so F1 says nothing; are its answers hidden?")

    def score(self, gold: Sequence[Post], system: Sequence[Post]) -> Scores:
        """Returns precision, recall, F1 and accuracy (thesis 3.3.4), and MultiLexNorm's error reduction rate (`err`).

        When a model is scored, recall is also given separately for words that were and were not in its training data.
        """
        check_same_words(gold, system)
        counts = Counter[str]()
        for post, predicted in zip(gold, system, strict=True):
            for source, answer, guess in _triples(post, predicted):
                counts.update(words=1, right=guess == answer, changed=guess != source)
                if answer != source:
                    key = lowered(source) if self.tables.get("ignores_case") else source
                    kind = "seen" if key in self.seen else "unseen"
                    counts.update({kind: 1, f"mended_{kind}": guess == answer})

        noisy = counts["seen"] + counts["unseen"]
        mended = counts["mended_seen"] + counts["mended_unseen"]
        scores = precision_recall_f1(mended, counts["changed"], noisy)
        scores["accuracy"] = percent(counts["right"], counts["words"])
        scores["err"] = percent(counts["right"] - (counts["words"] - noisy), noisy)
        if "seen" in self.tables:
            scores |= {
                f"recall_{k}": percent(counts[f"mended_{k}"], counts[k]) for k in ("seen", "unseen") if counts[k]
            }
        return scores

    def compare(self, gold: Post, system: Post) -> Comparison:
        triples = list(_triples(gold, system))
        mended = sum(source != answer == guess for source, answer, guess in triples)
        changes = sum((answer != source) + (guess != source) for source, answer, guess in triples)
        edits = [(_edit(source, answer), _edit(source, guess)) for source, answer, guess in triples]
        tags = [(None, None) if s == a == g else (a or "(merged)", g or "(merged)") for s, a, g in triples]
        return Comparison(
            tallies={"f1": (2 * mended, changes)},
            labels={"Edits": edits},
            view={"words": [source for source, _, _ in triples], "tags": tags},
        )

    def baseline(self, gold: Sequence[Post]) -> tuple[str, list[Post]]:
        return "changing nothing", [dataclasses.replace(post, targets=post.sources) for post in gold]


def _triples(gold: Post, system: Post) -> Iterator[tuple[str, str, str]]:
    """Yields each annotated word with its gold normal form and the system's, all in NFC."""
    comparable = lowered if gold.is_lowered else composed
    for (source, answer), guess in zip(gold.composed_pairs(), system.targets, strict=True):
        if answer is not None:
            yield source, answer, source if guess is None else comparable(guess)


def _kind(source: str, target: str | None) -> str:
    return "kept" if composed(target or "") == composed(source) else "changed"


def _edit(source: str, target: str) -> str:
    if target == source:
        return "kept"
    if not target:
        return "merged"
    return "split" if " " in target else "replaced"
