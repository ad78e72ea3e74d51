"""The interface between text and a backbone: subwords, characters, spelled words or pixels."""

import abc
import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import regex

from glossax.messages import plural, warn
from glossax.text import composing
from glossax.text.composing import composed
from glossax.text.scripts.transliteration import Transliteration

CONFIG, TRANSLITERATION = "tokenizer_config.json", "transliteration.json"

NO_PIECE = -1  # the id of a special piece that the inputs lack

# A word begins at a space, and at each letter of a script that is written without spaces.
UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Javanese}\p{Yi}]"
)

Split = tuple[list[Any], list[tuple[int, int]]]  # the ids of a text's pieces, and their offsets in it


@dataclasses.dataclass(frozen=True)
class Pieces:
    """The pieces of a sentence or paragraph, without boundary pieces."""

    ids: np.ndarray  # [pieces, *piece_shape]
    word_starts: np.ndarray  # [words] index of each word's first piece


@dataclasses.dataclass(frozen=True)
class Located:
    """The pieces of a text, with their character offsets in it."""

    ids: np.ndarray  # [pieces, *piece_shape]
    offsets: np.ndarray  # [pieces, 2] in code points, the end exclusive


class Inputs(abc.ABC):
    """Splits text into pieces, each of which takes one position. It is held as the contents of its files.

    A piece's id is a number, or an array of bytes with the shape `piece_shape`, such as a patch of pixels.

    This class composes text (NFC), and transliterates it if the model uses a transliteration. Words and offsets refer
    to the original text, so tasks need not know about either step.
    """

    noun: str  # for its pieces, in messages
    size: int  # of its vocabulary; 1 if a piece is an array
    cls_id: int  # opens a text
    sep_id: int  # closes it
    pad_id = 0
    unk_id = mask_id = NO_PIECE

    piece_shape: tuple[int, ...] = ()
    pair_gap = 1  # separators between two texts
    second_type = 0  # the token type of the second
    longest_word = 16  # a longer "word" is a URL or text without spaces, and masking takes each piece for a word
    paragraph_end = ""  # follows each paragraph of a corpus, where the pieces would not show a break
    word_prefix = ""  # precedes a word that is split alone

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self.contents = dict(contents)
        self.script = Transliteration.from_json(contents[TRANSLITERATION]) if TRANSLITERATION in contents else None

    def __reduce__(self) -> tuple[type, tuple[dict[str, bytes]]]:
        return type(self), (self.contents,)

    @abc.abstractmethod
    def split(self, respelled: Sequence[str]) -> list[Split]:
        """Returns the pieces of each text. Text never yields a control piece like [CLS]."""

    def split_words(self, respelled: Sequence[str]) -> list[Split]:
        return self.split([self.word_prefix + word for word in respelled])

    def save(self, folder: Path) -> None:
        for name, content in self.contents.items():
            (folder / name).write_bytes(content)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(b"".join(content for _, content in sorted(self.contents.items()))).hexdigest()

    def with_files(self, files: Mapping[str, bytes]) -> Self:
        return type(self)(self.contents | dict(files))

    def transliterating(self, script: Transliteration) -> Self:
        return self.with_files({TRANSLITERATION: script.to_json()})

    def respell(self, text: str) -> str:
        """Returns the text in NFC, transliterated if the tokenizer has a transliteration."""
        return self.script.convert(composed(text)) if self.script else composed(text)

    def as_ids(self, ids: Sequence[Any]) -> np.ndarray:
        return np.array(ids, np.uint8 if self.piece_shape else np.int32).reshape(-1, *self.piece_shape)

    def is_unknown(self, ids: np.ndarray) -> np.ndarray:
        return np.zeros(len(ids), bool) if self.piece_shape else ids == self.unk_id

    def bounded(self, ids: np.ndarray) -> np.ndarray:
        """Returns the ids of a segment: those of a text, between the two boundary pieces."""
        return np.concatenate([self._special(self.cls_id), ids, self._special(self.sep_id)])

    def pair(self, first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the `ids` and `types` of a segment that joins two texts."""
        ids = self.bounded(np.concatenate([first, self._special(self.sep_id, self.pair_gap), second]))
        types = self.second_type * (np.arange(len(ids)) >= len(ids) - len(second) - 1)
        return {"ids": ids, "types": types.astype(np.int32)}

    def encode_words(self, sentences: Sequence[Sequence[str]]) -> list[Pieces]:
        """Tokenises each word separately. A word with no pieces, such as a soft hyphen, gets the unknown piece."""
        words = list({word for sentence in sentences for word in sentence})
        found = self.split_words(list(map(self.respell, words)))
        ids = {word: own for word, (own, _) in zip(words, found, strict=True)}

        if vanished := [word for sentence in sentences for word in sentence if not ids[word]]:
            warn(
                f"the tokenizer has no pieces for {plural(len(vanished), 'word')}, such as {vanished[0]!a}; "
                "the unknown piece stands in for all such words",
                kind="words with no pieces",
            )
        return [self._joined([ids[word] for word in sentence]) for sentence in sentences]

    def encode_text(self, paragraphs: Sequence[str]) -> list[Pieces]:
        """Tokenises running text. A word starts after a space, or at each letter of a script that has no spaces."""
        texts = list(map(self.respell, paragraphs))
        word_numbers = _word_numbers("".join(texts))
        first = 0
        encoded = []
        for text, (ids, offsets) in zip(texts, self.split(texts), strict=True):
            words = word_numbers[first : first + len(text)].take([start for start, _ in offsets], mode="clip")
            is_start = np.ones(len(ids), bool)
            is_start[1:] = words[1:] != words[:-1]
            encoded.append(Pieces(self.as_ids(ids), is_start.nonzero()[0]))
            first += len(text)
        return encoded

    def locate(self, texts: Sequence[str]) -> list[Located]:
        """Tokenises each text, and returns the ids of its pieces with their start and end offsets in that text."""
        return list(map(self._located, texts, self.split(list(map(self.respell, texts)))))

    def locate_words(self, words: Sequence[str]) -> list[Located]:
        """Tokenises each word separately, and returns its pieces with their offsets. A word may have no pieces."""
        found = self.split_words(list(map(self.respell, words)))
        return [self._located(self.word_prefix + word, own) for word, own in zip(words, found, strict=True)]

    def _special(self, id_: int, count: int = 1) -> np.ndarray:
        return np.full((count, *self.piece_shape), id_, np.uint8 if self.piece_shape else np.int32)

    def _joined(self, by_word: Sequence[list[Any]]) -> Pieces:
        by_word = [own or list(self._special(max(self.unk_id, 0))) for own in by_word]
        lengths = np.array([len(pieces) for pieces in by_word])
        return Pieces(self.as_ids([id_ for own in by_word for id_ in own]), np.cumsum(lengths) - lengths)

    def _located(self, text: str, split: Split) -> Located:
        """Maps the offsets in the respelled text to offsets in the original `text`."""
        plain, offsets = composed(text), np.array(split[1], np.int32).reshape(-1, 2)
        if self.script:
            offsets = _traced_back(offsets, self.script.origins(plain), len(plain))
        if plain != text:
            offsets = _traced_back(offsets, composing.origins(text), len(text))
        return Located(self.as_ids(split[0]), offsets)


def _traced_back(offsets: np.ndarray, origins: np.ndarray, length: int) -> np.ndarray:
    """Maps `offsets` [pieces, 2] in a rewritten text to offsets in its source, which has `length` characters."""
    origins = np.concatenate([origins, [[length] * 2]], dtype=np.int32)
    starts, ends = origins[offsets[:, 0], 0], origins[offsets[:, 1] - 1, 1]
    return np.stack([starts, np.where(offsets[:, 0] < offsets[:, 1], ends, starts)], axis=1)


def _word_numbers(text: str) -> np.ndarray:
    """Returns [characters]: a number for each character, which increases wherever a word begins."""
    points, alphabet = _code_points(text), "".join(set(text))
    is_space, is_unspaced = (
        np.isin(points, _code_points("".join(regex.findall(kind, alphabet)))) for kind in (r"\s", UNSPACED)
    )
    is_space[1:] &= ~is_space[:-1]
    return (is_space | is_unspaced).cumsum()


def _code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<i4")
