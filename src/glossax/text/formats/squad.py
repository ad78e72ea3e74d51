"""Reads and writes question answering data.

It reads the JSON of SQuAD 1.1 and 2.0, and JSON Lines and Parquet with a question in each row, as the hub has them.
"""

import dataclasses
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from glossax.messages import UserError, warn
from glossax.text.composing import composed, decomposed
from glossax.text.formats import offsets
from glossax.text.formats.blemishes import Blemishes, Fault
from glossax.text.formats.layout import Layout, Origin, Wanted
from glossax.text.formats.tables import cells, json_records
from glossax.text.formats.tables.opening import Opened, open_file
from glossax.text.formats.tables.table import Column, Row

_KEYS = {"data", "paragraphs", "qas", "context"}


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
    language: str | None = None  # of its context, if the file says
    place: str
    confidence: float | None = None
    origin: Origin | None = None  # if it has a row to itself

    def composed(self) -> "Question":
        """Returns the question with its context and answers in NFC, and the answers' offsets adjusted to match."""
        answers = self.answers
        if answers:
            answers = [
                Answer(composed(text), None if start is None else len(composed(self.context[:start])))
                for text, start in answers
            ]
        return dataclasses.replace(self, context=composed(self.context), answers=answers)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Squad(Layout[Question]):
    @property
    def description(self) -> str:
        return f"SQuAD in {self.table.name}"

    def read(self, blemishes: Blemishes) -> Iterator[Question]:
        # Hashes take less room than ids, for files that do not fit in memory.
        seen: set[int] = set()
        count, named = 0, re.search(r"context-([a-z]{2})-question-", self.table.path.name)  # as MLQA names its files
        for row in self.table.rows():
            for entry, context, where in _entries(row.cells, self.table.place(row), str(self.table.path)):
                count += 1
                question = _question(entry, context, where, count, blemishes)
                if language := entry.get("language") or (named and named[1]):
                    question = dataclasses.replace(question, language=str(language).strip().lower())
                if entry is row.cells:
                    question = dataclasses.replace(question, origin=self.origin([row]))
                if hash(question.id) in seen:
                    # Some copies of TyDi QA number the questions of each paragraph.
                    if count == len(seen) + 1:
                        warn(f"{question.place}: ids repeat, so each repeat gets #N, its place in the file")
                    yield dataclasses.replace(question, id=f"{question.id}#{count}")
                else:
                    seen.add(hash(question.id))
                    yield question

    def annotated(self, example: Question, origin: Origin) -> Iterable[Row]:
        (row,), answers = origin.rows, example.answers or ()
        written: Any = {"text": [one.text for one in answers], "answer_start": [one.start for one in answers]}
        if isinstance(row.get("answers"), list):
            written = [{"text": text, "answer_start": start} for text, start in answers]
        changes: dict[Column, Any] = {"answers": written}
        if "is_impossible" in row.cells:
            changes["is_impossible"] = not answers
        if example.confidence is not None:
            changes["confidence"] = round(example.confidence, 4)
        return [row.but(changes)]


def recognize(file: Opened, wanted: Wanted) -> Iterator[Squad]:
    for table in file.tables if file.lines is None else ():
        keys = table.start[0].cells if table.has_keys else {}
        if not _KEYS.isdisjoint(keys) and not isinstance(keys.get("data"), dict):
            yield Squad(table=table)


def read_answers(path: Path) -> list[Question] | None:
    """Reads a system's answers from a JSON file of `{id: answer}`. Returns None for a file of any other form."""
    file = open_file(path)
    record = file.tables[0].start[0].cells if file.lines is None and not file.is_empty else None
    if not (record and isinstance(record, dict)) or isinstance(record.get("data"), list) or "context" in record:
        return None
    answers = []
    for id_, value in record.items():
        text = value.get("answer") if isinstance(value, dict) else value
        text = cells.checked_text(text, f"the answer to {id_}", str(path))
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
    if not 0 <= start <= 4 * len(context):
        return None
    wanted, whole = decomposed(text), decomposed(context)
    # Maps an offset in the decomposed context to that in the context itself, at the boundaries of its characters.
    lengths = (len(decomposed(character)) for character in context)
    own = {offset: index for index, offset in enumerate(itertools.accumulate(lengths, initial=0))}
    for first in (len(decomposed(context[:start])), len(decomposed(composed(context)[:start])), start):
        if whole.startswith(wanted, first) and first in own and first + len(wanted) in own:
            return Answer(context[own[first] : own[first + len(wanted)]], own[first])
    return None


