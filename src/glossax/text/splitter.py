"""What readers use to split running text, whether by rules or by a learned segmenter."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from glossax.text import sentence_ends, splitting, wrapping
from glossax.text.splitting import Rules, Token

Sentences = list[Sequence[Token]]

_RUN, _LETTER = re.compile(r"\S+"), re.compile(r"\S")


@dataclasses.dataclass(frozen=True)
class Splitter:
    # Returns the sentences of each paragraph. Their tokens hold all its characters but the spaces, in order.
    segment: Callable[[Sequence[str]], list[Sentences]]
    lines: str = wrapping.AUTO  # what a line of a file is
    expands: bool = True  # whether a multiword token is given its words

    @classmethod
    def by_rules(cls, rules: Rules) -> "Splitter":
        return cls(functools.partial(_by_rules, splitting.composed_rules(rules)))

    def sentences(self, paragraphs: Sequence[str], whole: bool = False) -> list[Sentences]:
        """Returns the sentences of each paragraph. With `whole`, each paragraph is taken for one sentence."""
        found = self.segment(paragraphs)
        if whole or self.lines == wrapping.SENTENCES:
            found = [[list(itertools.chain(*own))] if own else [] for own in found]
        if self.expands:
            return found
        return [[[token._replace(words=[token.form]) for token in tokens] for tokens in own] for own in found]

    def tokens(self, text: str) -> list[Token]:
        return list(itertools.chain(*self.sentences([text])[0]))


def places(text: str, forms: Iterable[str]) -> Iterator[tuple[int, int]]:
    """Yields the start and end in `text` of each form. The forms must spell the text, apart from its spaces."""
    offset = 0
    for form in forms:
        start = text.find(form, offset, offset + len(form) + 1)
        if start < 0 or text[offset:start].strip():
            # A form may run over the end of a line, where the text was wrapped.
            letters = (match.start() for match in _LETTER.finditer(text, offset))
            own = list(itertools.islice(letters, len("".join(form.split()))))
            start, offset = (own[0], own[-1] + 1) if own else (offset, offset)
        else:
            offset = start + len(form)
        yield start, offset


def word_places(text: str, splitter: Splitter | None) -> list[tuple[int, int]]:
    """Returns the start and end of each token. With no splitter it cuts wherever rules might, as at apostrophes."""
    if splitter:
        return list(places(text, (token.form for token in splitter.tokens(text))))
    found: list[tuple[int, int]] = []
    for match in _RUN.finditer(text):
        cuts = (match.start() + cut for cut in splitting.possible_cuts(match[0]))
        found += itertools.pairwise([match.start(), *cuts, match.end()])
    return found


def _by_rules(rules: Rules, paragraphs: Sequence[str]) -> list[Sentences]:
    by_paragraph = (splitting.split_tokens(text, rules) for text in paragraphs)
    return [list(sentence_ends.split_sentences(tokens, splitting.LOWER_STARTS in rules)) for tokens in by_paragraph]
