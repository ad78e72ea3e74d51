"""The JSON API, which serves every task."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import pydantic

from glossax.documents import drawing, treebanks
from glossax.documents.document import Document
from glossax.messages import UserError
from glossax.serving import served
from glossax.serving.served import Heads
from glossax.text import conllu
from glossax.text.formats.tables import cells
from glossax.workflows.inference.opened import Head

_DRAWN_SENTENCES, _DRAWN_WORDS = 200, 400  # of a request, and of a tree


class Given(pydantic.BaseModel, extra="forbid"):
    """A document. It has one of `text`, `words` and `conllu`."""

    text: str | None = None
    words: list[list[str]] | None = pydantic.Field(
        default=None, description="Sentences that are already split into words."
    )
    conllu: str | None = None
    pair: str | None = pydantic.Field(default=None, description="The second text, for a model that classifies pairs.")
    question: str | None = pydantic.Field(
        default=None, description="For a model that answers questions about the text."
    )


class Asked(pydantic.BaseModel, extra="forbid"):
    documents: list[str | Given] = pydantic.Field(examples=[["A short text."]])
    model: str | None = pydantic.Field(default=None, description="A name from /info. By default, the first.")
    task: str | None = pydantic.Field(default=None, description="One of the model's tasks. By default, its first.")
    lines: Literal["auto", "wrapped", "paragraphs", "sentences"] = "auto"
    also: list[Literal["conllu", "html"]] = pydantic.Field(
        default=[], description="Other forms to return the result in."
    )


class Answered(pydantic.BaseModel):
    model: str
    task: str
    documents: list[dict[str, Any]] = pydantic.Field(description="Each as `glossax.Document.to_dict` gives it.")
    conllu: str | None = None
    html: str | None = None


class Order(NamedTuple):
    documents: Sequence[str | Given]
    also: Sequence[str]

    @property
    def characters(self) -> int:
        return len(self.documents) + sum(
            len(one if isinstance(one, str) else one.model_dump_json(exclude_none=True)) for one in self.documents
        )


def find_head(heads: Heads, name: str | None) -> str:
    fitting = [own for own in heads if name in (None, own)] or [
        own for own, head in heads.items() if head.task.name == name
    ]
    if not fitting:
        raise UserError(f"the model has no task {name!r:.80}; it has {', '.join(heads)}")
    return fitting[0]


@dataclasses.dataclass(frozen=True, eq=False)
class Annotator:
    """Carries out a batch of orders with one head."""

    head: Head
    lines: str

    def __call__(self, orders: Sequence[Order]) -> list[dict[str, Any]]:
        given = [[self._document(one, n) for n, one in enumerate(order.documents, start=1)] for order in orders]
        annotated = iter(self.head.annotate(list(itertools.chain(*given)), self.lines))
        return [_answer(list(itertools.islice(annotated, len(order.documents))), order.also) for order in orders]

    def _document(self, given: str | Given, number: int) -> Document:
        given, place = Given(text=given) if isinstance(given, str) else given, f"document {number}"
        if [given.text, given.words, given.conllu].count(None) != 2:
            raise UserError(f"{place} must have one of text, words and conllu")
        kind = served.input_of(self.head.task)
        for field, value in ((served.PAIR, given.pair), (served.QUESTION, given.question)):
            if value is None and kind == field:
                raise UserError(f"{place} has no {field}, which this model needs")
            if value is not None and kind not in (field, *([served.TEXTS] if field == served.PAIR else [])):
                raise UserError(f"{place} has a {field}, which this model does not read")
        if given.conllu is not None:
            document = treebanks.from_conllu(conllu.parse(cells.checked_text(given.conllu, "conllu", place), place))
        else:
            document = Document(given.text or "") if given.words is None else Document.from_words(given.words)
        return dataclasses.replace(document, pair=given.pair, question=given.question)


def _answer(documents: Sequence[Document], also: Sequence[str]) -> dict[str, Any]:
    answer: dict[str, Any] = {"documents": [document.to_dict() for document in documents]}
    if "conllu" in also and any(document.sentences for document in documents):
        answer["conllu"] = treebanks.to_text(documents)
    if "html" in also:
        answer["html"] = drawing.of_documents(documents, _DRAWN_SENTENCES, _DRAWN_WORDS)
    return answer
