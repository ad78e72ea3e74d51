"""Lays out the dependency arcs and entity spans of example sentences.

Positions are word indices and not pixels, because only the browser knows how wide each word is.
"""

import itertools
import sys
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)


class Arc(NamedTuple):
    dependent: int  # word indices start at 1
    head: int  # 0 is the root
    label: str
    is_wrong: bool
    level: int = 0


def to_html(views: Sequence[Mapping[str, Any]]) -> str:
    """Returns the samples with their styles, to be placed within another page."""
    template = TEMPLATES.from_string('<style>{% include "samples.css" %}</style>{% include "samples.html" %}')
    return template.render(views=views, samples=sys.modules[__name__])


def direction(words: Sequence[str]) -> str:
    """Returns "rtl" or "ltr", whichever is the writing direction of most letters.

    The first letter is not enough, since a sentence in Arabic script may start with a Latin name.
    """
    kinds = Counter(unicodedata.bidirectional(letter) for word in words for letter in word)
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"


def arcs(view: Mapping[str, Any]) -> tuple[list[Arc], list[Arc]]:
    """Returns the predicted arcs, and the gold arcs that the prediction missed.

    Each arc's `level` is one above that of the shorter arcs that it overlaps.
    """
    above, below = [], []
    for word, (answer, guess, is_wrong) in enumerate(view.get("arcs", ()), start=1):
        above.append(Arc(word, guess[0], guess[1], is_wrong))
        if is_wrong:
            below.append(Arc(word, answer[0], answer[1], True))
    return _stacked(above), _stacked(below)


def stretches(words: Sequence[str], own: Sequence[Any], other: Sequence[Any]) -> list[tuple[range, str | None, bool]]:
    """Splits the words into stretches at the boundaries of the entity spans in `own`.

    Returns, for each stretch, its indices, its entity type or None, and whether it is an entity that `other` lacks.
    """
    shared = set(map(tuple, other))
    kinds = {(start, end): (kind, (start, end, kind) not in shared) for start, end, kind in own}
    edges = sorted({0, len(words), *(edge for span in kinds for edge in span)})
    return [(range(a, b), *kinds.get((a, b), (None, False))) for a, b in itertools.pairwise(edges)]


def _stacked(unplaced: Sequence[Arc]) -> list[Arc]:
    placed: list[Arc] = []
    for arc in sorted((arc for arc in unplaced if arc.head), key=lambda arc: abs(arc.head - arc.dependent)):
        first, last = sorted(arc[:2])
        under = [other.level for other in placed if min(other[:2]) < last and max(other[:2]) > first]
        placed.append(arc._replace(level=1 + max(under, default=0)))
    top = 1 + max((arc.level for arc in placed), default=0)
    return placed + [arc._replace(level=top) for arc in unplaced if not arc.head]
