"""A sentence with a tag on each word."""

import dataclasses
from collections.abc import Sequence

from glossax.text.conllu import BLANK, Sentence
from glossax.text.formats.layout import Layout, Origin

# The usual names of the column of words.
WORD_NAMES = ("word", "words", "token", "tokens", "form", "forms", "text")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tagged:
    words: Sequence[str]
    tags: Sequence[str]  # BLANK where there is no annotation; entities are in IOB2
    path: str  # with no `line_numbers`, the whole location
    line_numbers: Sequence[int] = ()
    origin: Origin | None = None
    comments: Sequence[str] = ()  # written above a sentence that has no origin
    confidences: Sequence[float] = ()
    entity_confidences: Sequence[float] = ()  # of the entities that its tags make, in order

    @classmethod
    def from_sentence(cls, sentence: Sentence) -> "Tagged":
        return cls(
            words=sentence.words,
            tags=[BLANK] * len(sentence),
            path=sentence.path,
            line_numbers=sentence.line_numbers,
            comments=sentence.fields,
        )

    def place(self, word: int = 0) -> str:
        return f"{self.path}:{self.line_numbers[word]}" if self.line_numbers else self.path

    def as_text(self) -> str:
        """Returns a line for each word, with its tag and any confidence after tabs."""
        extras = [f"\t{confidence:.4f}" for confidence in self.confidences] or [""] * len(self.words)
        lines = (f"{word}\t{tag}{extra}" for word, tag, extra in zip(self.words, self.tags, extras, strict=True))
        return "".join(f"{line}\n" for line in (*self.comments, *lines)) + "\n"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class TaggedLayout(Layout[Tagged]):
    has_tags: bool = True  # if not, predictions get a column of their own

    def fields(self, origin: Origin) -> tuple[dict[str, object], Sequence[dict[str, str]]]:
        """Returns what else the file says of a sentence, and of each of its words, for output in another format."""
        return {}, ()
