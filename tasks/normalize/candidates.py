"""Proposes candidate normal forms for a word, each with features for a ranker (after Jin 2015, and MoNoise)."""

import bisect
import difflib
import functools
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from glossax.tasks.normalize.normalization import Seen
from glossax.text.subwords.tokenizer import Tokenizer

COUNT = 8  # candidates for each word, of which the first is the word itself
FEATURES, FURTHER_FEATURES = 32, 3

_LONGEST_WORD = 40  # a longer word gets no candidates from its spelling
_COMMON_WORDS = 15_000  # similar spellings are searched for among this many of the vocabulary's words
_COMPLETIONS, _WHOLE_WORDS = 2, 5000  # none of the commonest words is taken for the start of another
_RUN = re.compile(r"(.)\1+")  # a repeated letter
# The ways in which a candidate can be found.
_WAYS = ("seen", "rule", "shortened", "near", "split", "skeleton")


class Candidates(NamedTuple):
    forms: list[str]
    features: np.ndarray  # [forms, FEATURES]; the first feature is a prior log probability


class Vocabulary:
    """A word list made of the words that are a single piece in the tokenizer.

    A tokenizer lists frequent pieces first, so a word's rank in the list shows how common it is.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.ranks: dict[str, int] = {}
        for surface in tokenizer.surfaces().values():
            if surface.startswith(" ") and len(surface) > 2 and surface[1:].isalpha():
                self.ranks.setdefault(surface[1:], len(self.ranks))
        self.neighbours = _Neighbours(list(self.ranks)[:_COMMON_WORDS])
        self._in_order = sorted(list(self.ranks)[:_COMMON_WORDS])

    def completions(self, word: str) -> list[str]:
        """Returns the commonest words that begin with this one."""
        if len(word) < 3 or self.ranks.get(word, math.inf) < _WHOLE_WORDS:
            return []
        start, end = (bisect.bisect_right(self._in_order, word + after) for after in ("", "\U0010ffff"))
        return sorted(self._in_order[start:end], key=self.ranks.__getitem__)[:_COMPLETIONS]

    def commonness(self, word: str) -> float:
        """Returns a score from 0 to 1 that falls with the log of the word's rank. An unlisted word scores 0."""
        return 1 - math.log(self.ranks[word] + 10) / math.log(4 * len(self.ranks) + 40) if word in self.ranks else 0


class _Neighbours:
    """An index for finding words with a similar spelling.

    Two words are similar if they become equal after deleting up to one letter from each ("near"), after collapsing
    repeated letters ("shortened"), or after also dropping vowels ("skeleton").
    """

    def __init__(self, words: list[str]) -> None:
        self._words: dict[tuple[str, str], list[str]] = defaultdict(list)
        for word in words:
            for key in self._keys(word):
                self._words[key].append(word)

    def of(self, word: str) -> Iterator[tuple[str, str]]:
        """Yields (similar word, kind of similarity) for each indexed word that is similar to `word`."""
        for key in self._keys(word):
            yield from ((other, key[0]) for other in self._words.get(key, ()))

    @staticmethod
    def _keys(word: str) -> list[tuple[str, str]]:
        if len(word) > _LONGEST_WORD:
            return []
        single = _RUN.sub(r"\1", word)
        keys = [("shortened", single), ("skeleton", single[:1] + re.sub("[aeiou']", "", single[1:]))]
        if len(word) > 2:
            keys += [("near", form) for form in dict.fromkeys(word[:i] + word[i + 1 :] for i in range(len(word) + 1))]
        return keys


