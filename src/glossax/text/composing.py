"""Unicode's composed form (NFC), in which all text is looked up and compared.

Unicode can write `é` as one character (composed), or as `e` and a combining accent. glossax's output keeps the form
that the user wrote, so this module also maps offsets in composed text back to the original text.
"""

import functools
import itertools
import unicodedata

import numpy as np
import regex

# Matches a group: a character, and all the following ones that might compose with it. NFC never joins two groups.
_GROUP = regex.compile(r"(?s).[\p{M}\p{NFC_Quick_Check=Maybe}]*")
_MAX_SPLIT_GROUP = 16  # a longer group is mostly stacked accents, and is mapped as a whole


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text)


def lowered(text: str) -> str:
    """Returns the text in lower case and NFC.

    It composes again after lowering, because some small letters compose with an accent although their capitals do not.
    """
    return composed(composed(text).lower())


def folded(text: str) -> str:
    """Returns a key for comparing texts that ignores letter case and Unicode composition."""
    return composed(decomposed(text).casefold())


def origins(text: str) -> np.ndarray:
    """Returns [characters, 2]: for each character of `composed(text)`, the start and end of its source in `text`."""
    if composed(text) == text:
        return np.arange(len(text), dtype=np.int32)[:, None] + np.array([0, 1], np.int32)
    spans = [
        (group.start() + start, group.start() + end)
        for group in _GROUP.finditer(text)
        for start, end in _origins_in_group(group[0])
    ]
    return np.array(spans, np.int32)


@functools.lru_cache(2**14)
def _origins_in_group(group: str) -> list[tuple[int, int]]:
    """Returns the (start, end) in `group` of each character of `composed(group)`.

    To make these spans narrow, the group is cut wherever its two sides can be composed separately with the same result.
    """
    whole = composed(group)
    inner = range(1, len(group)) if len(group) <= _MAX_SPLIT_GROUP else ()
    cuts = [0, *(cut for cut in inner if composed(group[:cut]) + composed(group[cut:]) == whole), len(group)]
    return [(start, end) for start, end in itertools.pairwise(cuts) for _ in composed(group[start:end])]
