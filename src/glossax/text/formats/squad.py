"""Reads and writes question answering data.

It reads the JSON of SQuAD 1.1 and 2.0, and the JSON Lines of the datasets library, with a question on each line.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from glossax.messages import UserError, warn
from glossax.text.composing import composed, decomposed
from glossax.text.formats import json_records


class Answer(NamedTuple):
    text: str
    start: int | None  # in code points; a file of predictions has none


@dataclasses.dataclass(frozen=True, kw_only=True)
class Question:
    id: str
    question: str = ""
    context: str = ""
    answers: Sequence[Answer] | None = None  # None if it is not annotated, and empty if it has no answer
    may_be_impossible: bool = False  # true if it was read from SQuAD 2.0, where a question may have no answer
    place: str
    confidence: float | None = None

    def composed(self) -> "Question":
        """Returns the question with its context and answers in NFC, and the answers' offsets adjusted to match."""
        answers = self.answers
        if answers:
            answers = [
                Answer(composed(text), None if start is None else len(composed(self.context[:start])))
                for text, start in answers
            ]
        return dataclasses.replace(self, context=composed(self.context), answers=answers)


def iterate(path: Path) -> Iterator[Question]:
    # Hashes take less room than ids, for files that do not fit in memory.
    seen: set[int] = set()
    count = 0
    for place, record in json_records.read(path):
        for entry, context, where in _entries(record, place, str(path)):
            count += 1
            question = _question(entry, context, where, default_id=count)
            if hash(question.id) in seen:
                # Some copies of TyDi QA number the questions of each paragraph.
                if count == len(seen) + 1:
                    warn(f"{question.place}: ids repeat, so each repeat gets #N, its place in the file")
                yield dataclasses.replace(question, id=f"{question.id}#{count}")
            else:
                seen.add(hash(question.id))
                yield question
    if not seen:
        raise UserError(f"{path}: no questions")


def read_answers(path: Path) -> list[Question]:
    """Reads a system's answers, from a JSON file of `{id: answer}` or from a file of questions.

    In a file of questions, the first answer of each question is taken as the prediction.
    """
    place, record = next(json_records.read(path), (str(path), {}))
    if not record or isinstance(record.get("data"), list) or "context" in record:
        return list(iterate(path))
    answers = []
    for id_, value in record.items():
        text = json_records.text(
            value.get("answer") if isinstance(value, dict) else value, f"the answer to {id_}", place
        )
        answers.append(Question(id=id_, answers=[Answer(text, None)] if text else [], place=str(path)))
    return answers


def write_answers(questions: Iterable[Question]) -> Iterator[str]:
    """Yields JSON `{id: answer}` for the official scorer, or `{id: {"answer":, "confidence":}}` with confidences."""
    yield "{"
    for index, question in enumerate(questions):
        value: Any = question.answers[0].text if question.answers else ""
        if question.confidence is not None:
            value = {"answer": value, "confidence": round(question.confidence, 4)}
        yield f"{',' if index else ''}\n{json_records.dumps(question.id)}: {json_records.dumps(value)}"
    yield "\n}\n"


def find_answer(text: str, start: int, context: str) -> Answer | None:
    """Finds the answer `text` at offset `start`, and returns it as `context` spells it, or None if it is not there.

    The answer and the context may be in different Unicode forms, and `start` may have been counted in another form.
    """
    if not text or (start >= 0 and context.startswith(text, start)):
        return Answer(text, start)
    if start < 0:
        return None
    wanted, whole = decomposed(text), decomposed(context)
    # Maps an offset in the decomposed context to that in the context itself, at the boundaries of its characters.
    lengths = (len(decomposed(character)) for character in context)
    own = {offset: index for index, offset in enumerate(itertools.accumulate(lengths, initial=0))}
    for first in (len(decomposed(context[:start])), len(decomposed(composed(context)[:start])), start):
        if whole.startswith(wanted, first) and first in own and first + len(wanted) in own:
            return Answer(context[own[first] : own[first + len(wanted)]], own[first])
    return None


def _entries(record: dict[str, Any], place: str, path: str) -> Iterator[tuple[dict[str, Any], Any, str]]:
    """Yields each question's JSON object, its context, and its location for messages."""
    for key in ("data", "paragraphs"):
        if key in record:
            for part in _objects(record, key, place):
                yield from _entries(part, path, path)
            return
    for entry in _objects(record, "qas", place) if "qas" in record else [record]:
        yield entry, record.get("context"), place


def _objects(record: dict[str, Any], key: str, place: str) -> list[dict[str, Any]]:
    if not isinstance(record[key], list) or not all(isinstance(item, dict) for item in record[key]):
        raise UserError(f"{place}: {key} must be a list of objects, as in SQuAD")
    return record[key]


def _question(entry: dict[str, Any], context: Any, place: str, default_id: int) -> Question:
    id_ = str(entry.get("id", default_id))
    place = f"{place}, question {id_!a:.60}"
    question = json_records.text(entry.get("question"), "question", place)
    context = json_records.text(context, "context", place)
    given = entry.get("answers")

    answers: list[Answer] | None = None
    if entry.get("is_impossible") in (True, "true", "True"):
        answers = []
    elif isinstance(given, dict):
        texts, starts = given.get("text"), given.get("answer_start")
        if not (isinstance(texts, list) and isinstance(starts, list) and len(texts) == len(starts)):
            raise UserError(f"{place}: answers needs the lists text and answer_start, of one length")
        answers = [_answer(text, start, context, place) for text, start in zip(texts, starts, strict=True)]
    elif given is not None:
        objects = _objects(entry, "answers", place)
        answers = [_answer(answer.get("text"), answer.get("answer_start"), context, place) for answer in objects]
    return Question(
        id=id_,
        question=question,
        context=context,
        answers=_without_blanks(answers) if answers else answers,
        may_be_impossible="is_impossible" in entry,
        place=place,
    )


def _without_blanks(answers: list[Answer]) -> list[Answer] | None:
    """Returns the answers that are not blank, [] if the question has no answer, or None if it is not annotated.

    If all answers are blank and start at -1, the question has no answer. Other blanks mean that a benchmark has hidden
    its answers.
    """
    written = [answer for answer in answers if answer.text.strip()]
    return written if written or all(answer.start == -1 for answer in answers) else None


def _answer(text: Any, start: Any, context: str, place: str) -> Answer:
    text = json_records.text(text, "an answer's text", place)
    if isinstance(start, float | str) and str(start).removesuffix(".0").isdecimal():
        start = int(float(start))
    if not isinstance(start, int):
        raise UserError(f"{place}: answer_start " + ("is missing" if start is None else f"is {start!r:.40}, no number"))
    answer = find_answer(text, start, context)
    if answer is None:
        raise UserError(
            f"{place}: at answer_start {start} the context has {context[start : start + len(text)]!r:.60}, "
            f"not {text!r:.60}; offsets count code points from 0"
        )
    return answer
