"""Carries text from documents to a task's examples, and the task's predictions back."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glossax.documents import treebanks
from glossax.documents.document import Document, Sentence, Span, Word
from glossax.messages import UserError
from glossax.tasks.ner.tagger import Entities
from glossax.tasks.qa.answering import Answering
from glossax.tasks.segment.segmentation import Segmentation
from glossax.tasks.task import Request, Task
from glossax.tasks.words import WordTask
from glossax.text import conllu, wrapping
from glossax.text.formats.squad import Question
from glossax.text.formats.tables import cells
from glossax.text.formats.texts.labelled import Labelled
from glossax.text.splitter import Splitter

Predict = Callable[[Sequence[Any]], Sequence[Any]]

_FIELDS = {field.name for field in dataclasses.fields(Word)} - {"id", "form", "start", "end", "confidence", "misc"}


def annotate(task: Task[Any], predict: Predict, splitter: Splitter, documents: Sequence[Document]) -> list[Document]:
    """Returns the documents with the task's annotation. A word task first splits those that have no sentences."""
    if isinstance(task, Segmentation):
        return split(splitter, documents)
    if not isinstance(task, WordTask):
        inputs = [task.from_python(_input(task, one, n), n, Request()) for n, one in enumerate(documents, start=1)]
        return [_with_result(one, task.to_python(own)) for one, own in zip(documents, predict(inputs), strict=True)]

    documents = split(splitter, documents)
    sentences = [sentence for document in documents for sentence in document.sentences]
    forms = ([form for form, _ in _units(task, sentence)] for sentence in sentences)
    predicted = predict([task.from_python(own, number, Request()) for number, own in enumerate(forms, start=1)])
    annotated = (_with_words(task, *pair) for pair in zip(sentences, predicted, strict=True))
    return [
        dataclasses.replace(one, sentences=tuple(itertools.islice(annotated, len(one.sentences)))) for one in documents
    ]


def document_of(task: Task[Any], example: Any) -> Document:
    """Returns a task's prediction for one example as a document."""
    if isinstance(task, Segmentation):
        return treebanks.from_conllu(example.sentences)
    if isinstance(example, conllu.Sentence):
        return treebanks.from_conllu([example])
    if isinstance(task, WordTask):
        bare = treebanks.from_words([example.words])
        return dataclasses.replace(bare, sentences=(_with_words(task, bare.sentences[0], example),))
    if isinstance(example, Labelled):
        bare = Document(example.texts[0], pair=next(iter(example.texts[1:]), None))
    elif isinstance(example, Question):
        bare = Document(example.context, question=example.question)
    else:
        bare = Document(task.text(example))
    return _with_result(bare, task.to_python(example))


def split(splitter: Splitter, documents: Sequence[Document]) -> list[Document]:
    """Returns the documents, each with sentences if it had none."""
    for number, document in enumerate(documents, start=1):
        cells.checked_text(document.text if not document.sentences else "", "the text", f"document {number}")
    paragraphs = [[] if one.sentences else list(wrapping.paragraphs_of(one.text, splitter.lines)) for one in documents]
    found = iter(splitter.sentences(list(itertools.chain(*paragraphs))))
    results = []
    for document, own in zip(documents, paragraphs, strict=True):
        sentences = treebanks.located(document.text, list(itertools.chain(*itertools.islice(found, len(own)))))
        results.append(dataclasses.replace(document, sentences=document.sentences or sentences))
    return results


def _units(task: WordTask[Any], sentence: Sentence) -> list[tuple[str, list[Word]]]:
    """Returns what the task takes for words, each with the words of the sentence that it stands for."""
    return [(word.form, [word]) for word in sentence.words] if task.has_multiword_tokens else sentence.tokens


def _with_words(task: WordTask[Any], sentence: Sentence, predicted: Any) -> Sentence:
    words = []
    for (_, own), given in zip(_units(task, sentence), task.to_python(predicted), strict=True):
        fields = {name: value for name, value in given.items() if name not in ("form", "confidence")}
        if isinstance(task, Entities):
            fields = {"ner": fields["tag"]}
        confidence = given.get("confidence", {})
        if not isinstance(confidence, Mapping):
            confidence = dict.fromkeys(fields, confidence)
        for word in own:
            known: dict[str, Any] = {
                name: None if value == conllu.BLANK else value for name, value in fields.items() if name in _FIELDS
            }
            misc = {**word.misc, **{name: value for name, value in fields.items() if name not in _FIELDS}}
            words.append(dataclasses.replace(word, **known, misc=misc, confidence={**word.confidence, **confidence}))
            fields = _for_later_word(fields)
    annotated = dataclasses.replace(sentence, words=tuple(words))
    return treebanks.with_entities(annotated, predicted.entity_confidences) if isinstance(task, Entities) else annotated


def _for_later_word(fields: dict[str, Any]) -> dict[str, Any]:
    """The later words of a multiword token continue its entity, and are part of its normal form."""
    if fields.get("ner", "").startswith("B-"):
        return {"ner": "I" + fields["ner"][1:]}
    return fields | {"normal": ""} if "normal" in fields else fields


def _input(task: Task[Any], document: Document, number: int) -> Any:
    if isinstance(task, Answering):
        if document.question is None:
            raise UserError(f"document {number} has no question; give glossax.Document(text, question=...)")
        return document.question, document.text
    try:
        task.from_python(
            item := document.text if document.pair is None else (document.text, document.pair), number, Request()
        )
    except UserError as error:
        raise UserError(f"{error}; a pair is glossax.Document(text, pair=...)") from None
    return item


def _with_result(document: Document, result: Any) -> Document:
    if not (isinstance(result, Mapping) and result.keys() & {"label", "answer"}):
        return dataclasses.replace(document, label=result)
    confidence = result.get("confidence")
    if "label" in result:
        return dataclasses.replace(document, label=result["label"], confidence=confidence)
    span = (
        None
        if result["start"] is None
        else Span(text=result["answer"], start=result["start"], end=result["end"], confidence=confidence)
    )
    return dataclasses.replace(document, answer=span, confidence=confidence)
