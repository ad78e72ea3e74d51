"""Links between the words of a sentence and those of its translation."""

import itertools
from collections.abc import Iterable, Sequence

from glossax.tasks.comparing import percent

Links = set[tuple[int, int]]  # (source word, target word), counting from 0
Pair = tuple[Sequence[str], Sequence[str]]  # the words of a sentence, and those of its translation

_NEIGHBOURS = ((-1, 0), (0, -1), (1, 0), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1))


def grown(forward: Links, backward: Links) -> Links:
    """Joins the links of two directions by grow-diag-final-and (Koehn et al. 2005).

    It starts from the links that both have. It adds their neighbours that link a new word, and at last the links
    between two new words.
    """
    links, either = forward & backward, forward | backward
    sources, targets = {i for i, _ in links}, {j for _, j in links}

    def add(i: int, j: int) -> None:
        links.add((i, j))
        sources.add(i)
        targets.add(j)

    newest = sorted(links)
    while newest:
        neighbours = [(i + down, j + across) for (i, j), (down, across) in itertools.product(newest, _NEIGHBOURS)]
        newest = []
        for i, j in neighbours:
            if (i, j) in either and not (i in sources and j in targets):
                add(i, j)
                newest.append((i, j))
    for i, j in (*sorted(forward), *sorted(backward)):
        if i not in sources and j not in targets:
            add(i, j)
    return links


def scores(found: Iterable[Links], sure: Iterable[Links], possible: Iterable[Links]) -> dict[str, float]:
    """Returns precision, recall and the alignment error rate (Och and Ney 2003). `possible` includes `sure`."""
    count = wanted = right = allowed = 0
    for own, must, may in zip(found, sure, possible, strict=True):
        count, wanted = count + len(own), wanted + len(must)
        right, allowed = right + len(own & must), allowed + len(own & may)
    error_rate = 100 - percent(right + allowed, count + wanted)
    return {"precision": percent(allowed, count), "recall": percent(right, wanted), "error_rate": error_rate}
