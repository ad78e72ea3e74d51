"""Statistics of a corpus: its size and scripts, its coverage by a tokenizer, and its distance from another corpus."""

import dataclasses
import itertools
import math
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from fontTools import unicodedata as scripts

from glossax.text.composing import composed
from glossax.text.inputs.inputs import Inputs
from glossax.text.subwords.tokenizer import Tokenizer

_WORST = 10  # entries in each list of the worst characters and words


@dataclasses.dataclass
class Counts:
    examples: int = 0
    longest: int = 0  # in words
    words: Counter[str] = dataclasses.field(default_factory=Counter)
    bigrams: Counter[tuple[str, str]] | None = None  # counted only if they are wanted

    def add(self, words: Sequence[str]) -> None:
        words = [composed(word) for word in words]
        self.examples += 1
        self.longest = max(self.longest, len(words))
        self.words.update(words)
        if self.bigrams is not None:
            self.bigrams.update(itertools.pairwise(words))


def script_shares(words: Mapping[str, int]) -> dict[str, float]:
    """Returns the percentage of the letters that are in each script, largest first. `words` holds counts."""
    letters = Counter[str]()
    for word, count in words.items():
        for letter, times in Counter(filter(str.isalpha, word)).items():
            letters[letter] += count * times
    by_script = Counter[str]()
    for letter, count in letters.items():
        by_script[scripts.script_name(scripts.script(letter))] += count
    return {name: 100 * count / by_script.total() for name, count in by_script.most_common()}


def coverage(words: Mapping[str, int], tokenizer: Inputs) -> dict[str, Any]:
    """Returns a tokenizer's pieces per word, unknown rates and worst cases on `words`, which holds word counts.

    A word for which the tokenizer yields no pieces counts as one unknown piece.
    """
    sizes = {}  # each word's number of pieces
    unknown = {}  # each word's number of unknown pieces, if it has any
    lost = Counter[str]()  # how many of each word's characters are in unknown pieces, times the word's count
    forms = list(words)
    for start in range(0, len(forms), 50_000):
        block = forms[start : start + 50_000]
        for word, pieces in zip(block, tokenizer.locate_words(block), strict=True):
            sizes[word] = max(len(pieces.ids), 1)
            spans = pieces.offsets[tokenizer.is_unknown(pieces.ids)] if len(pieces.ids) else [(0, len(word))]
            if len(spans):
                unknown[word] = len(spans)
                lost[word] = words[word] * min(sum(int(end - first) for first, end in spans), len(word))

    # Find the characters that cause unknown pieces. WordPiece may know a character at the start of a word and not
    # within one, or the reverse, so a character within a word is tried after an "a".
    uses = Counter[str]()
    for word in unknown:
        for use, times in Counter([word[0], *(f"a{character}" for character in word[1:])]).items():
            uses[use] += times * words[word]
    blamed = Counter[str]()
    is_wordpiece = isinstance(tokenizer, Tokenizer) and tokenizer.is_wordpiece
    tries_within = is_wordpiece and not tokenizer.is_unknown(tokenizer.locate_words(["a"])[0].ids).any()
    trials = [use if tries_within else use[-1] for use in uses]
    for use, pieces in zip(uses, tokenizer.locate_words(trials), strict=True):
        if tokenizer.is_unknown(pieces.ids).any() or not len(pieces.ids):
            blamed[use[-1]] += uses[use]

    total = sum(words.values())
    piece_total = sum(sizes[word] * count for word, count in words.items())
    return {
        "pieces": piece_total,
        "pieces_per_word": piece_total / total,
        "unknown_rate": 100 * sum(words[word] for word in unknown) / total,
        "unknown_piece_rate": 100 * sum(words[word] * count for word, count in unknown.items()) / piece_total,
        "unknown_character_rate": 100 * lost.total() / sum(len(word) * count for word, count in words.items()),
        "worst_characters": [
            {"character": one, "name": f"U+{ord(one):04X} {unicodedata.name(one, '')}".strip(), "count": count}
            for one, count in blamed.most_common(_WORST)
        ],
        "worst_words": [
            {"word": word, "characters": len(word), "pieces": sizes[word], "count": words[word]}
            for word, _ in lost.most_common(_WORST)
        ],
        "most_split_words": [
            {"word": word, "characters": len(word), "pieces": sizes[word], "count": words[word]}
            for word, size in Counter(sizes).most_common(_WORST)
            if size > 1
        ],
    }


def distance(counts: Counts, other: Counts) -> dict[str, float | None]:
    """Returns the out-of-vocabulary rates of `counts` against `other`, and their n-gram divergences (thesis 2.5.1).

    The divergence is the true Jensen-Shannon one, whereas the thesis uses a symmetrised KL over the shared words.
    """
    new = counts.words.keys() - other.words.keys()
    return {
        "oov_rate": 100 * len(new) / len(counts.words),
        "oov_token_rate": 100 * sum(counts.words[word] for word in new) / counts.words.total(),
        "unigram_jsd": jensen_shannon(counts.words, other.words),
        "bigram_jsd": jensen_shannon(counts.bigrams, other.bigrams) if counts.bigrams and other.bigrams else None,
    }


def jensen_shannon(first: Counter[Any], second: Counter[Any]) -> float:
    """Returns the Jensen-Shannon divergence in bits: 0 for equal distributions, and 1 for disjoint ones."""

    def from_mean(own: Counter[Any], other: Counter[Any]) -> float:
        total, ratio = own.total(), own.total() / other.total()
        return math.fsum(n * math.log2(2 * n / (n + ratio * other[item])) for item, n in own.items()) / total

    return (from_mean(first, second) + from_mean(second, first)) / 2
