"""Aligns words by EM on the parallel text itself, with no encoder.

The first rounds train IBM model 2 with a prior for the diagonal (Dyer et al. 2013), and the later ones a hidden Markov
model of jumps (Vogel et al. 1996). The two directions are trained to agree (Liang et al. 2006): each learns from the
product of both posteriors.

In a direction, each *emitted* word of one side comes from a *given* word of the other, or from none.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glossax.alignment.links import Links, Pair

TENSION, NULL = 4.0, 0.08  # how strongly model 2 prefers the diagonal; the probability that a word has no source
ROUNDS = 5  # of each model

# Words are cut to their first letters, so that the forms of a word share what little evidence there is.
STEM = 4
_SAME_SPELLING = 1.0  # the count that two words with the same stem start each round with
_SMOOTHING = 1e-4
_LONGEST_JUMP = 10  # longer ones share a probability
_ANY_JUMP = 1.0  # the weight of a uniform distribution beside the learned one, so that no order of words is ruled out
_CELLS_AT_ONCE = 200_000


class Block(NamedTuple):
    """Pairs of similar lengths, padded with 0."""

    members: np.ndarray  # [pairs] their indices in the text
    words: tuple[np.ndarray, np.ndarray]  # [pairs, length] for each side, from 1
    cells: np.ndarray  # [pairs, source length, target length] the index of each combination of two words


class Direction(NamedTuple):
    translation: np.ndarray  # [combinations] the probability of the emitted word, given the other
    from_none: np.ndarray  # [emitted words]
    jumps: np.ndarray  # [2 * _LONGEST_JUMP + 1] weights


def align(pairs: Sequence[Pair]) -> list[tuple[Links, Links]]:
    """Returns two sets of links for each pair: the likeliest source of each target word, and the reverse."""
    blocks, combinations = _indexed(pairs)
    size = 1 + int(combinations.max())
    same = _SAME_SPELLING * ((combinations[0] == combinations[1]) & (combinations[0] > 0))
    jumps = 1 / (1 + np.abs(np.arange(-_LONGEST_JUMP, _LONGEST_JUMP + 1) - 1)) ** 2
    directions = [Direction((1 + 10 * same) / size, np.full(size, 1 / size), jumps)] * 2

    for round_ in range(2 * ROUNDS):
        counts, nulls, jumped = same.astype(float), np.zeros((2, size)), np.zeros((2, len(jumps)))
        for block in blocks:
            posteriors, jumps_made = _posteriors(block, directions, round_ >= ROUNDS)
            np.add.at(counts, block.cells.ravel(), (posteriors[0] * posteriors[1]).ravel())
            for way in range(2):
                np.add.at(nulls[way], block.words[1 - way].ravel(), (1 - posteriors[way].sum(axis=1 + way)).ravel())
            jumped += jumps_made
        nulls[:, 0] = 0
        directions = [
            Direction(
                (counts + _SMOOTHING) / (np.bincount(given, counts, size) + _SMOOTHING * size)[given],
                (null + _SMOOTHING) / (null.sum() + _SMOOTHING * size),
                made / made.sum() + _ANY_JUMP / len(jumps) if made.any() else jumps,
            )
            for given, null, made in zip(combinations, nulls, jumped, strict=True)
        ]

    found: dict[int, tuple[Links, Links]] = {}
    for block in blocks:
        for member, forward, backward in zip(block.members, *_posteriors(block, directions, True)[0], strict=True):
            found[member] = _likeliest(forward), {(i, j) for j, i in _likeliest(backward.T)}
    return [found[index] for index in range(len(pairs))]


def diagonal_posteriors(
    emitted: np.ndarray, from_none: np.ndarray, is_given: np.ndarray, is_emitted: np.ndarray
) -> np.ndarray:
    """Returns [pairs, given, emitted]: under model 2, the probability that each word comes from each given word.

    `emitted` has that shape too, and `from_none` is [pairs, emitted]. The masks are [pairs, length].
    """
    given_at, emitted_at = (
        np.cumsum(mask, axis=1) / mask.sum(axis=1, keepdims=True) for mask in (is_given, is_emitted)
    )
    prior = np.exp(-TENSION * np.abs(given_at[:, :, None] - emitted_at[:, None])) * is_given[:, :, None]
    joint = (1 - NULL) * prior / prior.sum(axis=1, keepdims=True) * emitted
    return joint / (joint.sum(axis=1) + NULL * from_none)[:, None] * is_emitted[:, None]


def markov_posteriors(
    emitted: np.ndarray, from_none: np.ndarray, is_given: np.ndarray, is_emitted: np.ndarray, jumps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """As `diagonal_posteriors`, under the Markov model. Also returns the expected count of each jump.

    A state is the position of the last given word that emitted, and starts before the first. A word that comes from
    none leaves the state as it is.
    """
    count, length, steps = emitted.shape
    distances = np.clip(np.arange(length + 1) - np.arange(length + 1)[:, None], -_LONGEST_JUMP, _LONGEST_JUMP)
    weights = jumps[distances + _LONGEST_JUMP] / np.where(np.abs(distances) == _LONGEST_JUMP, _LONGEST_JUMP, 1)
    is_reachable = np.pad(is_given, ((0, 0), (1, 0)))
    totals = is_reachable @ weights.T
    moving = (1 - NULL) * np.pad(emitted, ((0, 0), (1, 0), (0, 0))) * is_reachable[:, :, None] * is_emitted[:, None]
    staying = np.where(is_emitted, NULL * from_none, 1)

    states, arrivals, scales = [np.eye(1, length + 1).repeat(count, axis=0)], [], []
    for step in range(steps):
        arrivals.append((states[-1] / totals) @ weights * moving[..., step])
        state = arrivals[-1] + states[-1] * staying[:, step, None]
        scales.append(state.sum(axis=1, keepdims=True))
        states.append(state / scales[-1])

    posteriors, moves, ahead = np.empty(emitted.shape), np.zeros(weights.shape), np.ones((count, length + 1))
    for step in reversed(range(steps)):
        ahead = ahead / scales[step]
        posteriors[..., step] = (arrivals[step] * ahead)[:, 1:]
        onwards = moving[..., step] * ahead
        moves += (states[step] / totals).T @ onwards
        ahead = onwards @ weights.T / totals + ahead * staying[:, step, None]
    return posteriors, np.bincount((distances + _LONGEST_JUMP).ravel(), (moves * weights).ravel(), len(jumps))


def _posteriors(block: Block, directions: Sequence[Direction], is_markov: bool) -> tuple[list[np.ndarray], np.ndarray]:
    """Returns each direction's posteriors [pairs, source, target], and its counts of jumps."""
    posteriors, jumps = [], np.zeros((2, len(directions[0].jumps)))
    for way, direction in enumerate(directions):
        given, emitted = block.words[way], block.words[1 - way]
        cells = block.cells.swapaxes(1, 1 + way)
        evidence = direction.translation[cells], direction.from_none[emitted], given > 0, emitted > 0
        if is_markov:
            own, jumps[way] = markov_posteriors(*evidence, direction.jumps)
        else:
            own = diagonal_posteriors(*evidence)
        posteriors.append(own.swapaxes(1, 1 + way))
    return posteriors, jumps


