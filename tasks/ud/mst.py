"""Finds the maximum spanning dependency tree that has exactly one root."""

import numpy as np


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
