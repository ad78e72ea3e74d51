"""Converts between documents and CoNLL-U, or bare tokens."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from glossax.documents.document import Document, Sentence, Span, Word
from glossax.messages import UserError
from glossax.text import conllu, plain, running, splitter
from glossax.text.conllu import BLANK
from glossax.text.formats.words import iob
from glossax.text.sources import locate
from glossax.text.splitting import Token

_COLUMNS = ("lemma", "upos", "xpos", "feats", "head", "deprel")
_IN_MISC = {"ner": "NER", "tag": "Tag", "normal": "Normal"}
_CONFIDENCE = "Confidence"
_TEXT, _ID = re.compile(r"#\s*text\s*="), re.compile(r"#\s*sent_id\s*=\s*(.*)")


def located(text: str, sentences: Sequence[Sequence[Token]]) -> tuple[Sentence, ...]:
    """Returns sentences with no annotation, from tokens that spell `text`."""
    places = splitter.places(text, (token.form for tokens in sentences for token in tokens))
    found = []
    for tokens in sentences:
        spans = [(form, place) for token, place in zip(tokens, places, strict=False) for form in token.words]
        words = tuple(Word(id=n, form=form, start=a, end=b) for n, (form, (a, b)) in enumerate(spans, start=1))
        start, end = words[0].start, words[-1].end
        found.append(Sentence(text=text[start:end], start=start, end=end, words=words))
    return tuple(found)


def from_words(sentences: Iterable[Sequence[str]]) -> Document:
    split = []
    for number, words in enumerate(sentences, start=1):
        if isinstance(words, str):
            raise UserError(f"sentence {number} must be a list of words, not a string")
        split.append([Token(word, [word]) for word in plain.python_words(words, number)])
    text = "\n".join(running.text_of(tokens)[:-1] for tokens in split)
    return Document(text, sentences=located(text, split))


def read(source: str) -> Document:
    return from_conllu(list(plain.read_treebank(locate.one_file(source))))


def from_conllu(sentences: Sequence[conllu.Sentence]) -> Document:
    text = "\n\n".join(running.texts(sentences))
    bare = located(text, running.tokens(sentences))
    return Document(text, sentences=tuple(map(_annotated, bare, sentences)))


def with_entities(sentence: Sentence, confidences: Sequence[float] = ()) -> Sentence:
    """Returns the sentence with the entities that its words' tags make."""
    entities = []
    for number, (first, after, kind) in enumerate(iob.find([word.ner or BLANK for word in sentence.words])):
        start, end = sentence.words[first].start, sentence.words[after - 1].end
        text, confidence = (
            sentence.text[start - sentence.start : end - sentence.start],
            confidences[number : number + 1],
        )
        entities.append(Span(text=text, start=start, end=end, type=kind, confidence=next(iter(confidence), None)))
    return dataclasses.replace(sentence, entities=tuple(entities))


def to_text(documents: Iterable[Document]) -> str:
    """A sentence keeps its `sent_id`, unless an earlier one has it. The others are numbered."""
    sentences = [(document, sentence) for document in documents for sentence in document.sentences]
    if not sentences:
        raise UserError("the document has no sentences yet; a model that annotates words will split it")
    ids = [next((match[1] for line in one.comments if (match := _ID.match(line))), None) for _, one in sentences]
    taken, used, written = set(ids), set(), []
    for number, ((document, sentence), own) in enumerate(zip(sentences, ids, strict=True), start=1):
        if own is None or own in used:
            own = str(number)
            while own in taken:
                own += "a"
        used.add(own)
        comments = [line for line in sentence.comments if not _ID.match(line)]
        written.append(_to_conllu(document.text, sentence).with_comments([*comments, f"# sent_id = {own}"]))
    return conllu.to_text(written)


def _annotated(bare: Sentence, sentence: conllu.Sentence) -> Sentence:
    columns = {name: sentence.column(name) for name in _COLUMNS}
    words = []
    for index, (word, misc) in enumerate(zip(bare.words, sentence.misc, strict=True)):
        fields: dict[str, Any] = {name: own[index] for name, own in columns.items() if own[index] != BLANK}
        if "head" in fields:
            fields["head"] = int(fields["head"])
        fields |= {name: misc.pop(key) for name, key in _IN_MISC.items() if key in misc}
        misc.pop("SpaceAfter", None)
        keys = [key for key in misc if key.endswith(_CONFIDENCE) and re.fullmatch(r"[01]\.[0-9]+", misc[key])]
        confidence = {key.removesuffix(_CONFIDENCE).lower(): float(misc.pop(key)) for key in keys}
        confidence |= {name: own[index] for name, own in sentence.confidences.items()}
        words.append(dataclasses.replace(word, **fields, confidence=confidence, misc=misc))
    comments = tuple(line for line in sentence.lines if line.startswith("#") and not _TEXT.match(line))
    annotated = dataclasses.replace(bare, words=tuple(words), comments=comments)
    return with_entities(annotated) if all(iob.is_tag(word.ner or iob.OUTSIDE) for word in words) else annotated


def _to_conllu(text: str, sentence: Sentence) -> conllu.Sentence:
    tokens = [
        Token(form, [word.form for word in words], not text[words[0].end : words[0].end + 1].strip())
        for form, words in sentence.tokens
    ]
    columns = {name: [_cell(getattr(word, name)) for word in sentence.words] for name in _COLUMNS}
    written = conllu.Sentence.from_tokens(tokens, path="document", line_number=1).with_columns(columns)
    return written.with_misc([dict(_misc(word)) for word in sentence.words])


def _cell(value: str | int | None) -> str:
    return BLANK if value is None else " ".join(str(value).split()) or BLANK


def _misc(word: Word) -> Iterator[tuple[str, str]]:
    yield from ((key, str(value)) for key, value in word.misc.items())
    yield from ((key, value) for name, key in _IN_MISC.items() if (value := getattr(word, name)) is not None)
    yield from ((name.capitalize() + _CONFIDENCE, f"{value:.4f}") for name, value in word.confidence.items())
