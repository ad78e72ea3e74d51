"""Splits text into subword pieces, with any Hugging Face tokenizer. Text never yields a control piece like [CLS]."""

import dataclasses
import hashlib
import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import regex
import tokenizers

from glossax.messages import UserError, plural, warn
from glossax.text import composing
from glossax.text.composing import composed
from glossax.text.scripts.transliteration import Transliteration

# `FILES` are those that are saved with a model. From `OLDER_FILES`, transformers can build a missing `tokenizer.json`.
TRANSLITERATION = "transliteration.json"
FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", TRANSLITERATION)
OLDER_FILES = ("vocab.txt", "vocab.json", "merges.txt", "sentencepiece.bpe.model", "added_tokens.json")

# The usual names of the special pieces, for hub models that do not declare them and rely on transformers' defaults.
_USUAL_NAMES = {
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "pad_token": ("[PAD]", "<pad>"),
    "unk_token": ("[UNK]", "<unk>"),
    "mask_token": ("[MASK]", "<mask>"),
}

# A word begins at a space, and at each letter of a script that is written without spaces.
UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Javanese}\p{Yi}]"
)


@dataclasses.dataclass(frozen=True)
class Pieces:
    """The pieces of a sentence or paragraph, without boundary pieces."""

    ids: np.ndarray  # [pieces] int32
    word_starts: np.ndarray  # [words] index of each word's first piece


@dataclasses.dataclass(frozen=True)
class Located:
    """The pieces of a text, with their character offsets in it."""

    ids: np.ndarray  # [pieces] int32
    offsets: np.ndarray  # [pieces, 2] in code points, the end exclusive