class Proposer:
    def __init__(
        self,
        seen: Seen,
        vocabulary: Vocabulary,
        alike: Callable[[str], Iterable[str]] = lambda word: (),
        looks_further: bool = True,
    ) -> None:
        """`alike` gives the words that are used like a word.

        One that `looks_further` also proposes completions and the normal forms of similar noisy words.
        """
        self._looks_further = looks_further
        self._seen, self._vocabulary, self._alike = seen, vocabulary, alike
        self._as_normal = Counter[str]()  # how often each form was a normal form
        self._as_correction = Counter[str]()  # how often it was the normal form of a different word
        self._misspellings = Counter[str]()  # how many different words had it as their normal form
        self._rules: dict[str, Counter[str]] = defaultdict(Counter)
        for source, targets in seen.items():
            for target, count in targets.items():
                self._as_normal[target] += count
                if target and target != source:
                    self._as_correction[target] += count
                    self._misspellings[target] += 1
                    for old, new in _rules(source, target):
                        self._rules[old][new] += 1
        self._neighbours = _Neighbours([word for word in self._as_normal if word and word[0].isalpha()])
        self._noisy = _Neighbours([word for word in seen if self.usual_form(word) != word])
        self._words_with_part = Counter(
            old for source in seen for old in {part for _, part in _parts(source) if part in self._rules}
        )
        self.candidates = functools.lru_cache(2**16)(self._candidates)

    def usual_form(self, word: str) -> str:
        """Returns the word's most frequent normal form, or the word if it has none or is usually merged."""
        seen = self._seen.get(word) or {}
        return max(seen, key=lambda form: (seen[form], form), default="") or word

    def _candidates(self, word: str) -> Candidates:
        seen = self._seen.get(word) or {}
        ways: dict[str, set[str]] = defaultdict(set)
        rules: dict[str, tuple[float, int]] = {}
        borrowed, completions = Counter[str](), []
        for form in [word, *seen, *self._seen.get(word.lower(), ()), *self._seen.get(_RUN.sub(r"\1", word), ())]:
            ways[form].add("seen")
        if len(word) <= _LONGEST_WORD and any(map(str.isalpha, word)):
            for form, way in itertools.chain(self._neighbours.of(word), self._vocabulary.neighbours.of(word)):
                if way != "shortened" or len(form) < len(word) + 2:
                    ways[form].add(way)
            for form in (_RUN.sub(r"\1\1", word), *self._splits(word)):
                ways[form].add("split" if " " in form else "shortened")
            if self._looks_further:
                borrowed.update(self.usual_form(other) for other, _ in self._noisy.of(word) if other != word)
                completions = self._vocabulary.completions(word)
            for form in filter(self._is_known, [*self._alike(word), *borrowed, *completions]):
                ways[form].add("alike")
            for form, strength in self._rewritings(word):
                ways[form].add("rule")
                rules[form] = max(strength, rules.get(form, strength))

        def priority(form: str) -> float:
            share, support = rules.get(form, (0, 0))
            found_by = len(ways[form])
            if "shortened" in ways[form] and len(form) < len(word):
                found_by += 2
            known = self._commonness(form) + math.log1p(self._misspellings[form]) / 2
            return 100 * seen.get(form, 0) + found_by + known + 3 * share + math.log1p(support) / 2

        forms = [word, *sorted(ways.keys() - {word}, key=lambda form: (-priority(form), form))[: COUNT - 1]]
        features = [self._features(word, form, ways[form], rules.get(form, (0, 0))) for form in forms]
        if self._looks_further:
            features[0] += [0] * FURTHER_FEATURES
            for form, own in zip(forms[1:], features[1:], strict=True):
                own += [math.log1p(borrowed[form]), form in completions, form.startswith(word)]
        return Candidates(forms, np.array(features, np.float32))

    def _features(self, word: str, form: str, ways: set[str], rule: tuple[float, int]) -> list[float]:
        """Returns the `FEATURES` numbers that describe `form` as a candidate for `word`, scaled to be near 1.

        Trained weights depend on their order.
        """
        seen = self._seen.get(word) or {}
        count = seen.get(form, 0)
        total = sum(seen.values())
        is_same = form == word
        rule_share, rule_support = rule
        likeness = difflib.SequenceMatcher(None, word[:_LONGEST_WORD], form[:_LONGEST_WORD]).ratio()
        features = {
            # What the training data says of the word and the form.
            "prior_log_probability": math.log((count + (0.5 if is_same else 0.01)) / (total + 0.5)),
            "is_unchanged": is_same,
            "pair_share": count / (total + 0.5),
            "pair_count": _scaled_count(count),
            "word_count": _scaled_count(total),
            "word_unchanged_count": _scaled_count(seen.get(word, 0)),
            "word_as_normal_count": _scaled_count(self._as_normal[word]),
            "word_is_unseen": total == 0,
            "form_as_normal_count": _scaled_count(self._as_normal[form]),
            "form_as_correction_count": _scaled_count(self._as_correction[form]),
            "form_misspellings": _scaled_count(self._misspellings[form]),
            # What the tokenizer's vocabulary says of them.
            "word_is_in_vocabulary": word in self._vocabulary.ranks,
            "word_commonness": 2 * self._vocabulary.commonness(word),
            "form_commonness": 2 * self._commonness(form),
            "form_is_known": self._is_known(form),
            # How the form was found.
            "rule_share": 2 * rule_share,
            "rule_support": _scaled_count(rule_support),
            **{f"found_by_{way}": way in ways and not is_same for way in _WAYS},
            # Spelling.
            "likeness": 4 * likeness - 3,
            "word_length": min(len(word), 12) / 4 - 1,
            "length_difference": max(-2, min((len(form) - len(word)) / 2, 2)),
            "is_anagram": sorted(word) == sorted(form) and not is_same,
            "same_first_letter": word[:1] == form[:1],
            "same_last_letter": word[-1:] == form[-1:],
            "word_has_tripled_letter": bool(re.search(r"(.)\1\1", word)),
            "word_ends_in_doubled_letter": bool(re.search(r"(.)\1$", word)),
            "word_is_alphabetic": word.isalpha(),
        }
        return list(features.values())

    def _commonness(self, form: str) -> float:
        """Returns the commonness of the rarest word in a form."""
        return min((self._vocabulary.commonness(word) for word in form.split()), default=0)

    def _is_known(self, form: str) -> bool:
        return all(word in self._vocabulary.ranks or word in self._as_normal for word in form.split())

    def _splits(self, word: str) -> Iterator[str]:
        for index in range(1, len(word)):
            parts = word[:index], word[index:]
            if all(self._as_normal[part] > 10 or (len(part) > 2 and self._is_known(part)) for part in parts):
                yield " ".join(parts)

    def _rewritings(self, word: str) -> Iterator[tuple[str, tuple[float, int]]]:
        """Applies the learned rewrite rules to the word, and yields (form, (share, support)) for each plausible result.

        `support` is how many training replacements gave the rule. `share` is that count relative to the number of
        training words that contain the rule's left side.
        """
        marked = f"\n{word}\n"
        for start, old in _parts(word):
            for new, support in self._rules.get(old, {}).items():
                form = (marked[:start] + new + marked[start + len(old) :]).strip()
                share = support / (self._words_with_part[old] + 2)
                if form and (self._is_known(form) or (support > 4 and share > 0.2)):
                    yield form, (share, support)


