"""Converts between entity tags and spans. Every scheme of tags is read as conlleval reads IOB1, IOB2 and BIOES."""

import enum
import re
from collections.abc import Sequence
from typing import NamedTuple

from glossax.text.conllu import BLANK

OUTSIDE = "O"

UNTYPED = "ENTITY"  # the type of an entity whose tags give none

_PREFIXES = "BIMESLU"
_TAG = re.compile(rf"[{_PREFIXES}][-_]\S.*|O", re.IGNORECASE)
_SUFFIXED = re.compile(rf"(\S.*)[-_]([{_PREFIXES}])", re.IGNORECASE)


class Scheme(enum.Enum):
    PREFIXED = "B-PER"
    SUFFIXED = "PER-B"
    PREFIXES = "B"
    TYPES = "PER"

    def prefixed(self, tag: str) -> str | None:
        """Returns the tag with a prefix and a type, or None if it is not of this scheme."""
        if tag.upper() in (OUTSIDE, BLANK):
            return tag
        if self == Scheme.TYPES:
            return f"I-{tag}"
        if self == Scheme.PREFIXES:
            return f"{tag}-{UNTYPED}" if len(tag) == 1 and tag.upper() in _PREFIXES else None
        if self == Scheme.SUFFIXED:
            return f"{match[2]}-{match[1]}" if (match := _SUFFIXED.fullmatch(tag)) else None
        return tag if is_tag(tag) else None


class Span(NamedTuple):
    start: int
    end: int  # exclusive
    kind: str


def is_tag(text: str) -> bool:
    return bool(_TAG.fullmatch(text))


def scheme_of(values: Sequence[str]) -> Scheme | None:
    """Returns the scheme of a column's values, or None if they are not entity tags."""
    tags = [value for value in values if value not in ("", BLANK)]
    inside = [tag for tag in tags if tag.upper() != OUTSIDE]
    outside = len(tags) - len(inside)
    for scheme in (Scheme.PREFIXED, Scheme.SUFFIXED):
        if 2 * sum(scheme.prefixed(tag) is not None for tag in inside) > len(inside) or not inside:
            return scheme
    letters = {tag.upper() for tag in inside}
    if letters <= set(_PREFIXES) and ("B" in letters or letters == {"I"}):
        return Scheme.PREFIXES
    are_names = 2 * sum(any(map(str.isalpha, tag)) for tag in inside) > len(inside)
    return Scheme.TYPES if are_names and 5 * outside >= len(tags) else None


def from_spans(spans: Sequence[Span], length: int) -> list[str]:
    """Returns the IOB2 tags of `length` words, for spans that do not overlap."""
    tags = [OUTSIDE] * length
    for start, end, kind in spans:
        tags[start:end] = [f"B-{kind}", *[f"I-{kind}"] * (end - start - 1)]
    return tags


def to_iob2(tags: Sequence[str]) -> list[str]:
    """Converts tags to IOB2, in which every entity starts with `B-`. An `I-` after an unannotated word is kept."""
    converted = []
    open_kind, after_blank = None, False
    for tag in tags:
        prefix, kind = tag[0].upper(), tag[2:]
        if not kind:
            converted.append(tag.upper())
        else:
            continues = prefix in "IMEL" and (after_blank or open_kind == kind.casefold())
            converted.append(f"{'I' if continues else 'B'}-{kind}")
        open_kind = kind.casefold() if prefix in "BIM" else None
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