class Tokenizer:
    """A tokenizer, held as the contents of its files so that it is saved exactly as it was loaded.

    This class composes text (NFC), and transliterates it if the model uses a transliteration. Words and offsets refer
    to the original text, so tasks need not know about either step.
    """

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self.contents = dict(contents)
        self._backend = tokenizers.Tokenizer.from_buffer(contents["tokenizer.json"])
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True  # a literal "[CLS]" in the input is split like ordinary text
        self.size: int = self._backend.get_vocab_size()

        declared = json.loads(contents.get("special_tokens_map.json", "{}"))
        declared |= json.loads(contents.get("tokenizer_config.json", "{}"))
        self.cls_id, self.sep_id, self.pad_id, self.unk_id, self.mask_id = (
            self._special_id(role, declared.get(role)) for role in _USUAL_NAMES
        )
        self._control_ids = frozenset((self.cls_id, self.sep_id, self.pad_id, self.mask_id))

        # Byte-level vocabularies mark the start of a word by the space before it, and may not add one themselves.
        self.is_byte_level = isinstance(self._backend.decoder, tokenizers.decoders.ByteLevel) or isinstance(
            self._backend.pre_tokenizer, tokenizers.pre_tokenizers.ByteLevel
        )
        self._word_prefix = " " if self.is_byte_level else ""
        self.is_wordpiece = isinstance(self._backend.model, tokenizers.models.WordPiece)

        self.script: Transliteration | None = None
        if TRANSLITERATION in contents:
            self.script = Transliteration.from_json(contents[TRANSLITERATION])
            if self.is_wordpiece:
                # A clause of an unspaced script becomes one long word, which past 100 letters would be unknown.
                self._backend.model.max_input_chars_per_word = 1000

        # BERT puts one separator between two texts and gives the second its own type; RoBERTa puts two.
        empty_pair = self._backend.encode("", "")
        self.pair_gap: int = max(len(empty_pair.ids) - 2, 1)
        self.second_type: int = max(empty_pair.type_ids, default=0)

    def __reduce__(self) -> tuple[type, tuple[dict[str, bytes]]]:
        return type(self), (self.contents,)

    @classmethod
    def from_pieces(cls, pieces: Sequence[str]) -> "Tokenizer":
        """Returns a WordPiece tokenizer whose vocabulary is the five special pieces followed by `pieces`."""
        names = [*(usual[0] for usual in _USUAL_NAMES.values()), *pieces]
        backend = tokenizers.Tokenizer(tokenizers.models.WordPiece({name: id_ for id_, name in enumerate(names)}))
        backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
        return cls({"tokenizer.json": backend.to_str().encode()})

    @classmethod
    def load(cls, folder: Path) -> "Tokenizer":
        if not any((folder / name).exists() for name in (FILES[0], *OLDER_FILES)):
            raise UserError(f"{folder} has no tokenizer: tokenizer.json is missing")
        try:
            return cls(_read(folder) if (folder / FILES[0]).exists() else _convert(folder))
        except Exception as error:  # tokenizers raises nothing narrower
            raise UserError(f"{folder}: cannot read the tokenizer: {error}") from None

    def save(self, folder: Path) -> None:
        for name, content in self.contents.items():
            (folder / name).write_bytes(content)

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.contents["tokenizer.json"] + self.contents.get(TRANSLITERATION, b"")).hexdigest()

    def transliterating(self, script: Transliteration) -> "Tokenizer":
        return Tokenizer(self.contents | {TRANSLITERATION: script.to_json()})

    def respell(self, text: str) -> str:
        """Returns the text in NFC, transliterated if the tokenizer has a transliteration."""
        return self.script.convert(composed(text)) if self.script else composed(text)

    def units(self, text: str) -> list[str]:
        """Returns the pre-tokenised words of the text, as the vocabulary spells them. No piece spans two such units.

        A byte-level vocabulary spells a word differently after a space, so the first word is also returned in that
        form.
        """
        backend, text = self._backend, self.respell(text)
        parts = [text]
        if self.is_byte_level and (words := text.split()):
            parts.append(self._word_prefix + words[0])
        units = []
        for part in parts:
            part = backend.normalizer.normalize_str(part) if backend.normalizer else part
            split = backend.pre_tokenizer.pre_tokenize_str(part) if backend.pre_tokenizer else [(part, None)]
            # Some SentencePiece vocabularies leave the text whole, with a mark for each space.
            units += [unit for whole, _ in split for unit in regex.findall("▁+[^▁]*|[^▁]+", whole)]
        return units

    def encode_unit(self, unit: str) -> list[int]:
        return [token.id for token in self._backend.model.tokenize(unit)]

    def to_json(self) -> str:
        """Returns `tokenizer.json` in the library's current format, whatever format it was loaded from."""
        return self._backend.to_str()

    def names(self) -> list[str]:
        """Returns the string of each piece, in order of id."""
        return [self._backend.id_to_token(id_) for id_ in range(self.size)]

    def ordinary_ids(self) -> np.ndarray:
        """Returns the ids of all pieces other than the control pieces and the unknown piece."""
        return np.setdiff1d(np.arange(self.size, dtype=np.int32), [*self._control_ids, self.unk_id])

    def encode_words(self, sentences: Sequence[Sequence[str]]) -> list[Pieces]:
        """Tokenises each word separately. A word with no pieces, such as a soft hyphen, gets the unknown piece."""
        words = list({word for sentence in sentences for word in sentence})
        encodings = self._encode([self._word_prefix + self.respell(word) for word in words])
        ids = {word: self._as_text(encoding)[0] for word, encoding in zip(words, encodings, strict=True)}

        if vanished := [word for sentence in sentences for word in sentence if not ids[word]]:
            warn(
                f"the tokenizer has no pieces for {plural(len(vanished), 'word')}, such as {vanished[0]!a}; "
                "the unknown piece stands in"
            )
        encoded = []
        for sentence in sentences:
            by_word = [ids[word] or [self.unk_id] for word in sentence]
            lengths = np.array([len(pieces) for pieces in by_word])
            encoded.append(Pieces(np.concatenate(by_word, dtype=np.int32), np.cumsum(lengths) - lengths))
        return encoded

    def encode_text(self, paragraphs: Sequence[str]) -> list[Pieces]:
        """Tokenises running text. A word starts after a space, or at each letter of a script that has no spaces."""
        texts = list(map(self.respell, paragraphs))
        word_numbers = _word_numbers("".join(texts))
        first = 0
        encoded = []
        for text, encoding in zip(texts, self._encode(texts), strict=True):
            ids, offsets = self._as_text(encoding)
            words = word_numbers[first : first + len(text)].take([start for start, _ in offsets], mode="clip")
            is_start = np.ones(len(ids), bool)
            is_start[1:] = words[1:] != words[:-1]
            encoded.append(Pieces(np.array(ids, np.int32), is_start.nonzero()[0]))
            first += len(text)
        return encoded

    def locate(self, texts: Sequence[str]) -> list[Located]:
        """Tokenises each text, and returns the ids of its pieces with their start and end offsets in that text.

        In a script without spaces, such as Thai, WordPiece can turn a whole line into a single unknown piece, and no
        span could then start or end inside the line. Such a piece is replaced by one piece for each of its characters.
        """
        located = []
        respelled = list(map(self.respell, texts))
        for original, text, encoding in zip(texts, respelled, self._encode(respelled), strict=True):
            pieces = []
            for id_, (start, end) in zip(*self._as_text(encoding), strict=True):
                if id_ != self.unk_id or not UNSPACED.search(text, start, end):
                    pieces.append((id_, start, end))
                    continue
                for index in range(start, end):
                    alone = self._backend.encode(text[index], add_special_tokens=False).ids
                    pieces.append((alone[-1] if alone else id_, index, index + 1))
            table = np.array(pieces, np.int32).reshape(-1, 3)
            located.append(Located(table[:, 0], self._in_original(table[:, 1:], original)))
        return located

    def locate_words(self, words: Sequence[str]) -> list[Located]:
        """Tokenises each word separately, and returns its pieces with their offsets. A word may have no pieces."""
        texts = [self._word_prefix + word for word in words]
        encoded = map(self._as_text, self._encode(list(map(self.respell, texts))))
        return [
            Located(np.array(ids, np.int32), self._in_original(np.array(offsets, np.int32).reshape(-1, 2), text))
            for text, (ids, offsets) in zip(texts, encoded, strict=True)
        ]

    def pair(self, first: np.ndarray, second: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the `ids` and `types` of a segment that joins two texts."""
        ids = np.concatenate([[self.cls_id], first, [self.sep_id] * self.pair_gap, second, [self.sep_id]])
        types = self.second_type * (np.arange(len(ids)) >= len(ids) - len(second) - 1)
        return {"ids": ids.astype(np.int32), "types": types.astype(np.int32)}

    def normalize(self, text: str) -> str:
        """Returns the text as the pieces spell it. For an uncased model, that is in lower case and without accents."""
        normalizer, text = self._backend.normalizer, composed(text)
        return " ".join((normalizer.normalize_str(text) if normalizer else text).replace("▁", " ").split())

    def surfaces(self) -> dict[int, str]:
        """Returns the text of each ordinary piece by id, with a leading space if the piece starts a word."""
        pieces = {id_: self._backend.id_to_token(id_) or "" for id_ in self.ordinary_ids().tolist()}
        if self.is_wordpiece:
            mark = self._backend.model.continuing_subword_prefix
            return {
                id_: text.removeprefix(mark) if text.startswith(mark) else f" {text}" for id_, text in pieces.items()
            }
        if self.is_byte_level:
            decoder = tokenizers.decoders.ByteLevel()
            return {id_: decoder.decode([text]) for id_, text in pieces.items()}
        return {id_: text.replace("▁", " ") for id_, text in pieces.items()}

    def _encode(self, respelled: list[str]) -> list[tokenizers.Encoding]:
        return self._backend.encode_batch(respelled, add_special_tokens=False)

    def _in_original(self, offsets: np.ndarray, text: str) -> np.ndarray:
        """Maps `offsets` [pieces, 2] in the respelled text to offsets in the original `text`."""
        plain = composed(text)
        if self.script:
            offsets = _traced_back(offsets, self.script.origins(plain), len(plain))
        return offsets if plain == text else _traced_back(offsets, composing.origins(text), len(text))

    def _as_text(self, encoding: tokenizers.Encoding) -> tuple[list[int], list[tuple[int, int]]]:
        """Returns the ids and offsets of an encoding, with any control piece replaced by the pieces of its letters.

        A unigram model matches `<s>` like any other piece of its vocabulary, whatever `encode_special_tokens` says.
        """
        ids, offsets = encoding.ids, encoding.offsets
        if self._control_ids.isdisjoint(ids):
            return ids, offsets
        spelled = [self._spell(id_) if id_ in self._control_ids else [id_] for id_ in ids]
        return (
            [id_ for pieces in spelled for id_ in pieces],
            [span for span, pieces in zip(offsets, spelled, strict=True) for _ in pieces],
        )

    def _spell(self, id_: int) -> list[int]:
        letters = [self._backend.token_to_id(letter) for letter in self._backend.id_to_token(id_)]
        return [self.unk_id if letter is None else letter for letter in letters]

    def _special_id(self, role: str, declared: str | dict[str, str] | None) -> int:
        name = declared["content"] if isinstance(declared, dict) else declared
        for candidate in (name,) if name else _USUAL_NAMES[role]:
            if (id_ := self._backend.token_to_id(candidate)) is not None:
                return id_
        raise ValueError(f"it has no {role}")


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


def _read(folder: Path) -> dict[str, bytes]:
    contents = {name: (folder / name).read_bytes() for name in FILES if (folder / name).exists()}
    # transformers 5 lists these tokens under a key for which transformers 4 needs a dict. Both read the older key.
    config = json.loads(contents.get("tokenizer_config.json", "{}"))
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
        contents["tokenizer_config.json"] = json.dumps(config, indent=2, ensure_ascii=False).encode()
    return contents


def _convert(folder: Path) -> dict[str, bytes]:
    """Builds `tokenizer.json` from the older tokenizer files, and returns the contents of the files by name.

    This uses transformers, which is imported only here because the import takes seconds.
    """
    from sentencepiece import sentencepiece_model_pb2 as proto
    from transformers import AutoTokenizer

    if (path := folder / "sentencepiece.bpe.model").exists():
        model = proto.ModelProto.FromString(path.read_bytes())
        if model.trainer_spec.model_type == proto.TrainerSpec.BPE:
            raise ValueError("it has no tokenizer.json, and transformers would misread its BPE model as a unigram one")
    with tempfile.TemporaryDirectory() as scratch:
        AutoTokenizer.from_pretrained(folder, trust_remote_code=False).save_pretrained(scratch)
        return _read(Path(scratch))
