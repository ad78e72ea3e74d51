"""Reads unannotated sentences, as input for prediction."""

from collections.abc import Iterator
from pathlib import Path

from glossax import limits
from glossax.messages import UserError
from glossax.storage import files
from glossax.text import conllu, splitting
from glossax.text.conllu import Sentence


def read_sentences(path: Path, rules: splitting.Rules | None = None, whole_lines: bool = False) -> Iterator[Sentence]:
    """Yields the sentences of a CoNLL-U or plain-text file.

    Without `rules`, plain text has a sentence on each line and spaces between its words. With `rules`, each line is
    split into words and, unless `whole_lines`, into sentences. Sentences of plain text get a `sent_id`, from 1.
    """
    if conllu.is_conllu(path):
        yield from conllu.iterate(path)
        return
    count = 0
    for number, line in files.read_lines(path):
        if line.strip():
            for sentence in split_line(line, str(path), number, rules, whole_lines):
                count += 1
                yield sentence.with_id(count)
    if not count:
        raise UserError(f"{path}: no sentences")


def split_line(line: str, path: str, number: int, rules: splitting.Rules | None, whole: bool) -> Iterator[Sentence]:
    if rules is None:
        words = line.split(maxsplit=limits.WORDS)
        limits.check_words(len(words), f"{path}:{number}")
        yield Sentence.from_tokens([splitting.Token(word, [word]) for word in words], path=path, line_number=number)
        return
    tokens = splitting.split_tokens(line, rules)
    for sentence in [tokens] if whole else splitting.split_sentences(tokens):
        limits.check_words(len(sentence), f"{path}:{number}")
        yield Sentence.from_tokens(sentence, path=path, line_number=number)
