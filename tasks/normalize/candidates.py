"""The normal forms that a word might have, each with features for a ranker (after Jin 2015, and MoNoise)."""

import difflib
import functools
import itertools
import math
import operator
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from glossax.tasks.normalize.normalization import Seen
from glossax.text.subwords.tokenizer import Tokenizer

COUNT = 8  # for a word, the first of which is the word itself
FEATURES = 32

_LONGEST_WORD = 40  # a longer one gets no guesses from its spelling
_COMMON_WORDS = 15_000  # of the vocabulary, among which near misses are looked for
_RUN = re.compile(r"(.)\1+")
_WAYS = ("seen", "rule", "shortened", "near", "split", "skeleton")


class Candidates(NamedTuple):
    forms: list[str]
    features: np.ndarray  # [forms, FEATURES]; the first feature is a prior log probability


class Vocabulary:
    """The words that are one piece. A tokenizer lists frequent pieces first, so it serves as a word list with ranks."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.tokenizer = tokenizer
        self.ranks: dict[str, int] = {}
        for surface in tokenizer.surfaces().values():
            if surface.startswith(" ") and len(surface) > 2 and surface[1:].isalpha():
                self.ranks.setdefault(surface[1:], len(self.ranks))
        self.neighbours = _Neighbours(list(self.ranks)[:_COMMON_WORDS])

    def commonness(self, word: str) -> float:
        """From 0 for a word that it lacks to 1 for its first."""
        return 1 - math.log(self.ranks[word] + 10) / math.log(4 * len(self.ranks) + 40) if word in self.ranks else 0


class _Neighbours:
    """An index of words by what is left of them when a letter, their repetitions or their vowels are taken out."""

    def __init__(self, words: list[str]) -> None:
        self._words: dict[tuple[str, str], list[str]] = defaultdict(list)
        for word in words:
            for key in self._keys(word):
                self._words[key].append(word)

    def of(self, word: str) -> Iterator[tuple[str, str]]:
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
    def __init__(self, seen: Seen, vocabulary: Vocabulary) -> None:
        self._seen, self._vocabulary = seen, vocabulary
        self._as_normal, self._as_mended, self._misspellings = Counter[str](), Counter[str](), Counter[str]()
        self._rules: dict[str, Counter[str]] = defaultdict(Counter)
        for source, targets in seen.items():
            for target, count in targets.items():
                self._as_normal[target] += count
                if target and target != source:
                    self._as_mended[target] += count
                    self._misspellings[target] += 1
                    for old, new in _rules(source, target):
                        self._rules[old][new] += 1
        self._neighbours = _Neighbours([word for word in self._as_normal if word and word[0].isalpha()])
        self._uses = Counter(
            old for source in seen for old in {part for _, part in _parts(source) if part in self._rules}
        )
        self.candidates = functools.lru_cache(2**16)(self._candidates)

    def _candidates(self, word: str) -> Candidates:
        seen = self._seen.get(word) or {}
        ways: dict[str, set[str]] = defaultdict(set)
        rules: dict[str, tuple[float, int]] = {}
        for form in [word, *seen, *self._seen.get(word.lower(), ()), *self._seen.get(_RUN.sub(r"\1", word), ())]:
            ways[form].add("seen")
        if len(word) <= _LONGEST_WORD and any(map(str.isalpha, word)):
            for form, way in itertools.chain(self._neighbours.of(word), self._vocabulary.neighbours.of(word)):
                if way != "shortened" or len(form) < len(word) + 2:
                    ways[form].add(way)
            for form in (_RUN.sub(r"\1\1", word), *self._splits(word)):
                ways[form].add("split" if " " in form else "shortened")
            for form, strength in self._rewritings(word):
                ways[form].add("rule")
                rules[form] = max(strength, rules.get(form, strength))

        def promise(form: str) -> float:
            share, support = rules.get(form, (0, 0))
            found_by = len(ways[form]) + 2 * ("shortened" in ways[form] and len(form) < len(word))
            known = self._commonness(form) + math.log1p(self._misspellings[form]) / 2
            return 100 * seen.get(form, 0) + found_by + known + 3 * share + math.log1p(support) / 2

        forms = [word, *sorted(ways.keys() - {word}, key=lambda form: (-promise(form), form))[: COUNT - 1]]
        features = [self._features(word, form, ways[form], rules.get(form, (0, 0))) for form in forms]
        return Candidates(forms, np.array(features, np.float32))

    def _features(self, word: str, form: str, ways: set[str], rule: tuple[float, int]) -> list[float]:
        seen = self._seen.get(word) or {}
        count, total, is_same = seen.get(form, 0), sum(seen.values()), form == word
        likeness = difflib.SequenceMatcher(None, word[:_LONGEST_WORD], form[:_LONGEST_WORD]).ratio()
        return [
            math.log((count + (0.5 if is_same else 0.01)) / (total + 0.5)),
            is_same,
            count / (total + 0.5),
            *(math.log1p(number) / 2 for number in (count, total, seen.get(word, 0), self._as_normal[word])),
            total == 0,
            *(math.log1p(counts[form]) / 2 for counts in (self._as_normal, self._as_mended, self._misspellings)),
            word in self._vocabulary.ranks,
            2 * self._vocabulary.commonness(word),
            2 * self._commonness(form),
            self._is_known(form),
            2 * rule[0],
            math.log1p(rule[1]) / 2,
            *(way in ways and not is_same for way in _WAYS),
            4 * likeness - 3,
            min(len(word), 12) / 4 - 1,
            max(-2, min((len(form) - len(word)) / 2, 2)),
            sorted(word) == sorted(form) and not is_same,
            word[:1] == form[:1],
            word[-1:] == form[-1:],
            bool(re.search(r"(.)\1\1", word)),
            bool(re.search(r"(.)\1$", word)),
            word.isalpha(),
        ]

    def _commonness(self, form: str) -> float:
        """That of its rarest word."""
        return min((self._vocabulary.commonness(word) for word in form.split()), default=0)

    def _is_known(self, form: str) -> bool:
        return all(word in self._vocabulary.ranks or word in self._as_normal for word in form.split())

    def _splits(self, word: str) -> Iterator[str]:
        for index in range(1, len(word)):
            parts = word[:index], word[index:]
            if all(self._as_normal[part] > 10 or (len(part) > 2 and self._is_known(part)) for part in parts):
                yield " ".join(parts)

    def _rewritings(self, word: str) -> Iterator[tuple[str, tuple[float, int]]]:
        """What each rule makes of the word, with how reliable the rule is and how many words it was learned from."""
        marked = f"\n{word}\n"
        for start, old in _parts(word):
            for new, support in self._rules.get(old, {}).items():
                form = (marked[:start] + new + marked[start + len(old) :]).strip()
                share = support / (self._uses[old] + 2)
                if form and (self._is_known(form) or (support > 4 and share > 0.2)):
                    yield form, (share, support)


def _parts(word: str) -> Iterator[tuple[int, str]]:
    """Each short stretch of a word, in which a newline marks either end."""
    marked = f"\n{word[:_LONGEST_WORD]}\n"
    for start in range(len(marked)):
        yield from ((start, marked[start:end]) for end in range(start + 1, min(start + 6, len(marked)) + 1))


def _rules(source: str, target: str) -> set[tuple[str, str]]:
    """What changed, with one letter around it, and with two before it: `n` to `ng` at the end of a word, say."""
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
    return len(list(itertools.takewhile(bool, map(operator.eq, first, second))))
