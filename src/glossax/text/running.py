"""Recovers the running text that a treebank's sentences were cut from."""

import itertools
import re
from collections.abc import Iterator, Sequence

import regex

from glossax.text.conllu import Sentence
from glossax.text.formats.tables import cells
from glossax.text.splitting import Token

_NEW_PARAGRAPH = re.compile(r"#\s*new(par|doc)\b")
_TEXT = re.compile(r"#\s*text\s*=(.*)")
_NO_SPACE_BEFORE = regex.compile(r"[\p{Terminal_Punctuation}\p{Pe}\p{Pf}…%]+|['’]\p{L}{1,2}|n['’]t")
_NO_SPACE_AFTER = regex.compile(r"[\p{Ps}\p{Pi}¿¡]+|\p{L}+['’-]")


def paragraphs(sentences: Sequence[Sentence]) -> Iterator[Sequence[Sentence]]:
    """Groups the sentences by their comments `# newpar` and `# newdoc`."""
    start = 0
    for index, sentence in enumerate(sentences):
        if index and any(map(_NEW_PARAGRAPH.match, sentence.fields)):
            yield sentences[start:index]
            start = index
    if sentences:
        yield sentences[start:]


def tokens(sentences: Sequence[Sentence]) -> list[list[Token]]:
    """Returns the tokens of each sentence of a file, with the spaces that they have in running text.

    If the file has no `SpaceAfter=No`, the spaces are those of each sentence's `# text`, or else are guessed.
    """
    found = [sentence.tokens for sentence in sentences]
    if all(token.space_after for own in found for token in own):
        found = [_as_in_text(own, sentence) or _guessed(own) for own, sentence in zip(found, sentences, strict=True)]
    for own in found:
        # Some tools put `SpaceAfter=No` at the end of every sentence.
        if not cells.is_unspaced("".join(token.form for token in own[-3:])):
            own[-1] = own[-1]._replace(space_after=True)
    return found


def text_of(tokens: Sequence[Token]) -> str:
    return "".join(f"{token.form} " if token.space_after else token.form for token in tokens)


def texts(sentences: Sequence[Sentence]) -> list[str]:
    """Returns the text of each of the `paragraphs`."""
    each = iter(tokens(sentences))
    return ["".join(text_of(next(each)) for _ in paragraph).strip() for paragraph in paragraphs(sentences)]


def _as_in_text(tokens: Sequence[Token], sentence: Sentence) -> list[Token] | None:
    text = next((match[1].strip() for line in sentence.lines if (match := _TEXT.match(line))), "") + " "
    spaced, offset = [], 0
    for token in tokens:
        if not text.startswith(token.form, offset):
            return None
        end = offset + len(token.form)
        offset = len(text) - len(text[end:].lstrip())
        spaced.append(token._replace(space_after=offset > end))
    # A text that only joins the words with spaces says nothing.
    return None if all(token.space_after for token in spaced) else spaced


def _guessed(tokens: Sequence[Token]) -> list[Token]:
    spaced = list(tokens)
    for index, (token, following) in enumerate(itertools.pairwise(tokens)):
        is_joined = _NO_SPACE_AFTER.fullmatch(token.form) or _NO_SPACE_BEFORE.fullmatch(following.form)
        if is_joined or cells.is_unspaced(token.form[-1] + following.form[0]):
            spaced[index] = token._replace(space_after=False)
    return spaced
