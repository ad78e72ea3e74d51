"""Text to pieces, for any Hugging Face tokenizer. The user's text never yields a control piece."""

import dataclasses
import hashlib
import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import regex
import tokenizers

from glossax.text.messages import UserError, plural, warn

# What is kept of a tokenizer, and what transformers can build a missing `tokenizer.json` from.
FILES = ("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
OLDER_FILES = ("vocab.txt", "vocab.json", "merges.txt", "sentencepiece.bpe.model", "added_tokens.json")

# Hub models often leave these to the defaults of their transformers class.
_USUAL_NAMES = {
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "pad_token": ("[PAD]", "<pad>"),
    "unk_token": ("[UNK]", "<unk>"),
    "mask_token": ("[MASK]", "<mask>"),
}

# A word begins at a space, and at each letter of a script that is written without spaces.
_WORD_BOUNDARY = regex.compile(
    r"\s+|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\p{Javanese}\p{Yi}]"
)


@dataclasses.dataclass(frozen=True)
class Pieces:
    """The pieces of a sentence or paragraph, without boundary pieces."""

    ids: np.ndarray  # [pieces] int32
    word_starts: np.ndarray  # [words] index of each word's first piece


class Tokenizer:
    """A tokenizer, held as the contents of its files so that it is saved exactly as it came."""

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self.contents = dict(contents)
        self._backend = tokenizers.Tokenizer.from_buffer(contents["tokenizer.json"])
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True  # that is, as ordinary text
        self.size: int = self._backend.get_vocab_size()

        declared = json.loads(contents.get("special_tokens_map.json", "{}"))
        declared |= json.loads(contents.get("tokenizer_config.json", "{}"))
        self.cls_id, self.sep_id, self.pad_id, self.unk_id, self.mask_id = (
            self._special_id(role, declared.get(role)) for role in _USUAL_NAMES
        )
        self._control_ids = frozenset((self.cls_id, self.sep_id, self.pad_id, self.mask_id))

        # Byte-level vocabularies mark the start of a word by the space before it, and may not add one themselves.
        self._word_prefix = (
            " "
            if isinstance(self._backend.decoder, tokenizers.decoders.ByteLevel)
            or isinstance(self._backend.pre_tokenizer, tokenizers.pre_tokenizers.ByteLevel)
            else ""
        )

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
        return hashlib.sha256(self.contents["tokenizer.json"]).hexdigest()

    def ordinary_ids(self) -> np.ndarray:
        """The pieces that stand for text."""
        return np.setdiff1d(np.arange(self.size, dtype=np.int32), [*self._control_ids, self.unk_id])

    def encode_words(self, sentences: Sequence[Sequence[str]]) -> list[Pieces]:
        """Tokenise each word alone. A word that yields nothing, such as a soft hyphen, gets the unknown piece."""
        words = list({word for sentence in sentences for word in sentence})
        encodings = self._backend.encode_batch([self._word_prefix + word for word in words], add_special_tokens=False)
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
        """Tokenise running text, whose words are what lies between spaces."""
        encodings = self._backend.encode_batch(list(paragraphs), add_special_tokens=False)
        encoded = []
        for text, encoding in zip(paragraphs, encodings, strict=True):
            ids, offsets = self._as_text(encoding)
            boundaries = [match.start() for match in _WORD_BOUNDARY.finditer(text)]
            words = np.searchsorted(boundaries, offsets, side="right")
            encoded.append(Pieces(np.array(ids, np.int32), np.flatnonzero(np.diff(words, prepend=-1))))
        return encoded

    def _as_text(self, encoding: tokenizers.Encoding) -> tuple[list[int], list[int]]:
        """Ids, and the offsets at which their pieces start, with any control piece spelled out by letter.

        A unigram model matches `<s>` like any other piece of its vocabulary, whatever `encode_special_tokens` says.
        """
        ids, starts = encoding.ids, [start for start, _ in encoding.offsets]
        if self._control_ids.isdisjoint(ids):
            return ids, starts
        spelled = [self._spell(id_) if id_ in self._control_ids else [id_] for id_ in ids]
        return (
            [id_ for pieces in spelled for id_ in pieces],
            [start for start, pieces in zip(starts, spelled, strict=True) for _ in pieces],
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


def _read(folder: Path) -> dict[str, bytes]:
    return {name: (folder / name).read_bytes() for name in FILES if (folder / name).exists()}


def _convert(folder: Path) -> dict[str, bytes]:
    """Have transformers, which takes seconds to import, build `tokenizer.json` from the older files."""
    from sentencepiece import sentencepiece_model_pb2 as proto
    from transformers import AutoTokenizer

    if (path := folder / "sentencepiece.bpe.model").exists():
        model = proto.ModelProto.FromString(path.read_bytes())
        if model.trainer_spec.model_type == proto.TrainerSpec.BPE:
            raise ValueError("it has no tokenizer.json, and transformers would misread its BPE model as a unigram one")
    with tempfile.TemporaryDirectory() as scratch:
        AutoTokenizer.from_pretrained(folder, trust_remote_code=False).save_pretrained(scratch)
        return _read(Path(scratch))
