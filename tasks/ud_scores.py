"""UPOS, UAS and LAS as the CoNLL 2018 scorer has them: punctuation counts, and relation subtypes do not."""

from collections.abc import Sequence

from glossax.text.conllu import BLANK, Sentence
from glossax.text.messages import UserError, plural

# The columns that must all be right, for each score.
COLUMNS = {"upos": ("upos",), "uas": ("head",), "las": ("head", "deprel")}


def count_gold(gold: Sequence[Sentence], metric: str) -> int:
    return sum(BLANK not in answer for answer in _answers(gold, metric))


def accuracy(gold: Sequence[Sentence], system: Sequence[Sentence], metric: str) -> float:
    """The percentage right, of the words that have the gold annotation."""
    pairs = zip(_answers(gold, metric), _answers(system, metric), strict=True)
    return 100 * sum(answer == guess for answer, guess in pairs if BLANK not in answer) / count_gold(gold, metric)


def check_same_words(gold: Sequence[Sentence], system: Sequence[Sentence]) -> None:
    for expected, found in zip(gold, system, strict=False):
        for index, (word, other) in enumerate(zip(expected.words, found.words, strict=False)):
            if word != other:
                raise UserError(
                    f"{found.place(index)} has the word {other!r} where {expected.place(index)} has {word!r}"
                )
        if len(expected) != len(found):
            raise UserError(
                f"the sentence at {found.place()} has {plural(len(found), 'word')}, "
                f"but the one at {expected.place()} has {len(expected)}"
            )
    if len(gold) != len(system):
        raise UserError(f"{system[0].path} has {plural(len(system), 'sentence')}, but {gold[0].path} has {len(gold):,}")


def _answers(sentences: Sequence[Sentence], metric: str) -> list[tuple[str, ...]]:
    return [
        answer
        for sentence in sentences
        for answer in zip(*(_comparable(sentence, column) for column in COLUMNS[metric]), strict=True)
    ]


def _comparable(sentence: Sentence, column: str) -> list[str]:
    if column == "head":
        return [BLANK if head is None else str(head) for head in sentence.heads]
    values = sentence.column(column)
    return [value.partition(":")[0] for value in values] if column == "deprel" else values
