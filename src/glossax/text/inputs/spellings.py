"""Whole words as pieces, each given by its bytes, as in ELMo (Peters et al. 2018). No word is unknown."""

import json
from collections.abc import Sequence

import regex

from glossax.text.inputs.inputs import CONFIG, UNSPACED, Inputs, Split

CLASS_NAME = "glossax.Spellings"

BYTES = 32  # of a longer word, the middle is left out

# The marks around a word, and the boundary pieces, are bytes that UTF-8 never has.
_START, _END = b"\xfb", b"\xfc"

WORD = regex.compile(rf"{UNSPACED.pattern}\pM*|[\w--{UNSPACED.pattern}]+|\S", regex.VERSION1)


class Spellings(Inputs):
    noun = "spelled words"
    size = 1
    cls_id, sep_id = 0xFD, 0xFE
    piece_shape = (BYTES,)

    def split(self, respelled: Sequence[str]) -> list[Split]:
        found = (list(WORD.finditer(text)) for text in respelled)
        return [([list(spelled(word[0])) for word in words], [word.span() for word in words]) for words in found]

    def split_words(self, respelled: Sequence[str]) -> list[Split]:
        return [([list(spelled(word))], [(0, len(word))]) for word in respelled]


def spelled(word: str) -> bytes:
    marked = _START + word.encode(errors="replace") + _END
    if len(marked) > BYTES:
        marked = marked[: BYTES // 2] + marked[-BYTES // 2 :]
    return marked.ljust(BYTES, b"\0")


def new() -> Spellings:
    return Spellings({CONFIG: json.dumps({"tokenizer_class": CLASS_NAME}).encode()})
