"""Lemmatisation as classification (after Straka 2018).

Each class is an edit script, which turns a word into its lemma by replacing a prefix and a suffix.
"""

import difflib
import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from glossax.text.composing import composed, decomposed
from glossax.text.private import is_private


class Script(NamedTuple):
    casing: str  # "lower" lower-cases the word first, and "keep" does not
    old_start: str
    new_start: str
    old_end: str
    new_end: str

    def __str__(self) -> str:
        return "\t".join(self)

    @property
    def spells_something(self) -> bool:
        """Whether the script's edits contain any letter or digit."""
        return any(map(str.isalnum, "".join(self[1:])))

    @property
    def is_private(self) -> bool:
        return is_private(self.old_start + self.old_end) or is_private(self.new_start + self.new_end)

    def fits(self, form: str) -> bool:
        form = self._cased(form)
        stem = len(form) - len(self.old_start) - len(self.old_end)
        is_empty = stem == 0 and not (self.new_start or self.new_end)
        return stem >= 0 and not is_empty and form.startswith(self.old_start) and form.endswith(self.old_end)

    def apply(self, form: str) -> str:
        form = self._cased(form)
        return self.new_start + form[len(self.old_start) : len(form) - len(self.old_end)] + self.new_end

    def _cased(self, form: str) -> str:
        return form.lower() if self.casing == "lower" else form


def parse(label: str) -> Script:
    return Script(*label.split("\t"))


COPY = Script("keep", "", "", "", "")


@functools.lru_cache(2**16)
def script_for(form: str, lemma: str) -> Script:
    """Returns the script that turns `form` into `lemma` and keeps their longest common substring."""
    form, lemma = composed(form), composed(lemma)
    casing = "lower" if lemma == lemma.lower() else "keep"
    form = form.lower() if casing == "lower" else form
    start, lemma_start, size = difflib.SequenceMatcher(None, form, lemma).find_longest_match()
    return Script(casing, form[:start], lemma[:lemma_start], form[start + size :], lemma[lemma_start + size :])


class Scripts:
    """The edit scripts that a lemmatiser chooses among. They apply to words in NFC.

    `of_decomposed` lists the scripts that glossax 0.1.0 learned from decomposed (NFD) words. Those are also tried on a
    word's decomposed form.
    """

    def __init__(self, labels: Sequence[str], of_decomposed: Collection[str] = ()) -> None:
        self.scripts = [parse(label) for label in labels]
        self._of_decomposed = np.array([label in of_decomposed for label in labels], bool)
        self._by_edges: dict[tuple[str, str], list[int]] = defaultdict(list)
        for index, script in enumerate(self.scripts):
            self._by_edges[script.old_start[:2], script.old_end[-2:]].append(index)

    def fitting(self, form: str) -> np.ndarray:
        """Returns [scripts]: whether each script can be applied to the word."""
        fits = self._fitting(composed(form))
        if self._of_decomposed.any():
            fits |= self._of_decomposed & self._fitting(decomposed(form))
        return fits

    def apply(self, index: int, form: str) -> str:
        """Returns the lemma, in NFC, that the script `index` makes of the word. The script must fit the word."""
        script = self.scripts[index]
        is_decomposed = self._of_decomposed[index] and not script.fits(composed(form))
        return composed(script.apply(decomposed(form) if is_decomposed else composed(form)))

    def _fitting(self, form: str) -> np.ndarray:
        fits = np.zeros(len(self.scripts), bool)
        lower = form.lower()
        starts, ends = (
            {"", form[:1], form[:2], lower[:1], lower[:2]},
            {"", form[-1:], form[-2:], lower[-1:], lower[-2:]},
        )
        for edges in itertools.product(starts, ends):
            for index in self._by_edges.get(edges, ()):
                fits[index] = self.scripts[index].fits(form)
        return fits
