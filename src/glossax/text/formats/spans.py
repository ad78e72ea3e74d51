"""Converts between entity tags and spans. IOB1, IOB2, BIOES and BILOU are all read as conlleval reads them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from glossax.text.conllu import BLANK

OUTSIDE = "O"

_TAG = re.compile(r"[BIESLU][-_]\S+|O", re.IGNORECASE)


class Span(NamedTuple):
    start: int
    end: int  # exclusive
    kind: str


def is_tag(text: str) -> bool:
    return bool(_TAG.fullmatch(text))


def to_iob2(tags: Sequence[str]) -> list[str]:
    """Converts tags to IOB2, in which every entity starts with `B-`. An `I-` after an unannotated word is kept."""
    converted = []
    open_kind, after_blank = None, False
    for tag in tags:
        prefix, kind = tag[0].upper(), tag[2:]
        if not kind:
            converted.append(tag.upper())
        else:
            continues = prefix in "IEL" and (after_blank or open_kind == kind.casefold())
            converted.append(f"{'I' if continues else 'B'}-{kind}")
        open_kind = kind.casefold() if prefix in "BI" else None
        after_blank = tag == BLANK
    return converted


def find(tags: Sequence[str]) -> list[Span]:
    found: list[Span] = []
    for index, tag in enumerate(to_iob2([OUTSIDE if tag == BLANK else tag for tag in tags])):
        if tag[0] == "B":
            found.append(Span(index, index + 1, tag[2:]))
        elif tag[0] == "I":
            found[-1] = found[-1]._replace(end=index + 1)
    return found
