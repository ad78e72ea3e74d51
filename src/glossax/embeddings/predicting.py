"""word2vec (Mikolov and others 2013) and fastText (Bojanowski and others 2017), by gensim."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from gensim import models
from gensim.models.callbacks import CallbackAny2Vec
from tqdm import tqdm

from glossax.embeddings.counting import BREAK
from glossax.messages import progress_bar

_BUCKETS_A_WORD, _MOST_BUCKETS = 10, 2_000_000
_LONGEST = models.word2vec.MAX_WORDS_IN_BATCH  # gensim ignores the rest of a paragraph


@dataclasses.dataclass(frozen=True)
class _Paragraphs:
    stream: np.ndarray
    words: Sequence[str]

    def __iter__(self) -> Iterator[list[str]]:
        for start, end in itertools.pairwise([-1, *np.flatnonzero(self.stream == BREAK)]):
            for first in range(start + 1, end, _LONGEST):
                yield [self.words[id_] for id_ in self.stream[first : min(first + _LONGEST, end)].tolist()]


@dataclasses.dataclass(frozen=True)
class _Progress(CallbackAny2Vec):
    bar: tqdm

    def on_epoch_end(self, model: models.Word2Vec) -> None:
        self.bar.update()


def train(stream: np.ndarray, words: Sequence[str], method: str, **options: int) -> np.ndarray:
    """Returns [words, width]. `options` are gensim's. With one worker, a seed always gives the same vectors."""
    options |= {"min_count": 1, "sg": int(method != "cbow")}
    if method == "fasttext":
        options["bucket"] = min(_BUCKETS_A_WORD * len(words), _MOST_BUCKETS)
    kind = models.FastText if method == "fasttext" else models.Word2Vec
    with progress_bar(total=options["epochs"], unit=" epochs", delay=3) as bar:
        return kind(sentences=_Paragraphs(stream, words), callbacks=[_Progress(bar)], **options).wv[words]