def _likeliest(posteriors: np.ndarray) -> Links:
    """Links each emitted word to its likeliest given word, unless it more likely comes from none."""
    (emitted,) = np.nonzero(posteriors.max(axis=0) > 1 - posteriors.sum(axis=0))
    return set(zip(posteriors.argmax(axis=0)[emitted].tolist(), emitted.tolist(), strict=True))


def _indexed(pairs: Sequence[Pair]) -> tuple[list[Block], np.ndarray]:
    """Returns the text in blocks, and [2, combinations]: the source and target words that meet in a pair."""
    numbers: dict[str, int] = {}  # both sides share it, so that the same spelling has the same number

    def padded(sentences: Sequence[Sequence[str]]) -> np.ndarray:
        words = np.zeros((len(sentences), max(map(len, sentences))), np.int64)
        for row, sentence in zip(words, sentences, strict=True):
            row[: len(sentence)] = [numbers.setdefault(_stem(word), len(numbers) + 1) for word in sentence]
        return words

    groups = [
        (members, (padded([pairs[k][0] for k in members]), padded([pairs[k][1] for k in members])))
        for members in _groups(pairs)
    ]
    size = len(numbers) + 1

    def keys(source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return source[:, :, None] * size + target[:, None]

    met = np.unique(np.concatenate([np.unique(keys(*words)) for _, words in groups]))
    blocks = [
        Block(np.array(members), words, np.searchsorted(met, keys(*words)).astype(np.int32))
        for members, words in groups
    ]
    return blocks, np.stack(np.divmod(met, size))


def _stem(word: str) -> str:
    return word.casefold()[:STEM]


def _groups(pairs: Sequence[Pair]) -> Iterator[list[int]]:
    members: list[int] = []
    for index in sorted(range(len(pairs)), key=lambda index: max(map(len, pairs[index]))):
        if members and (len(members) + 1) * max(map(len, pairs[index])) ** 2 > _CELLS_AT_ONCE:
            yield members
            members = []
        members.append(index)
    yield members
