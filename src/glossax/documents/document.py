"""`Document`, which every task annotates, and its parts. All are immutable. Offsets index its text."""

from __future__ import annotations

import dataclasses
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from glossax.messages import UserError

if TYPE_CHECKING:
    import pandas


@dataclasses.dataclass(frozen=True, kw_only=True)
class Word:
    """A word, with None for whatever has not been annotated. The words of a multiword token share its offsets."""

    id: int  # in its sentence, from 1
    form: str
    start: int
    end: int
    lemma: str | None = None
    upos: str | None = None
    xpos: str | None = None
    feats: str | None = None
    head: int | None = None  # the id of a word, or 0 for the root
    deprel: str | None = None
    ner: str | None = None  # its IOB2 tag
    tag: str | None = None  # from the task `tag`
    normal: str | None = None
    confidence: Mapping[str, float] = dataclasses.field(default_factory=dict)  # by the name of a field
    misc: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # CoNLL-U's MISC, and the fields of other tasks


@dataclasses.dataclass(frozen=True, kw_only=True)
class Span:
    """An entity, or the answer to a question."""

    text: str
    start: int
    end: int
    type: str | None = None
    confidence: float | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sentence:
    text: str
    start: int
    end: int
    words: Sequence[Word]
    entities: Sequence[Span] = ()
    comments: Sequence[str] = ()  # CoNLL-U's, apart from `# text`

    @property
    def tokens(self) -> list[tuple[str, list[Word]]]:
        """The form of each token as the text has it, with its words."""
        by_span = itertools.groupby(self.words, key=lambda word: (word.start - self.start, word.end - self.start))
        tokens = [(self.text[start:end], list(words)) for (start, end), words in by_span]
        return [(words[0].form if len(words) == 1 else "".join(text.split()), words) for text, words in tokens]

    def moved(self, by: int) -> Sentence:
        """Returns the sentence with `by` added to all its offsets."""

        def move(part: Any) -> Any:
            return dataclasses.replace(part, start=part.start + by, end=part.end + by)

        return dataclasses.replace(
            move(self), words=tuple(map(move, self.words)), entities=tuple(map(move, self.entities))
        )

    def _repr_html_(self) -> str:
        from glossax.documents import drawing

        return drawing.of_documents([Document(self.text, sentences=[self])])


@dataclasses.dataclass(frozen=True)
class Document:
    """A text and its annotation. A model returns a new document, with its own annotation added."""

    text: str
    _: dataclasses.KW_ONLY
    sentences: Sequence[Sentence] = ()  # empty until a model splits the text
    pair: str | None = None  # the second text, for a model that classifies pairs
    question: str | None = None  # about the text
    answer: Span | None = None
    label: Any = None  # a string, a list of them, or a score
    confidence: float | None = None  # of the label or the answer

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise UserError(f"a document's text must be a string, not {self.text!r:.40}")

    @classmethod
    def from_words(cls, sentences: Iterable[Sequence[str]]) -> Document:
        """Returns the document of sentences that are already split, each a list of words."""
        from glossax.documents import treebanks

        return treebanks.from_words(sentences)

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Document:
        """Returns the document of a CoNLL-U file, without its enhanced graph."""
        from glossax.documents import treebanks

        return treebanks.read(os.fspath(path))

    @classmethod
    def join(cls, documents: Iterable[Document]) -> Document:
        """Returns one document with the sentences of them all. A blank line separates their texts."""
        texts: list[str] = []
        sentences: list[Sentence] = []
        offset = 0
        for document in documents:
            sentences += (sentence.moved(offset) for sentence in document.sentences)
            texts.append(document.text)
            offset += len(document.text) + 2
        return cls("\n\n".join(texts), sentences=tuple(sentences))

    @property
    def words(self) -> list[Word]:
        return [word for sentence in self.sentences for word in sentence.words]

    @property
    def entities(self) -> list[Span]:
        return [entity for sentence in self.sentences for entity in sentence.entities]

    def to_conllu(self) -> str:
        from glossax.documents import treebanks

        return treebanks.to_text([self])

    def to_dict(self) -> dict[str, Any]:
        """Returns the document as dicts and lists that JSON can hold, without the fields that are not annotated."""
        return _plain(self)

    def to_pandas(self) -> pandas.DataFrame:
        """Returns a table with a row for each word, or one row for a document that has no words."""
        try:
            import pandas
        except ImportError:
            raise UserError("to_pandas needs pandas: pip install pandas") from None

        rows = [{"sentence": n} | _plain(word) for n, one in enumerate(self.sentences, start=1) for word in one.words]
        return pandas.json_normalize(rows or [self.to_dict()], sep="_")

    def _repr_html_(self) -> str:
        from glossax.documents import drawing

        return drawing.of_documents([self])


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        fields = {name: own for name, own in vars(value).items() if own is not None and own not in ((), {})}
        return {name: _plain(own) for name, own in fields.items()}
    if isinstance(value, Mapping):
        return dict(value)
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