def _scaled_count(count: int) -> float:
    return math.log1p(count) / 2


def _parts(word: str) -> Iterator[tuple[int, str]]:
    """Yields each substring of up to six characters with its offset. A newline marks each end of the word."""
    marked = f"\n{word[:_LONGEST_WORD]}\n"
    for start in range(len(marked)):
        yield from ((start, marked[start:end]) for end in range(start + 1, min(start + 6, len(marked)) + 1))


def _rules(source: str, target: str) -> set[tuple[str, str]]:
    """Returns the rewrite rules (old, new) that can be learned from a word and its normal form.

    Each rule has the part in which the two differ, with up to two characters of context before it and one after. An
    example is `n` to `ng` at the end of a word.
    """
    source, target = f"\n{source}\n", f"\n{target}\n"
    start = _shared_start(source, target)
    end = _shared_start(source[start:][::-1], target[start:][::-1])
    rules = set()
    for before, after in ((1, 1), (2, 1), (0, 1), (1, 0)):
        old, new = (word[max(start - before, 0) : len(word) - max(end - after, 0)] for word in (source, target))
        if 1 < len(old) <= 6:
            rules.add((old, new))
    return rules


def _shared_start(first: str, second: str) -> int:
    """Returns the length of the longest common prefix."""
    length = 0
    while length < min(len(first), len(second)) and first[length] == second[length]:
        length += 1
    return length
