"""Code that the scorers share: checking that two files hold the same text, and computing precision and recall."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Protocol

from glossax.messages import UserError, plural
from glossax.text.composing import composed, folded


class Words(Protocol):
    @property
    def words(self) -> Sequence[str]: ...

    @property
    def path(self) -> str: ...

    def place(self, word: int = 0) -> str: ...


def check_same_words(gold: Sequence[Words], system: Sequence[Words]) -> None:
    for expected, found in zip(gold, system, strict=False):
        for index, (word, other) in enumerate(zip(expected.words, found.words, strict=False)):
            if composed(word) != composed(other):
                raise UserError(
                    f"{found.place(index)} has the word {other!r} where {expected.place(index)} has {word!r}"
                )
        if len(expected.words) != len(found.words):
            raise UserError(
                f"the sentence at {found.place()} has {plural(len(found.words), 'word')}, "
                f"but the one at {expected.place()} has {len(expected.words)}"
            )
    if len(gold) != len(system):
        raise UserError(f"{system[0].path} has {plural(len(system), 'sentence')}, but {gold[0].path} has {len(gold):,}")


def percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0


def precision_recall_f1(right: int, predicted: int, expected: int) -> dict[str, float]:
    return {
        "precision": percent(right, predicted),
        "recall": percent(right, expected),
        "f1": percent(2 * right, predicted + expected),
    }


def usual_spellings(labels: Iterable[str]) -> list[str]:
    """Returns the distinct labels, sorted.

    Labels that differ only in letter case or Unicode composition count as one, in their most common spelling.
    """
    spellings: dict[str, str] = {}
    for label, _ in Counter(map(composed, labels)).most_common():
        spellings.setdefault(folded(label), label)
    return sorted(spellings.values())


def shortened(text: str, around: int = 0) -> str:
    """Returns the excerpt of a text that a report shows, which includes the offset `around`."""
    start = max(around - 300, 0)
    end = start + 700
    before = "… " if start > 0 else ""
    after = " …" if end < len(text) else ""
    return before + text[start:end] + after
