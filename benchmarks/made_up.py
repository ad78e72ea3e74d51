"""Text and treebanks in a made-up language, for benchmarks that must run offline."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from glossax.text import conllu
from glossax.text.conllu import Sentence

_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_WORDS = 50_000


def sentences(count: int) -> Iterator[list[str]]:
    """Yields sentences of about 20 words, whose frequencies follow Zipf's law."""
    rng = np.random.default_rng(0)
    lexicon = np.array(["".join(row[: 1 + rank % 4]) for rank, row in enumerate(rng.choice(_SYLLABLES, (_WORDS, 4)))])
    for length in rng.integers(5, 36, count):
        yield lexicon[(_WORDS ** rng.random(length)).astype(int) - 1].tolist()


def write_text(path: Path, count: int) -> None:
    path.write_text("".join(" ".join(words) + ".\n" for words in sentences(count)))


def write_treebank(path: Path, count: int) -> None:
    """Each word depends on the one before it, and its labels follow from its letters."""

    def annotated(words: list[str]) -> Sentence:
        columns = {
            "lemma": [word[:4] for word in words],
            "upos": [word[0].upper() for word in words],
            "feats": [f"Case={word[-1].upper()}|Number={word[-2].upper()}" for word in words],
            "head": [str(index) for index in range(len(words))],
            "deprel": ["root", *(word[-2:] for word in words[1:])],
        }
        return Sentence.from_words(words, path="", line_number=0).with_columns(columns)

    path.write_text(conllu.to_text(map(annotated, sentences(count))))
