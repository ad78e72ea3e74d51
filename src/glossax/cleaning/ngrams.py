"""An n-gram model with interpolated Kneser-Ney smoothing (Chen and Goodman 1998), over one stream of token ids."""

from typing import NamedTuple

import numpy as np

from glossax.cleaning.characters import Ragged, find

_DISCOUNT = 0.8


class Ngrams(NamedTuple):
    """The n-grams of the training stream, shortest first. The unigrams are the ids themselves.

    An n-gram's key is `context * vocabulary + last token`, where `context` is the place, among the n-grams of its own
    length, of the one without that token.
    """

    keys: np.ndarray
    starts: np.ndarray  # [order + 1]: where each length begins
    own: np.ndarray  # the part of its probability that comes from its own count
    backoff: np.ndarray  # as a context, the weight that it leaves to the shorter one
    frequencies: np.ndarray  # [vocabulary]: the probability of each token with no context

    @property
    def order(self) -> int:
        return len(self.starts) - 1

    def probabilities(self, stream: np.ndarray) -> np.ndarray:
        """Returns the probability of each token, given those before it."""
        found, places = self.own[stream], stream.astype(np.int64)
        for shorter, start, end in zip(self.starts, self.starts[1:], self.starts[2:], strict=False):
            known = np.flatnonzero(places[:-1] >= 0)
            contexts, places = places[known], np.full(len(stream), -1)
            places[known + 1] = grams = find(self.keys[start:end], contexts * self.starts[1] + stream[known + 1])
            own = np.where(grams >= 0, self.own[start + grams], 0)
            found[known + 1] = own + self.backoff[shorter + contexts] * found[known + 1]
        return found

    def log_probabilities(self, tokens: Ragged) -> np.ndarray:
        """Each paragraph is read apart from the others, after a run of the token 0."""
        stream, places = tokens.padded(self.order - 1)
        return np.log(self.probabilities(stream)[places])

    def gains(self, tokens: Ragged) -> np.ndarray:
        """Returns how much its context raises the log probability of each token."""
        return self.log_probabilities(tokens) - np.log(self.frequencies[tokens.values])


def fit(tokens: Ragged, vocabulary: int, order: int) -> Ngrams:
    model = fit_stream(tokens.padded(order - 1)[0], vocabulary, order)
    counts = np.bincount(tokens.values, minlength=vocabulary) + 0.5
    return model._replace(frequencies=(counts / counts.sum()).astype(np.float32))


def fit_stream(stream: np.ndarray, vocabulary: int, order: int, unseen: float = 0.5) -> Ngrams:
    """`unseen` is added to the count of each unigram, so that no token is impossible."""
    keys = [np.arange(vocabulary)]
    places = [stream.astype(np.int64)]  # `places[n][i]` is of the n-gram that starts at i
    counts = []
    for length in range(1, order):
        distinct, first, inverse = np.unique(
            places[-1][:-1] * vocabulary + stream[length:], return_index=True, return_inverse=True
        )
        # A shorter n-gram counts once for each distinct token before it.
        counts.append(np.bincount(places[-1][first + 1], minlength=len(keys[-1])))
        keys.append(distinct)
        places.append(inverse)
    counts.append(np.bincount(places[-1], minlength=len(keys[-1])))

    own, backoff = [(counts[0] + unseen) / (counts[0] + unseen).sum()], []
    for shorter, grams, count in zip(keys, keys[1:], counts[1:], strict=False):
        contexts = grams // vocabulary
        totals, followers = (np.bincount(contexts, weights, len(shorter)) for weights in (count, count > 0))
        own.append(np.maximum(count - _DISCOUNT, 0) / np.maximum(totals, 1)[contexts])
        backoff.append(np.where(totals > 0, _DISCOUNT * followers / np.maximum(totals, 1), 1))
    starts = np.cumsum([0, *map(len, keys)])
    own_parts, weights = (np.concatenate(parts).astype(np.float32) for parts in (own, backoff))
    return Ngrams(np.concatenate(keys), starts, own_parts, weights, own_parts[:vocabulary])
