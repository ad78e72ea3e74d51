"""Converting a file to another script. Its text changes, and its annotation stays."""

import dataclasses
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from glossax.messages import UserError, warn
from glossax.storage import files
from glossax.tasks.registry import find_task
from glossax.tasks.task import Request
from glossax.text import conllu
from glossax.text.formats import entities, json_records, labelled_texts, lexnorm, squad
from glossax.text.scripts import transliteration
from glossax.text.scripts.transliteration import Transliteration
from glossax.text.sources import locate
from glossax.workflows.data import inspection
from glossax.workflows.inference import outputs


def transliterate(
    scheme: str, input: str, output: str | None, task: str | None = None, columns: str | None = None
) -> None:
    """`task` and `columns` say how to read `input`, where that cannot be told from the file."""
    script = transliteration.find(scheme)
    with locate.input_file(input) as path:
        target = None if output is None else outputs.output_file(output, input, path)
        if target and (table := transliteration.table_file(scheme)):
            outputs.check_not_input(target, [table])
        kind = task or inspection.recognize(path)
        if kind == inspection.TEXT and json_records.is_json(path):
            kind = "classify"  # whose reader finds the text of a record, and keeps its other fields
        try:
            for _ in _converted(path, kind, columns, script):
                pass  # finds a bad line before anything is written
        except UserError as error:
            raise UserError(f"{error} (it was read as {kind}; --task names another, or text)") from None
        if not json_records.is_json(path) and all(script.convert(line) == line for _, line in files.read_lines(path)):
            warn(f"{scheme} changes nothing in {input}; is it the scheme for this script?")
        files.write_output(_converted(path, kind, columns, script), target)


def _converted(path: Path, kind: str, columns: str | None, script: Transliteration) -> Iterator[str]:
    if kind == inspection.TEXT:
        return (script.convert(line) + "\n" for _, line in files.read_lines(path))
    task = find_task(kind, columns)
    if kind == "ner":
        return entities.write(_tagged(sentence, script) for sentence in task.read_input(path, Request()))
    if kind == "qa":
        return _questions(path, script)
    if kind in ("nli", "classify"):
        return labelled_texts.write(
            (
                _row(row, script)
                for row in labelled_texts.iterate(path, labelled_texts.Wanted(kind == "nli", False, task.columns))
            ),
            labelled=False,
        )
    if kind.startswith("normalize"):
        return lexnorm.write(_post(post, script) for post in lexnorm.iterate(path))
    return ("".join(_conllu_line(line, script) for line in one.lines) + "\n" for one in conllu.iterate(path))


def _conllu_line(line: str, script: Transliteration) -> str:
    """Forms and lemmas, those of multiword tokens and empty nodes too, and the sentence's text."""
    if line.startswith("#"):
        return (script.convert(line) if re.match(r"#\s*text\s*=", line) else line) + "\n"
    id_, form, lemma, *others = line.split("\t")
    return "\t".join([id_, script.convert(form), script.convert(lemma), *others]) + "\n"


def _tagged(sentence: entities.Tagged, script: Transliteration) -> entities.Tagged:
    """Each tag stays in the scheme that the file has it in."""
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


def _questions(path: Path, script: Transliteration) -> Iterator[str]:
    for _ in squad.iterate(path):
        pass  # what follows relies on its checks
    for _, record in json_records.read(path):
        yield json_records.dumps(_squad_value(record, "", script)) + "\n"


def _squad_value(value: Any, context: str, script: Transliteration) -> Any:
    """Part of a SQuAD file, in which answers are cut from `context`."""
    if isinstance(value, list):
        return [_squad_value(item, context, script) for item in value]
    if not isinstance(value, dict):
        return value
    if "answer_start" in value and "text" in value:
        if isinstance(value["text"], str):
            ((text, start),) = _moved([value["text"]], [value["answer_start"]], context, script)
            return value | {"text": text, "answer_start": start}
        moved = _moved(value["text"], value["answer_start"], context, script)
        return value | {"text": [text for text, _ in moved], "answer_start": [start for _, start in moved]}
    return {
        key: script.convert(item)
        if key in ("title", "context", "question") and isinstance(item, str)
        else _squad_value(item, value.get("context", context), script)
        for key, item in value.items()
    }


def _moved(texts: Sequence[str], starts: Sequence[Any], context: str, script: Transliteration) -> list[tuple[str, int]]:
    converted, origins = script.convert(context), script.origins(context)
    moved = []
    for text, start in zip(texts, (int(float(start)) for start in starts), strict=True):
        if (found := squad.find_answer(text, start, context)) and found.start is not None:
            text, start = found.text, found.start
        inside = np.flatnonzero((origins[:, 0] < start + len(text)) & (origins[:, 1] > start))
        moved.append((converted[inside[0] : inside[-1] + 1], int(inside[0])) if text and len(inside) else (text, start))
    return moved
