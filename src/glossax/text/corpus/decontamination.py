"""Finding the raw text that would give away dev or test sentences, whatever its case, spacing and punctuation."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import regex

# A sentence of fewer letters may well occur in another by chance, and counts only where it stands alone.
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
        """Whether the line is a held-out sentence, or has a longer one in it."""
        key = _key(line)
        return key in self._sentences or any(
            key.startswith(sentence, start)
            for start in range(len(key) - _MIN_MATCH_LETTERS + 1)
            for sentence in self._by_start.get(key[start : start + _MIN_MATCH_LETTERS], ())
        )


def _keys(text: str) -> set[str]:
    """For a text, and for each longer sentence in it."""
    parts = {key for key in map(_key, _SENTENCE_END.split(text)) if len(key) >= _MIN_MATCH_LETTERS}
    return (parts | {_key(text)}) - {""}


def _key(text: str) -> str:
    return _NOT_SPELLING.sub("", unicodedata.normalize("NFKC", text).casefold())
