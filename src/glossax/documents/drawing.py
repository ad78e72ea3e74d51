"""Draws a document as HTML, for a notebook or a page."""

from collections.abc import Iterator, Sequence
from typing import Any

from glossax.documents.document import Document, Sentence
from glossax.report.render import samples

_MOST_SENTENCES, _MOST_WORDS, _MOST_CHARACTERS = 20, 150, 2000
_LONGEST = 1000  # words
_DOUBTFUL = 0.7


def of_documents(
    documents: Sequence[Document], most_sentences: int = _MOST_SENTENCES, most_words: int = _MOST_WORDS
) -> str:
    """Draws up to `most_sentences` sentences or texts. A sentence of over `most_words` is drawn without its tree."""
    parts: list[Any] = [part for document in documents for part in (*document.sentences, _fields(document)) if part]
    views = [view for part in parts[:most_sentences] for view in _views(part, most_words)]
    if len(parts) > most_sentences:
        views.append({"fields": [("not drawn", f"{len(parts) - most_sentences:,} more sentences", False)]})
    return samples.to_html(views)


def _fields(document: Document) -> dict[str, Any]:
    fields = {
        "text": None if document.sentences else document.text[:_MOST_CHARACTERS],
        "pair": document.pair and document.pair[:_MOST_CHARACTERS],
        "question": document.question,
        "answer": document.answer.text if document.answer else None,
        "label": (", ".join(document.label) or "(none)") if isinstance(document.label, list) else document.label,
        "confidence": None if document.confidence is None else f"{document.confidence:.2f}",
    }
    if document.question and document.confidence is not None:
        fields["answer"] = fields["answer"] or "(no answer)"
    shown = [(name, str(value), False) for name, value in fields.items() if value is not None]
    is_doubtful = document.confidence is not None and document.confidence < _DOUBTFUL
    return {"fields": shown, "doubts": ["answer", "label"] if is_doubtful else []} if shown else {}


def _views(sentence: Sentence | dict[str, Any], most_words: int) -> Iterator[dict[str, Any]]:
    """Yields the sentence in the forms of `Comparison.view`, with no gold annotation."""
    if isinstance(sentence, dict):
        yield sentence
        return
    words = sentence.words[:_LONGEST]
    view: dict[str, Any] = {"words": [word.form for word in words]}
    view["doubts"] = [min(word.confidence.values(), default=1) < _DOUBTFUL for word in words]
    tags = [word.upos or word.tag or (word.normal if word.normal != word.form else None) for word in words]
    has_arcs = all(word.head is not None for word in words)
    if len(sentence.words) > _LONGEST or (has_arcs and len(words) > most_words):
        cause = f"only the first {_LONGEST:,} are drawn" if len(sentence.words) > _LONGEST else "its tree is not drawn"
        yield {"fields": [(f"{len(sentence.words):,} words", cause, False)]}
    if any(word.ner for word in words):
        firsts = {word.start: index for index, word in reversed(list(enumerate(words)))}
        afters = {word.end: word.id for word in words}
        entities = [(firsts[one.start], afters[one.end], one.type) for one in sentence.entities if one.end in afters]
        yield view | {"entities": entities}
        if not (has_arcs or any(tags)):
            return
    view["tags"] = [(None, tag) for tag in tags]
    if has_arcs and len(sentence.words) <= most_words:
        view["arcs"] = [(None, (word.head, word.deprel or ""), False) for word in words]
    yield view
