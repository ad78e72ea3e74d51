"""Splits words into other pieces than the usual ones, at random, so that training sees several spellings of each.

BPE skips merges (Provilkov et al. 2020), WordPiece skips matches (Hiraoka 2022), and a unigram model draws from all
segmentations (Kudo 2018). The `tokenizers` library can do some of this, but not from a seed.
"""

import functools
import itertools
import json
import math
import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from glossax.text.inputs.inputs import Pieces, Split
from glossax.text.subwords.tokenizer import Tokenizer

SEGMENTATIONS = 4  # of the training data, which a run takes in turn

_SETTINGS = "sampling.json"
_LONGEST_UNIT = 64  # a longer one keeps its usual pieces


class Sampler(Tokenizer):
    """Its draws for a text depend on the text and the seed alone."""

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        super().__init__(contents)
        self._strength, self._seed = json.loads(contents[_SETTINGS])
        self._model: dict[str, Any] = json.loads(self.to_json())["model"]
        self._prefix = self._model.get("continuing_subword_prefix") or ""
        self._names = self.names()
        self._ids = {self._names[id_]: id_ for id_ in self.ordinary_ids().tolist()}

    @classmethod
    def of(cls, tokenizer: Tokenizer, strength: float, seed: int) -> "Sampler":
        """`strength` is the probability of skipping, or a unigram model's alpha. With 0, nothing changes."""
        return cls(tokenizer.contents | {_SETTINGS: json.dumps([strength, seed]).encode()})

    @property
    def fingerprint(self) -> str:
        return f"{super().fingerprint} {self._strength} {self._seed}"

    def split(self, respelled: Sequence[str]) -> list[Split]:
        usual = zip(respelled, super().split(respelled), strict=True)
        return [self._resplit(own, self._random(text)) for text, own in usual]

    def encode_words(self, sentences: Sequence[Sequence[str]]) -> list[Pieces]:
        """Each occurrence of a word has a draw of its own."""
        encoded = []
        for sentence in sentences:
            rng, words = self._random(" ".join(sentence)), [self.word_prefix + self.respell(word) for word in sentence]
            encoded.append(self._joined([self._resplit(own, rng)[0] for own in super().split(words)]))
        return encoded

    def _random(self, text: str) -> random.Random:
        return random.Random(f"{self._seed} {text}".encode(errors="replace"))

    def _resplit(self, usual: Split, rng: random.Random) -> Split:
        ids: list[int] = []
        offsets: list[tuple[int, int]] = []
        for unit in self._units(usual):
            texts = [self._names[id_].removeprefix(self._prefix) for id_, _ in unit]
            drawn = self._drawn("".join(texts), rng) if all(self._is_letters(id_) for id_, _ in unit) else None
            if drawn is None or not all(name in self._ids for name in drawn):
                ids += [id_ for id_, _ in unit]
                offsets += [span for _, span in unit]
                continue
            # A new piece spans the usual pieces that it overlaps.
            spans = [span for text, (_, span) in zip(texts, unit, strict=True) for _ in text]
            ends = itertools.accumulate((len(name.removeprefix(self._prefix)) for name in drawn), initial=0)
            ids += [self._ids[name] for name in drawn]
            offsets += [(spans[start][0], spans[end - 1][1]) for start, end in itertools.pairwise(ends)]
        return ids, offsets

    def _units(self, usual: Split) -> list[list[tuple[int, tuple[int, int]]]]:
        """Groups the pieces by word."""
        units: list[list[tuple[int, tuple[int, int]]]] = []
        for id_, span in zip(*usual, strict=True):
            name = self._names[id_]
            continues = name.startswith(self._prefix) if self._prefix else name[0] not in "▁ĠĊ"
            if not (units and continues):
                units.append([])
            units[-1].append((id_, span))
        return units

    def _is_letters(self, id_: int) -> bool:
        return self._names[id_] in self._ids and not self._names[id_].startswith("<0x")

    def _drawn(self, unit: str, rng: random.Random) -> list[str] | None:
        if not self._strength or len(unit) > _LONGEST_UNIT:
            return None
        draw = {"BPE": self._merged, "WordPiece": self._matched, "Unigram": self._sampled}[self._model["type"]]
        return draw(unit, rng)

    def _merged(self, unit: str, rng: random.Random) -> list[str]:
        pieces, ranks = list(unit), self._ranks
        while True:
            pairs = enumerate(itertools.pairwise(pieces))
            merges = [(ranks[pair], place) for place, pair in pairs if pair in ranks and rng.random() >= self._strength]
            if not merges:
                return pieces
            _, place = min(merges)
            pieces[place] += pieces.pop(place + 1)

    def _matched(self, unit: str, rng: random.Random) -> list[str]:
        pieces: list[str] = []
        while unit:
            mark = self._prefix if pieces else ""
            sizes = (size for size in range(len(unit), 1, -1) if mark + unit[:size] in self._ids)
            size = next((size for size in sizes if rng.random() >= self._strength), 1)
            pieces.append(mark + unit[:size])
            unit = unit[size:]
        return pieces

    def _sampled(self, unit: str, rng: random.Random) -> list[str]:
        """Draws a segmentation with a probability in proportion to its likelihood to the power alpha."""
        totals = [0.0]  # for each prefix of the unit, the log of the summed weights of its segmentations

        def last_pieces(end: int) -> dict[int, float]:
            ids = {start: self._ids.get(unit[start:end]) for start in range(end)}
            scores = self._model["vocab"]
            return {start: totals[start] + self._strength * scores[id_][1] for start, id_ in ids.items() if id_}

        for end in range(1, len(unit) + 1):
            totals.append(float(np.logaddexp.reduce(list(last_pieces(end).values()))))
        pieces, end = [], len(unit)
        while end:
            weights = last_pieces(end)
            (start,) = rng.choices(list(weights), [math.exp(weight - totals[end]) for weight in weights.values()])
            pieces.append(unit[start:end])
            end = start
        return pieces[::-1]

    @functools.cached_property
    def _ranks(self) -> dict[tuple[str, str], int]:
        return {(first, second): rank for rank, (first, second) in enumerate(self._model["merges"])}
