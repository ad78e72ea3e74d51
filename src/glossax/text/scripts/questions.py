"""Transliterates a file of questions, and moves each answer's offset with its text."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from glossax.text.formats import squad
from glossax.text.formats.tables.table import Row, Table
from glossax.text.scripts.transliteration import Transliteration


def converted(table: Table, script: Transliteration) -> Iterator[Row]:
    """The table must already have been read as questions, which checks its form."""
    return (row._replace(cells=_squad_value(row.cells, "", script)) for row in table.rows())


def _squad_value(value: Any, context: str, script: Transliteration) -> Any:
    """Converts any part of a SQuAD file. `context` is the text that the answers in this part are cut from."""
    if isinstance(value, list):
        return [_squad_value(item, context, script) for item in value]
    if not isinstance(value, dict):
        return value
    if "answer_start" in value and "text" in value:
        if isinstance(value["text"], str):
            ((text, start),) = _answers([value["text"]], [value["answer_start"]], context, script)
            return value | {"text": text, "answer_start": start}
        moved = _answers(value["text"], value["answer_start"], context, script)
        return value | {"text": [text for text, _ in moved], "answer_start": [start for _, start in moved]}
    return {
        key: script.convert(item)
        if key in ("title", "context", "question") and isinstance(item, str)
        else _squad_value(item, value.get("context", context), script)
        for key, item in value.items()
    }


def _answers(
    texts: Sequence[str], starts: Sequence[Any], context: str, script: Transliteration
) -> list[tuple[str, int]]:
    """Returns (text, start offset) of each answer in the transliterated context."""
    converted, origins = script.convert(context), script.origins(context)
    answers = []
    for text, start in zip(texts, (int(float(start)) for start in starts), strict=True):
        found = squad.find_answer(text, start, context) or squad.find_shifted(text, start, context)
        if found and found.start is not None:
            text, start = found.text, found.start
        inside = np.flatnonzero((origins[:, 0] < start + len(text)) & (origins[:, 1] > start))
        if text and len(inside):
            text, start = converted[inside[0] : inside[-1] + 1], int(inside[0])
        answers.append((text, start))
    return answers
