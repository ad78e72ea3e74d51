"""Chooses the examples that are most worth annotating: those with most new doubt for each word of work."""

import heapq
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from glossax.text.composing import folded

# An example costs its words and this many more, for reading it. Without that, fragments would win.
_OVERHEAD = 8

# A doubt about a word is worth this share as much for each time that the word has already been chosen in doubt.
_REPEAT = 0.5

# Two examples are near copies if this share of the shorter one's character n-grams is in the other.
_NGRAM, _NEAR = 5, 0.7

# Only the best candidates are held in memory, this many for each one that is wanted.
_SHORTLIST, _SMALLEST_SHORTLIST = 20, 2000


class Candidate(NamedTuple):
    example: Any
    words: Sequence[str]  # or the whole text as one word, for a task that makes one prediction
    certainties: Sequence[float]  # of each
    number: int  # its place in the input


def choose(candidates: Iterable[Candidate], count: int) -> list[Candidate]:
    """Returns up to `count` candidates, the most valuable first, and none a near copy of another."""
    doubted = Counter[str]()
    size = max(_SHORTLIST * count, _SMALLEST_SHORTLIST)
    shortlist = heapq.nlargest(size, candidates, key=lambda one: _worth(one, doubted))
    queue = [(-_worth(one, doubted), index) for index, one in enumerate(shortlist)]
    chosen: list[Candidate] = []
    copies = _Copies()
    # Choosing one can only lower the worth of others, so only the leader needs valuing again.
    while queue and len(chosen) < count:
        _, index = heapq.heappop(queue)
        leader = shortlist[index]
        entry = (-_worth(leader, doubted), index)
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
        elif copies.add_if_new(" ".join(leader.words)):
            chosen.append(leader)
            doubted.update(
                folded(word) for word, sure in zip(leader.words, leader.certainties, strict=True) if sure < 0.5
            )
    return chosen


def _worth(candidate: Candidate, doubted: Counter[str]) -> float:
    """Numbers and punctuation count for nothing, so that a table or a broken line does not win."""
    own = Counter[str]()
    total = 0.0
    for word, certainty in zip(map(folded, candidate.words), candidate.certainties, strict=True):
        if any(map(str.isalpha, word)):
            total += (1 - certainty) * _REPEAT ** (doubted[word] + own[word])
            own[word] += 1 if certainty < 0.5 else 0
    return total / (len(candidate.words) + _OVERHEAD)


class _Copies:
    def __init__(self) -> None:
        self._sizes: list[int] = []
        self._texts_with: dict[str, list[int]] = {}

    def add_if_new(self, text: str) -> bool:
        ngrams = set(_ngrams(text))
        shared = Counter(itertools.chain.from_iterable(self._texts_with.get(ngram, ()) for ngram in ngrams))
        if any(count >= _NEAR * min(len(ngrams), self._sizes[other]) for other, count in shared.items()):
            return False
        for ngram in ngrams:
            self._texts_with.setdefault(ngram, []).append(len(self._sizes))
        self._sizes.append(len(ngrams))
        return True


def _ngrams(text: str) -> Iterator[str]:
    letters = "".join("0" if letter.isdigit() else letter for letter in folded(text) if letter.isalnum())
    return (letters[start : start + _NGRAM] for start in range(max(len(letters) - _NGRAM + 1, 1)))
