"""A trained segmenter, which splits paragraphs into sentences, tokens and words."""

import itertools
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
import regex
from etils import epy

from glossax.models.engine import Engine
from glossax.models.model import HeadInfo
from glossax.tasks import task
from glossax.tasks.segment import characters, edits
from glossax.tasks.segment.characters import INSIDE, MULTIWORD, TOKEN, UNKNOWN, Characters, Lexicon
from glossax.text import composing, packing, sentence_ends, splitting
from glossax.text.packing import Arrays
from glossax.text.sentence_ends import Mark
from glossax.text.splitter import Sentences
from glossax.text.splitting import Token

with epy.lazy_imports():
    from glossax.tasks.segment import network

_ROWS, _ROW_LENGTH = 8, 256  # in JAX every batch has this shape, so that it compiles once
_OUTPUTS = ("cuts", "ends", "edits")

# A treebank has few ends of sentences to learn from, so the rules get a vote of this many logits.
_RULE_WEIGHT = 1.0
_MARK = list(characters.CUES).index("mark")

# To bound memory, a longer paragraph is read in parts, each ending at a likely end of a sentence if there is one.
_PART = regex.compile(r"(?s).{1,50000}\Z|.{25000,50000}\p{Sentence_Terminal}\s|.{25000,50000}\s|.{50000}\p{M}*")


