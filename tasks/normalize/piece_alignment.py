"""Aligns the pieces of a noisy word with those of its normal form (thesis 6.2.2), and joins pieces back into text."""

import itertools
import string
from collections.abc import Sequence

import regex

from glossax.text.subwords.tokenizer import Tokenizer

# WordPiece treats each of these characters as a word, so its pieces do not show whether a space stood beside one.
_STANDS_ALONE = regex.compile(rf"[\p{{P}}\p{{Han}}{regex.escape(string.punctuation)}]")


class Speller:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._surfaces = tokenizer.surfaces()
        self._ids = {surface: id_ for id_, surface in reversed(self._surfaces.items())}
        self._longest = max(map(len, self._ids))

    def align(self, noisy: Sequence[int], gold: str, parallel: bool) -> list[list[int]] | None:
        """Returns, for each `noisy` piece, the pieces of `gold` that replace it; or None if no pieces can spell `gold`.

        With `parallel`, `gold` is cut at the same letter offsets as the noisy word. Otherwise it is tokenised whole,
        and its pieces are paired with the noisy ones in order. In the thesis's terms, an empty list is `[SPACE]`, and
        each gold piece after the first needs a `[MASK]`.
        """
        text = self._marked(self._tokenizer.normalize(gold))
        if not parallel:
            pieces = self._greedy(text)
            if pieces is None:
                return None
            return [pieces[index : index + 1] for index in range(len(noisy) - 1)] + [pieces[len(noisy) - 1 :]]

        # Offsets count letters. A space goes with the letter after it.
        after_letter = [0, *(index + 1 for index, letter in enumerate(text) if letter != " ")]
        offsets = itertools.accumulate(len(self._surfaces[id_].strip()) for id_ in noisy[:-1])
        edges = [0, *(after_letter[min(offset, len(after_letter) - 1)] for offset in offsets), len(text)]
        cuts = [self._greedy(text[start:end]) for start, end in itertools.pairwise(edges)]
        return None if None in cuts else [cut or [] for cut in cuts]

    def spell(self, ids: Sequence[int]) -> str:
        text = " ".join("".join(self._surfaces[id_] for id_ in ids).split())
        if self._tokenizer.is_wordpiece:
            text = regex.sub(rf" ?({_STANDS_ALONE.pattern}) ?", r"\1", text)
        return text

    def knows(self, ids: Sequence[int]) -> bool:
        return all(id_ in self._surfaces for id_ in ids)

    def _marked(self, text: str) -> str:
        """Returns the text with a space before each word, where words are split as the tokenizer splits them."""
        if self._tokenizer.is_wordpiece:
            text = _STANDS_ALONE.sub(r" \g<0> ", text)
        return "".join(f" {word}" for word in text.split())

    def _greedy(self, text: str) -> list[int] | None:
        """Splits text by repeatedly taking the longest matching piece (algorithm 3). Returns None if that fails."""
        ids, start = [], 0
        while start < len(text):
            ends = range(min(len(text), start + self._longest), start, -1)
            end = next((end for end in ends if text[start:end] in self._ids), None)
            if end is None:
                return None
            ids.append(self._ids[text[start:end]])
            start = end
        return ids
