"""From raw text to word vectors."""

import array
import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from etils import epy

from glossax import limits
from glossax.embeddings import counting
from glossax.embeddings.counting import BREAK
from glossax.embeddings.table import Vectors
from glossax.messages import LimitError, UserError, note, plural
from glossax.text import splitting
from glossax.text.composing import lowered
from glossax.text.corpus import documents
from glossax.text.formats.tables import cells
from glossax.text.private import is_private

with epy.lazy_imports():
    from glossax.embeddings import glove, predicting

METHODS = ("ppmi", "skipgram", "cbow", "fasttext", "glove")

_SMALL_TEXT = 1_000_000  # words
_WORDS_TO_READ, _FEWEST_EPOCHS, _MOST_EPOCHS = 20_000_000, 5, 30
_GLOVE_EPOCHS = 4  # times as many, since an epoch of GloVe meets each pair of words only once
_LONGEST_WORD = 50
_UNSPACED_WORD = 5  # the most characters that a word of such a script has on average


@dataclasses.dataclass(frozen=True, kw_only=True)
class Learner:
    method: str = "ppmi"
    width: int = 100
    window: int = 5
    min_count: int | None = None
    epochs: int | None = None
    workers: int = 1
    seed: int = 0
    columns: str | None = None

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise UserError(f"method must be one of {', '.join(METHODS)}, not {self.method!r}")
        ranges = {"width": (2, 1024), "window": (1, 100), "min_count": (1, 10**6), "epochs": (1, 1000)}
        for name, (lowest, highest) in (ranges | {"workers": (1, 256), "seed": (0, 2**31)}).items():
            if (value := getattr(self, name)) is not None and not lowest <= value <= highest:
                raise UserError(f"{name} must be from {lowest} to {highest:,}, not {value}")

    def learn(self, paths: Sequence[Path]) -> Vectors:
        # Looking it up imports gensim, so a missing extra is reported before the text is read.
        by_gensim = None if self.method in ("ppmi", "glove") else predicting.train
        words, stream = self._frequent(*_read(paths, self.columns), paths[0])
        epochs = self.epochs or int(np.clip(_WORDS_TO_READ // len(stream), _FEWEST_EPOCHS, _MOST_EPOCHS))
        note(f"learning {self.method} vectors for {plural(len(words), 'word')}, from {np.sum(stream != BREAK):,}")
        if by_gensim:
            options = {"vector_size": self.width, "window": self.window, "workers": self.workers, "seed": self.seed}
            return Vectors(words, by_gensim(stream, words, self.method, epochs=epochs, **options))
        counts = counting.cooccurrences(stream, len(words), self.window)
        if not counts.nnz:
            raise UserError(f"{paths[0]} has one word on each line; vectors are learned from running text")
        if self.method == "glove":
            return Vectors(words, glove.train(counts, self.width, self.epochs or _GLOVE_EPOCHS * epochs, self.seed))
        return Vectors(words, counting.reduced(counting.ppmi(counts), self.width, self.seed))

    def _frequent(self, words: Sequence[str], stream: np.ndarray, path: Path) -> tuple[list[str], np.ndarray]:
        """Renumbers the words by frequency, and takes the rare ones out of the stream."""
        counts = np.bincount(stream[stream != BREAK], minlength=len(words))
        least = self.min_count or (2 if len(stream) < _SMALL_TEXT else 5)
        order = np.argsort(-counts, kind="stable")[: min(np.sum(counts >= least), limits.VECTOR_CELLS // self.width)]
        if len(order) <= self.width:
            raise UserError(
                f"{path}: only {plural(len(order), 'word')} occur {least} times or more, which is too few for vectors "
                f"of width {self.width}; give more text"
            )
        ids = np.full(len(words) + 1, BREAK - 1, np.int32)
        ids[order], ids[BREAK] = np.arange(len(order)), BREAK
        stream = ids[stream]
        return [words[index] for index in order], stream[stream >= BREAK]


def _read(paths: Sequence[Path], columns: str | None) -> tuple[list[str], np.ndarray]:
    """Returns the distinct words in lower case, without private ones, and the text as their numbers."""
    numbers: dict[str, int] = {}

    @functools.lru_cache(2**20)
    def numbered(run: str) -> list[int]:
        if is_private(run):
            return []
        forms = (lowered(token.form) for token in splitting.split_tokens(run, {}))
        return [numbers.setdefault(form, len(numbers)) for form in forms if len(form) <= _LONGEST_WORD]

    documents.check_text(paths, columns)
    stream, characters, runs = array.array("i"), 0, 0
    for _, text in documents.read_paragraphs(paths, columns):
        own = text.split()
        if cells.is_unspaced(text):
            characters, runs = characters + len(text) - len(own), runs + len(own)
        for run in own:
            stream.extend(numbered(run))
        stream.append(BREAK)
        if len(stream) > limits.VECTOR_TEXT:
            raise LimitError(f"{paths[0]}: the limit for learning vectors is {limits.VECTOR_TEXT:,} words; give a part")
    if characters > max(2 * _UNSPACED_WORD * runs, len(stream) / 2):
        raise UserError(f"{paths[0]} has no spaces between its words; split it first, with `glossax predict --raw`")
    return list(numbers), np.frombuffer(stream, np.int32)