def find_shifted(text: str, start: int, context: str) -> Answer | None:
    """Finds an answer that is not at `start`, if its place is certain.

    It is if another way of counting leads to it, or if the context has the answer only once.
    """
    found = {first for first in offsets.recounted_starts(context, start) if context.startswith(text, first)}
    if not found and start >= 0 and context.count(text) == 1:
        found = {context.index(text)}
    return Answer(text, found.pop()) if len(found) == 1 else None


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


def _question(entry: dict[str, Any], context: Any, place: str, default_id: int, blemishes: Blemishes) -> Question:
    id_ = str(entry.get("id", default_id))
    place = f"{place}, question {id_!a:.60}"
    question = blemishes.text(entry.get("question"), "question", place)
    context = blemishes.text(context, "context", place)

    answers: list[Answer] | None = None
    if entry.get("is_impossible") in (True, "true", "True"):
        answers = []
    elif entry.get("answers") is not None:
        answers, faults = [], []
        for text, start in _given_answers(entry, place):
            try:
                answers.append(_answer(text, start, context, place, blemishes))
            except Fault as fault:
                faults.append(str(fault))
        if faults and answers:
            blemishes.mend("left out an answer that is not at its answer_start, and kept the others", place)
        elif faults:
            blemishes.skip(faults[0], place)
            answers = None
    return Question(
        id=id_,
        question=question,
        context=context,
        answers=_without_blanks(answers) if answers else answers,
        may_be_impossible=entry.get("is_impossible") is not None,
        place=place,
    )


def _given_answers(entry: dict[str, Any], place: str) -> Iterable[tuple[Any, Any]]:
    """Returns the text and the start of each answer."""
    if not isinstance(given := entry["answers"], dict):
        return [(answer.get("text"), answer.get("answer_start")) for answer in _objects(entry, "answers", place)]
    texts, starts = given.get("text"), given.get("answer_start")
    if not (isinstance(texts, list) and isinstance(starts, list) and len(texts) == len(starts)):
        raise UserError(f"{place}: answers needs the lists text and answer_start, of one length")
    return zip(texts, starts, strict=True)


def _without_blanks(answers: list[Answer]) -> list[Answer] | None:
    """Returns the answers that are not blank, [] if the question has no answer, or None if it is not annotated.

    If all answers are blank and start at -1, the question has no answer. Other blanks mean that a benchmark has hidden
    its answers.
    """
    written = [answer for answer in answers if answer.text.strip()]
    return written if written or all(answer.start == -1 for answer in answers) else None


def _answer(text: Any, start: Any, context: str, place: str, blemishes: Blemishes) -> Answer:
    text = blemishes.text(text, "an answer's text", place)
    if isinstance(start, float | str) and str(start).removesuffix(".0").isdecimal() and len(str(start)) < 16:
        start = int(float(start))
    if not isinstance(start, int):
        raise UserError(f"{place}: answer_start " + ("is missing" if start is None else f"is {start!r:.40}, no number"))
    if answer := find_answer(text, start, context):
        return answer
    if answer := find_shifted(text, start, context):
        blemishes.mend("moved an answer that was not at its answer_start", f"{place}, from {start} to {answer.start}")
        return answer
    raise Fault(
        f"at answer_start {start} the context has {context[start : start + len(text)]!r:.60}, "
        f"not {text!r:.60}; offsets count code points from 0"
    )
