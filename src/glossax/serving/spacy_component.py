"""A spaCy component and a tokenizer, both called `glossax`. spaCy imports this module by its entry points."""

import bisect
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

import spacy
from spacy.language import Language
from spacy.parts_of_speech import IDS
from spacy.tokens import Doc, Span, Token
from spacy.util import DummyTokenizer, minibatch

import glossax
from glossax.documents.document import Document, Sentence, Word
from glossax.messages import UserError

NAME = "glossax"

Token.set_extension(NAME, default=None, force=True)  # a dict for each of its words, as `Document.to_dict` has


@Language.factory(NAME, default_config={"model": "", "task": None})
def make_component(nlp: Language, name: str, model: str, task: str | None) -> "Component":
    return Component(model, task)


@spacy.registry.tokenizers(NAME)
def make_tokenizer(model: str) -> Callable[[Language], "Tokenizer"]:
    return lambda nlp: Tokenizer(nlp, model)


class Tokenizer(DummyTokenizer):
    """Finds tokens and sentences as a model does. The text stays as it is, so a multiword token is one token."""

    def __init__(self, nlp: Language, model: str) -> None:
        from glossax.workflows import model_sources
        from glossax.workflows.inference import splitters

        source = model_sources.find_to_run(model)
        self._vocab, self._splitter = nlp.vocab, splitters.find(source, splitters.tables_of(source))

    def __call__(self, text: str) -> Doc:
        from glossax.workflows.inference import annotating

        (document,) = annotating.split(self._splitter, [Document(text)])
        spans = sorted({(word.start, word.end) for word in document.words})
        words, spaces = spacy.util.get_words_and_spaces([text[start:end] for start, end in spans], text)
        doc, starts = Doc(self._vocab, words, spaces), {sentence.start for sentence in document.sentences[1:]}
        for token in doc:
            token.is_sent_start = token.i == 0 or token.idx in starts
        return doc


class Component:
    """Annotates the tokens that the `Doc` has, and finds its sentences if it has none."""

    def __init__(self, model: str, task: str | None) -> None:
        from glossax.tasks.words import WordTask
        from glossax.workflows.inference.opened import OpenModel

        if not model:
            raise UserError('the component needs a model: nlp.add_pipe("glossax", config={"model": ...})')
        self._head = OpenModel(model).head(task)
        if not isinstance(self._head.task, WordTask):
            raise UserError(f"the component annotates words, and the task of {model} is {self._head.task.name}")

    def __call__(self, doc: Doc) -> Doc:
        return next(self.pipe([doc]))

    def pipe(self, stream: Iterable[Doc], batch_size: int = 128) -> Iterator[Doc]:
        from glossax.workflows.inference import annotating

        for docs in minibatch(stream, batch_size):
            own = annotating.split(self._head.splitter, [Document(doc.text) for doc in docs])
            given = [Document(doc.text, sentences=_sentences(doc, one)) for doc, one in zip(docs, own, strict=True)]
            with glossax.quiet():
                annotated = self._head.annotate(given)
            for doc, document in zip(docs, annotated, strict=True):
                _fill(doc, document)
                yield doc


def _sentences(doc: Doc, own: Document) -> tuple[Sentence, ...]:
    """Returns the Doc's tokens as words. One that the model takes for a multiword token is given its words."""
    if len(doc) > 1 and doc.has_annotation("SENT_START"):
        starts = [sentence.start_char for sentence in doc.sents]
    else:
        starts = [sentence.start for sentence in own.sentences]
    forms = {
        (words[0].start, words[0].end): [word.form for word in words]
        for sentence in own.sentences
        for _, words in sentence.tokens
    }
    sentences, text = [], own.text
    tokens = (token for token in doc if not token.is_space)
    for _, together in itertools.groupby(tokens, lambda token: bisect.bisect_right(starts, token.idx)):
        spans = [(token.idx, token.idx + len(token)) for token in together]
        found = [(form, a, b) for a, b in spans for form in forms.get((a, b), [" ".join(text[a:b].split())])]
        words = tuple(Word(id=n, form=form, start=a, end=b) for n, (form, a, b) in enumerate(found, start=1))
        start, end = spans[0][0], spans[-1][1]
        sentences.append(Sentence(text=text[start:end], start=start, end=end, words=words))
    return tuple(sentences)


def _fill(doc: Doc, document: Document) -> None:
    at = {token.idx: token for token in doc}
    has_trees = any(word.head is not None for word in document.words)
    if has_trees:  # an earlier tree could make a cycle with a part of the new one
        for token in doc:
            token.head = token
    elif not (len(doc) > 1 and doc.has_annotation("SENT_START")):
        starts = {sentence.start for sentence in document.sentences[1:]}
        for token in doc:
            token.is_sent_start = token.i == 0 or token.idx in starts

    for sentence in document.sentences:
        for _, words in sentence.tokens:
            token, word = at[words[0].start], min(words, key=lambda word: _depth(word, sentence.words))
            token._.set(NAME, [dataclasses.asdict(one) for one in words])
            _fill_token(token, word)
            if word.head is not None:
                token.head = at[sentence.words[word.head - 1].start] if word.head else token
                token.dep_ = (word.deprel or "dep") if word.head else "ROOT"
    if has_trees:
        for token in (token for token in doc if token.is_space):
            token.head, token.dep_ = doc[token.i - 1] if token.i else at[document.words[0].start], "dep"
    if any(word.ner for word in document.words):
        spans = (doc.char_span(one.start, one.end, one.type or "") for one in document.entities)
        doc.set_ents([span for span in spans if isinstance(span, Span)])


def _fill_token(token: Token, word: Word) -> None:
    if word.upos in IDS:  # spaCy has room for the universal tags alone
        token.pos_ = word.upos
    if tag := word.xpos or word.tag or word.upos:
        token.tag_ = tag
    if word.lemma:
        token.lemma_ = word.lemma
    if word.normal is not None:
        token.norm_ = word.normal
    if word.feats and all("=" in feature for feature in word.feats.split("|")):
        token.set_morph(word.feats)


def _depth(word: Word, words: Sequence[Word]) -> int:
    """A multiword token stands for its word that is nearest to the root, which keeps the tokens a tree."""
    depth = 0
    while word.head:
        word, depth = words[word.head - 1], depth + 1
    return depth
