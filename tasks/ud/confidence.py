"""The confidences of a predicted CoNLL-U sentence: how they are written, and what they claim."""

from collections.abc import Iterator, Sequence

import numpy as np

from glossax.tasks.calibration import Claim
from glossax.tasks.ud import ud_scores
from glossax.text.composing import composed
from glossax.text.conllu import BLANK, Sentence

# Keys of MISC, as in `UposConfidence=0.6913|Doubt=upos`.
_CONFIDENCE, _DOUBT = "Confidence", "Doubt"


def in_misc(sentence: Sentence) -> Sentence:
    if not sentence.confidences:
        return sentence
    keys = [f"{name.capitalize()}{_CONFIDENCE}" for name in sentence.confidences]
    by_word = zip(*sentence.confidences.values(), strict=True)
    return sentence.with_misc([dict(zip(keys, map("{:.4f}".format, own), strict=True)) for own in by_word])


def with_doubts(sentence: Sentence, below: float) -> Sentence:
    doubts = [
        [name for name, own in sentence.confidences.items() if own[index] < below] for index in range(len(sentence))
    ]
    # A mark from an earlier model would stay on a word that this one is sure of.
    items = (misc.split("|") for misc in sentence.column("misc"))
    unmarked = ["|".join(item for item in own if not item.startswith(f"{_DOUBT}=")) or BLANK for own in items]
    return sentence.with_columns({"misc": unmarked}).with_misc(
        [{_DOUBT: ",".join(own)} if own else {} for own in doubts]
    )


def certainties(sentence: Sentence) -> Sequence[float]:
    """Returns for each word the probability that its tag, head and relation are all right."""
    upos, head, relation = (np.array(sentence.confidences.get(name, 1.0)) for name in ("upos", "head", "deprel"))
    return (upos * np.minimum(head, relation)).tolist()  # a relation's confidence already allows for its head's


def claims(gold: Sentence, system: Sentence) -> Iterator[Claim]:
    words = gold.words
    for column, confidences in system.confidences.items():
        pairs = zip(gold.column(column), system.column(column), strict=True)
        has_answer = _is_annotated(gold, column)
        for index, (answer, guess) in enumerate(pairs):
            if has_answer[index]:
                is_right = composed(answer) == composed(guess)
                if column == "head":
                    answer, guess = (
                        f"{head} {['(root)', *words][int(head)]}" if not is_right else "" for head in (answer, guess)
                    )
                yield Claim(
                    column, confidences[index], is_right, column.upper(), gold.place(index), words, index, answer, guess
                )


def _is_annotated(gold: Sentence, column: str) -> list[bool]:
    answers = ud_scores.comparable([gold], column)
    return [answer is not None and (column, answer) != ("lemma", BLANK) for answer in answers]
