"""Tells sentences from heaps of words, by how much word order lowers their perplexity under a bigram model.

Perplexity alone would mostly measure topic. So it is compared with the perplexity of the same words in no order.
"""

import itertools
import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glossax.cleaning import characters, ngrams
from glossax.cleaning.characters import Kind, Ragged

_ORDER = 2
_LEAST_COUNT = 20  # a rarer word is known by its last two letters, or else only by its shape
_JUNK_SHARES = 0.001, 0.3  # bounds on the estimate for a scrape
_LEAST_SIGNAL = 0.15  # nats a word; a model that order helps less drops nothing
_REPEATED_WORDS, _LEAST_NEW = 5, 0.4


class Fluency(NamedTuple):
    vocabulary: np.ndarray  # sorted hashes. Id 0 is the edge of a paragraph, and 1 is unknown.
    model: ngrams.Ngrams
    line: np.ndarray  # [3]: the log odds are its product with a paragraph's gain, its number of words, and 1

    def gains(self, words: Ragged) -> np.ndarray:
        return words.of(self.model.gains(_ids(self.vocabulary, words))).sums()

    def log_odds(self, words: Ragged) -> np.ndarray:
        """Returns the log odds that each paragraph has its words in a natural order."""
        return self.line[0] * self.gains(words) + self.line[1] * words.lengths() + self.line[2]


def words_of(text: Ragged) -> Ragged:
    """Returns three hashes for each word or punctuation mark: of all of it, of its ending and shape, and of its shape.

    The space at the end of a paragraph is a word too.
    """
    kinds = characters.kinds(text.values)
    continues = (kinds == np.roll(kinds, 1)) & ((kinds == Kind.LETTER) | (kinds == Kind.DIGIT))
    is_visible = (kinds != Kind.SPACE) | (np.diff(text.owners, append=-1) != 0)
    text, kinds, starts = text.where(is_visible), kinds[is_visible], np.flatnonzero(~continues[is_visible])
    codes = text.values.astype(np.int64)
    lengths = np.diff(starts, append=len(codes))

    places = np.arange(len(codes)) - np.repeat(starts, lengths)
    whole = np.add.reduceat(characters.mixed(codes + (places << 21)), starts)
    shape = 2 * kinds[starts].astype(np.int64) + (characters.lowered(codes[starts]) != codes[starts])
    ending = codes[starts + lengths - 1] << 21 | codes[starts + np.maximum(lengths - 2, 0)]
    names = [whole, characters.mixed(shape << 42 | ending), characters.mixed(shape << 50)]
    return Ragged(np.stack(names, 1), text.owners[starts], text.paragraphs)


def is_repetitive(words: Ragged) -> np.ndarray:
    """Returns whether each paragraph is mostly the same few words again and again."""
    grams = words.of(words.values[:, 0]).grams(_REPEATED_WORDS)
    keys = np.sort(grams.owners.astype(np.uint64) << np.uint64(36) | grams.values >> np.uint64(28))
    return grams.of(keys != np.roll(keys, 1)).sums() + 1 < _LEAST_NEW * words.lengths()


def learn(sample: Sequence[str], scrape: Sequence[str]) -> list[Fluency]:
    """Returns a model for each fold of `scrape`, which has random paragraphs of the scrape that are in the language.

    Each model learns from the sample and the other fold, so none judges a paragraph that it has learned.
    """
    folds = _folds(_words(scrape))
    parts = [list(itertools.compress(scrape, folds == fold)) for fold in (0, 1)]
    return [_calibrated(_counted([*sample, *other]), own) for own, other in (parts, parts[::-1])]


def is_fluent(models: Sequence[Fluency], words: Ragged) -> np.ndarray:
    folds = _folds(words)
    odds = [model.log_odds(words.where(folds[words.owners] == fold)) for fold, model in enumerate(models)]
    return np.choose(folds, odds) > 0


def _folds(words: Ragged) -> np.ndarray:
    """A paragraph's fold follows from its words, in whatever order."""
    return words.of(words.values[:, 0] & np.uint64(1)).sums().astype(int) % 2


def _words(paragraphs: Sequence[str]) -> Ragged:
    return words_of(characters.encode(paragraphs))


def _ids(vocabulary: np.ndarray, words: Ragged) -> Ragged:
    ids = np.ones(len(words.values), np.int64)
    for names in words.values.T:
        missing = np.flatnonzero(ids == 1)
        ids[missing] = characters.find(vocabulary, names[missing]) + 2
    return words.of(ids)


def _counted(paragraphs: Sequence[str]) -> Fluency:
    words = _words(list(dict.fromkeys(paragraphs)))
    known, rest = [], words.values
    for level in range(3):
        names, counts = np.unique(rest[:, level], return_counts=True)
        known.append(names[counts >= _LEAST_COUNT])
        rest = rest[~np.isin(rest[:, level], known[-1])]
    vocabulary = np.unique(np.concatenate(known))
    ids = _ids(vocabulary, words)
    return Fluency(vocabulary, ngrams.fit(ids, len(vocabulary) + 2, _ORDER), np.array([0.0, 0.0, 1.0]))


def _calibrated(fluency: Fluency, paragraphs: Sequence[str]) -> Fluency:
    """Sets the log odds by comparing paragraphs with shuffled copies. A word's gain is taken to be normal in each.

    Few sentences gain as little as the lowest quarter of the shuffled ones, so those that do show the share of junk.
    """
    rng = random.Random(0)
    long = [words for words in map(str.split, paragraphs) if len(words) >= 5]
    if len(long) < 10:
        return fluency
    given, shuffled = _words(list(map(" ".join, long))), _words([" ".join(rng.sample(one, len(one))) for one in long])
    lengths = given.lengths()
    own, chance = fluency.gains(given) / lengths, fluency.gains(shuffled) / lengths
    if np.median(own) - np.median(chance) < _LEAST_SIGNAL:
        return fluency
    junk = np.clip(4 * np.mean(own < np.quantile(chance, 0.25)), *_JUNK_SHARES)
    natural, heap = np.quantile(own, (1 + junk) / 2), np.median(chance)
    variance = np.mean(lengths * (chance - heap) ** 2) + 1e-9
    slope = (natural - heap) / variance
    return fluency._replace(line=np.array([slope, -slope * (natural + heap) / 2, np.log((1 - junk) / junk)]))
