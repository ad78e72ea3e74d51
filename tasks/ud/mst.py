"""Finds the best dependency tree that has exactly one root, and the probabilities of arcs in such trees."""

import numpy as np

_FLOOR = -20.0  # the lowest log weight of an arc, beside 0 for its word's best


def best_tree(scores: np.ndarray) -> np.ndarray:
    """Returns the head of each word in the best tree. Heads count from 1, and 0 is the root.

    `scores` is [words, 1 + words] and must be finite. `scores[d, h]` is the score of word d + 1 having head h.

    This is Chu-Liu/Edmonds in Tarjan's dense form, quadratic in the words. Arcs from the root are ignored until all
    words have merged into one group. That group then takes one such arc, so the tree has one root (Gabow and Tarjan
    1984).
    """
    count = len(scores)
    # Row g is for the group of words named g: its best score with each head, and which of its words has that score.
    best = scores.astype(np.float64)
    best[np.arange(count), np.arange(1, count + 1)] = -np.inf
    if _is_tree(greedy := best.argmax(axis=1)):
        return greedy
    dependent = np.repeat(np.arange(count, dtype=np.int32)[:, None], count + 1, axis=1)
    group_of = np.arange(count, dtype=np.int32)
    arc = {}  # group -> (dependent, head)
    merges = []

    # Follow each group to its best head. Whenever the path meets itself, merge the cycle into its first group.
    path = [0]
    groups = count
    while groups > 1:
        group = path[-1]
        head = 1 + int(best[group, 1:].argmax())
        arc[group] = (dependent[group, head], head)
        best[group] -= best[group, head]
        target = int(group_of[head - 1])
        if target not in path:
            path.append(target)
            continue

        cycle = path[path.index(target) :]
        del path[path.index(target) + 1 :]
        merges.append((target, {member: arc[member] for member in cycle}, group_of.copy()))
        for member in cycle[1:]:
            better = best[member] > best[target]
            best[target, better] = best[member, better]
            dependent[target, better] = dependent[member, better]
            group_of[group_of == member] = target
        best[target, 1:][group_of == target] = -np.inf
        groups -= len(cycle) - 1

    # Undo the merges. Each cycle keeps its arcs, except at the member that the arc from outside enters.
    arc = {path[0]: (dependent[path[0], 0], 0)}
    for group, cycle_arcs, group_before in reversed(merges):
        entering = arc[group]
        arc |= cycle_arcs
        arc[int(group_before[entering[0]])] = entering
    return np.array([arc[word][1] for word in range(count)])


def _is_tree(heads: np.ndarray) -> bool:
    ancestors = np.append([0], heads)
    for _ in range(len(heads).bit_length()):
        ancestors = ancestors[ancestors]
    return np.count_nonzero(heads) == len(heads) - 1 and not ancestors.any()


def marginals(scores: np.ndarray) -> np.ndarray:
    """Returns the probability [words, 1 + words] of each arc, summed over all trees that have exactly one root.

    A tree's probability is in proportion to the exponential of its summed `scores`. This is the matrix-tree theorem,
    in the form of Koo et al. (2007).
    """
    count = len(scores)
    is_loop = np.eye(count, count + 1, 1, dtype=bool)
    logs = np.where(is_loop, -np.inf, scores.astype(np.float64))
    # The floor keeps the matrix invertible where the best arcs form a cycle.
    weights = np.exp(np.maximum(logs - logs.max(axis=1, keepdims=True), _FLOOR)) * ~is_loop
    from_root, from_words = weights[:, 0], weights[:, 1:]

    laplacian = np.diag(from_words.sum(axis=1)) - from_words.T  # [head, dependent]
    laplacian[0] = from_root
    inverse = np.linalg.inv(laplacian)
    is_later = np.arange(count) > 0
    by_word = from_words * ((np.diag(inverse) * is_later)[:, None] - inverse * is_later)
    return np.clip(np.column_stack([from_root * inverse[:, 0], by_word]), 0, 1)
