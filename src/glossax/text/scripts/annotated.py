"""Transliterates the text of annotated files, and keeps their annotation.

Each `convert_` function yields the text of the converted file, a part at a time.
"""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from glossax.text import conllu
from glossax.text.formats import entities, json_records, labelled_texts, lexnorm, squad
from glossax.text.scripts.transliteration import Transliteration


def convert_conllu(path: Path, script: Transliteration) -> Iterator[str]:
    for sentence in conllu.iterate(path):
        yield "".join(_conllu_line(line, script) for line in sentence.lines) + "\n"


def convert_entities(sentences: Iterable[entities.Tagged], script: Transliteration) -> Iterator[str]:
    return entities.write(_tagged(sentence, script) for sentence in sentences)


def convert_labelled_texts(rows: Iterable[labelled_texts.Row], script: Transliteration) -> Iterator[str]:
    return labelled_texts.write((_row(row, script) for row in rows), labelled=False)


def convert_lexnorm(path: Path, script: Transliteration) -> Iterator[str]:
    return lexnorm.write(_post(post, script) for post in lexnorm.iterate(path))


def convert_squad(path: Path, script: Transliteration) -> Iterator[str]:
    for _ in squad.iterate(path):
        pass  # checks the whole file, so that `_squad_value` need not
    for _, record in json_records.read(path):
        yield json_records.dumps(_squad_value(record, "", script)) + "\n"


def _conllu_line(line: str, script: Transliteration) -> str:
    """Returns a CoNLL-U line with its form and lemma transliterated. Of the comments, only `# text =` is converted."""
    if line.startswith("#"):
        return (script.convert(line) if re.match(r"#\s*text\s*=", line) else line) + "\n"
    id_, form, lemma, *others = line.split("\t")
    return "\t".join([id_, script.convert(form), script.convert(lemma), *others]) + "\n"


def _tagged(sentence: entities.Tagged, script: Transliteration) -> entities.Tagged:
    """Returns the sentence with its words transliterated, and with its tags as in the file, not converted to IOB2."""
    layout, rows, tags = sentence.layout, [], []
    for row, word, tag in zip(sentence.rows, sentence.words, sentence.tags, strict=True):
        cell = row[layout.word].removesuffix(word) + script.convert(word)
        rows.append([*row[: layout.word], cell, *row[layout.word + 1 :]])
        tags.append(row[layout.tag] if layout.tag < len(row) else tag)
    return dataclasses.replace(sentence, rows=rows, tags=tags)


def _row(row: labelled_texts.Row, script: Transliteration) -> labelled_texts.Row:
    values = [script.convert(value) if index in row.layout.texts else value for index, value in enumerate(row.values)]
    return dataclasses.replace(row, values=values)


def _post(post: lexnorm.Post, script: Transliteration) -> lexnorm.Post:
    words = list(map(script.convert, post.words))
    targets = [target and script.convert(target) for target in post.targets]
    return dataclasses.replace(
        post, words=words, targets=targets, record=post.record and post.record | {"input": words}
    )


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
        found = squad.find_answer(text, start, context)
        if found and found.start is not None:
            text, start = found.text, found.start
        inside = np.flatnonzero((origins[:, 0] < start + len(text)) & (origins[:, 1] > start))
        if text and len(inside):
            text, start = converted[inside[0] : inside[-1] + 1], int(inside[0])
        answers.append((text, start))
    return answers
