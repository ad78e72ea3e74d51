"""Finds raw text that would leak dev or test sentences into training, ignoring case, spacing and punctuation."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import regex

# A sentence with fewer letters may occur inside another by chance, so it matches only a whole line.
_MIN_MATCH_LETTERS = 20

_SENTENCE_END = regex.compile(r"(?<=\p{Sentence_Terminal})")
_NOT_SPELLING = regex.compile(r"[^\pL\pM\pN]+")


class HeldOut:
    def __init__(self, texts: Iterable[str]) -> None:
        self._sentences = {key for text in texts for key in _keys(text)}
        self._by_start: dict[str, list[str]] = defaultdict(list)
        for key in self._sentences:
            if len(key) >= _MIN_MATCH_LETTERS:
                self._by_start[key[:_MIN_MATCH_LETTERS]].append(key)

    def occurs_in(self, line: str) -> bool:
        """Returns whether the line equals a held-out sentence, or contains one.

        A sentence inside a longer line counts only if it has at least `_MIN_MATCH_LETTERS` letters.
        """
        key = _key(line)
        return key in self._sentences or any(
            key.startswith(sentence, start)
            for start in range(len(key) - _MIN_MATCH_LETTERS + 1)
            for sentence in self._by_start.get(key[start : start + _MIN_MATCH_LETTERS], ())
        )


def _keys(text: str) -> set[str]:
    """Returns the normalised strings to match for a held-out text: the whole text, and each long enough sentence."""
    parts = {key for key in map(_key, _SENTENCE_END.split(text)) if len(key) >= _MIN_MATCH_LETTERS}
    return (parts | {_key(text)}) - {""}


def _key(text: str) -> str:
    return _NOT_SPELLING.sub("", unicodedata.normalize("NFKC", text).casefold())