class Segmenter:
    def __init__(self, info: HeadInfo, engine: Engine) -> None:
        self._tables, self._edits = info.tables, info.labels["edits"]
        self._ids = letter_ids(info.labels["letters"])
        self._lexicon = Lexicon([*info.tables["tokens"], *info.tables["multiword"]])
        self._single = set(info.tables["tokens"])
        self._engine = engine
        self._graph = task.head_graph("segmenter", lambda: network.Network(len(self._ids), len(self._edits)), _OUTPUTS)

    def __call__(self, paragraphs: Sequence[str]) -> list[Sentences]:
        parts = [(index, part) for index, text in enumerate(paragraphs) for part in _PART.findall(text) if part.strip()]
        read = [Characters(part) for _, part in parts]
        inputs = [characters.arrays(own, self._ids, self._lexicon) for own in read]
        found: list[Sentences] = [[] for _ in paragraphs]
        for (index, _), own, arrays, best in zip(parts, read, inputs, self._best(inputs), strict=True):
            cuts, ends = self._constrained(own, arrays["ids"], best["cuts"], best["ends"] == 1)
            tokens, is_end = zip(*self._tokens(own, cuts, ends, best["edits"]), strict=True)
            found[index] += sentence_ends.cut(tokens, is_end)
        return found

    def _best(self, inputs: Sequence[Arrays]) -> list[Arrays]:
        """Returns the likeliest class of each output for each character."""
        best = [{name: np.zeros(len(arrays["ids"]), np.int32) for name in _OUTPUTS} for arrays in inputs]
        windows = [
            (i, one) for i, arrays in enumerate(inputs) for one in packing.windows(len(arrays["ids"]), _ROW_LENGTH)
        ]
        segments = [{name: values[one.start : one.end] for name, values in inputs[i].items()} for i, one in windows]
        plan = packing.plan_rows(list(map(packing.length_of, segments)), _ROW_LENGTH)
        for first in range(0, len(plan), _ROWS):
            rows = plan[first : first + _ROWS]
            batch = self._batch([[segments[member] for member in row] for row in rows])
            logits = {name: np.array(own) for name, own in self._engine.run(self._graph, batch).items()}
            logits["ends"][..., 1] += np.where(batch["cues"][..., _MARK] == Mark.END, _RULE_WEIGHT, -_RULE_WEIGHT)
            chosen = {name: own.argmax(-1) for name, own in logits.items()}
            chosen["cuts"] = _best_cuts(logits["cuts"])
            for number, row in enumerate(rows):
                offset = 0
                for index, window in (windows[member] for member in row):
                    owned = slice(offset + window.own_start - window.start, offset + window.own_end - window.start)
                    for name in _OUTPUTS:
                        best[index][name][window.own_start : window.own_end] = chosen[name][number, owned]
                    offset += window.end - window.start
        return best

    def _batch(self, rows: Sequence[Sequence[Arrays]]) -> Arrays:
        count, length = packing.round_up(_ROWS, self._engine.devices), _ROW_LENGTH
        if not self._engine.compiles:
            count, length = len(rows), max(sum(map(packing.length_of, row)) for row in rows)
        return packing.stack_rows([packing.fill_row(row, length) for row in rows], count)

    def _constrained(
        self, own: Characters, ids: np.ndarray, cuts: np.ndarray, ends: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the cuts and ends, with the rules deciding whatever the training data could not teach."""
        kinds = np.array([unicodedata.category(letter)[0] for letter in own.text])
        is_new_sign = (ids == UNKNOWN) & np.isin(kinds, ["P", "S"])
        by_rule = is_new_sign | np.append(is_new_sign[1:], False)
        is_cut = np.where(by_rule, own.unicode_cut, cuts != INSIDE)
        is_cut[:-1] &= kinds[1:] != "M"
        offset = 0
        for run in own.runs:
            for start, end in splitting.address_spans(run):
                is_cut[offset + start : offset + end - 1] = False
            offset += len(run)
        is_cut |= own.space_after & ((cuts != INSIDE) | (not self._tables["has_inner_spaces"]))
        is_cut[-1] = True

        ends = np.where(by_rule, own.marks == Mark.END, ends)
        for mark in sentence_ends.FALSE_ENDS:
            if mark.name not in self._tables["may_end"]:
                ends &= own.marks != mark
        return np.where(is_cut, np.maximum(cuts, TOKEN), INSIDE), ends

    def _tokens(
        self, own: Characters, cuts: np.ndarray, ends: np.ndarray, chosen: np.ndarray
    ) -> Iterator[tuple[Token, bool]]:
        """Yields each token as it is written, and whether it ends a sentence."""
        written = " ".join(own.written_runs)
        starts = itertools.accumulate((len(run) + 1 for run in own.written_runs), initial=0)
        origins = np.concatenate(
            [composing.origins(run) + at for run, at in zip(own.written_runs, starts, strict=False)]
        )
        is_apart = np.append(origins[1:, 0] >= origins[:-1, 1], True)  # and not two parts of one written character
        first = 0
        for last in np.flatnonzero((cuts != INSIDE) & is_apart).tolist():
            form, plain = written[origins[first, 0] : origins[last, 1]], own.text[first : last + 1]
            words = self._words(form, plain, cuts[last] == MULTIWORD, chosen[first : last + 1])
            yield Token(form, words, bool(own.space_after[last])), bool(ends[last])
            first = last + 1

    def _words(self, form: str, plain: str, is_multiword: bool, chosen: np.ndarray) -> list[str]:
        key = characters.lower(plain)
        if " " in form:  # a multiword token cannot have spaces
            return [form]
        if known := self._tables["multiword"].get(key):
            return splitting.cased_like(plain, known) if is_multiword or key not in self._single else [form]
        words = edits.applied(plain, [self._edits[index] for index in chosen]) if is_multiword else []
        return words if len(words) > 1 else [form]


def letter_ids(letters: Sequence[str]) -> dict[str, int]:
    return {letter: index for index, letter in enumerate(letters, start=UNKNOWN + 1)}


def _best_cuts(logits: np.ndarray) -> np.ndarray:
    """A token ends if its two kinds together are likelier than none."""
    is_cut = np.logaddexp(logits[..., TOKEN], logits[..., MULTIWORD]) > logits[..., INSIDE]
    return np.where(is_cut, np.where(logits[..., MULTIWORD] > logits[..., TOKEN], MULTIWORD, TOKEN), INSIDE)
