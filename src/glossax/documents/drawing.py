"""Draws a document as HTML, for a notebook."""

from collections.abc import Iterator, Sequence
from typing import Any

from glossax.documents.document import Document, Sentence
from glossax.report.render import samples

_MOST_SENTENCES, _MOST_WORDS, _MOST_CHARACTERS = 20, 150, 2000
_DOUBTFUL = 0.7


def of_document(document: Document) -> str:
    fields = {
        "text": None if document.sentences else document.text[:_MOST_CHARACTERS],
        "pair": document.pair and document.pair[:_MOST_CHARACTERS],
        "question": document.question,
        "answer": document.answer and document.answer.text,
        "label": ", ".join(document.label) if isinstance(document.label, list) else document.label,
        "confidence": None if document.confidence is None else f"{document.confidence:.2f}",
    }
    return of_sentences(document.sentences, {name: str(value) for name, value in fields.items() if value is not None})


def of_sentences(sentences: Sequence[Sentence], fields: dict[str, str] | None = None) -> str:
    views = [view for sentence in sentences[:_MOST_SENTENCES] for view in _views(sentence)]
    shown = dict(fields or {})
    if len(sentences) > _MOST_SENTENCES:
        shown["not drawn"] = f"{len(sentences) - _MOST_SENTENCES:,} more sentences"
    if shown:
        views.append({"fields": [(name, text, False) for name, text in shown.items()]})
    return samples.to_html(views)


def _views(sentence: Sentence) -> Iterator[dict[str, Any]]:
    """Yields the sentence in the forms of `Comparison.view`, with no gold annotation."""
    words = sentence.words
    if len(words) > _MOST_WORDS:
        yield {"fields": [(f"{len(words):,} words", sentence.text[:_MOST_CHARACTERS], False)]}
        return
    view: dict[str, Any] = {"words": [word.form for word in words]}
    tags = [word.upos or word.tag or (word.normal if word.normal != word.form else None) for word in words]
    has_arcs = all(word.head is not None for word in words)
    if any(word.ner for word in words):
        firsts = {word.start: index for index, word in reversed(list(enumerate(words)))}
        afters = {word.end: word.id for word in words}
        yield view | {"entities": [(firsts[one.start], afters[one.end], one.type) for one in sentence.entities]}
        if not (has_arcs or any(tags)):
            return
    view["tags"] = [(None, tag) for tag in tags]
    view["doubts"] = [min(word.confidence.values(), default=1) < _DOUBTFUL for word in words]
    if has_arcs:
        view["arcs"] = [(None, (word.head, word.deprel or ""), False) for word in words]
    yield view
