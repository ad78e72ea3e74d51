"""Splits text into subword pieces, with any Hugging Face tokenizer."""

import functools
import hashlib
import json
from collections.abc import Mapping, Sequence

import numpy as np
import regex
import tokenizers

from glossax.messages import UserError
from glossax.text.composing import composed
from glossax.text.inputs.inputs import CONFIG, NO_PIECE, TRANSLITERATION, UNSPACED, Inputs, Located, Split

VOCABULARY = "tokenizer.json"
SENTINEL = "<extra_id_{}>"  # stands for a hidden span, in T5

# The usual names of the special pieces, for hub models that do not declare them and rely on transformers' defaults.
_USUAL_NAMES = {
    "cls_token": ("[CLS]", "<s>"),
    "sep_token": ("[SEP]", "</s>"),
    "pad_token": ("[PAD]", "<pad>"),
    "unk_token": ("[UNK]", "<unk>"),
    "mask_token": ("[MASK]", "<mask>"),
}
_END_OF_TEXT = "<|endoftext|>"

_BYTE_PIECE = regex.compile(r"<0x[0-9A-F]{2}>")


class Tokenizer(Inputs):
    noun = "subwords"

    def __init__(self, contents: Mapping[str, bytes]) -> None:
        super().__init__(contents)
        self._backend = tokenizers.Tokenizer.from_buffer(contents[VOCABULARY])
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True  # a literal "[CLS]" in the input is split like ordinary text
        self.size = self._backend.get_vocab_size()

        declared = json.loads(contents.get("special_tokens_map.json", "{}"))
        declared |= json.loads(contents.get(CONFIG, "{}"))
        self._find_special_pieces(declared)
        self.sentinel_ids = self._sentinels()
        self._control_ids = frozenset((self.cls_id, self.sep_id, self.pad_id, self.mask_id, *self.sentinel_ids))

        # Byte-level vocabularies mark the start of a word by the space before it, and may not add one themselves.
        self.is_byte_level = isinstance(self._backend.decoder, tokenizers.decoders.ByteLevel) or isinstance(
            self._backend.pre_tokenizer, tokenizers.pre_tokenizers.ByteLevel
        )
        self.is_bytes = self.is_byte_level and self.size - len(self._backend.get_added_tokens_decoder()) <= 256
        if self.is_byte_level:
            self.word_prefix = " "
            self.paragraph_end = declared.get("paragraph_end", "\n" if self.mask_id == NO_PIECE else "")
            self.longest_word = 64 if self.is_bytes else Inputs.longest_word
        self.is_wordpiece = isinstance(self._backend.model, tokenizers.models.WordPiece)
        if self.script and self.is_wordpiece:
            # A clause of an unspaced script becomes one long word, which past 100 letters would be unknown.
            self._backend.model.max_input_chars_per_word = 1000

        # BERT puts one separator between two texts and gives the second its own type; RoBERTa puts two.
        empty_pair = self._backend.encode("", "")
        self.pair_gap = max(len(empty_pair.ids) - 2, 1)
        self.second_type = max(empty_pair.type_ids, default=0)

    @classmethod
    def from_pieces(cls, pieces: Sequence[str]) -> "Tokenizer":
        """Returns a WordPiece tokenizer whose vocabulary is the five special pieces followed by `pieces`."""
        names = [*(usual[0] for usual in _USUAL_NAMES.values()), *pieces]
        backend = tokenizers.Tokenizer(tokenizers.models.WordPiece({name: id_ for id_, name in enumerate(names)}))
        backend.pre_tokenizer = tokenizers.pre_tokenizers.BertPreTokenizer()
        return cls({VOCABULARY: backend.to_str().encode()})

    @property
    def fingerprint(self) -> str:
        content = self.contents[VOCABULARY] + self.contents.get(TRANSLITERATION, b"") + self.paragraph_end.encode()
        return hashlib.sha256(content).hexdigest()

    def split(self, respelled: Sequence[str]) -> list[Split]:
        return list(map(self._as_text, self._backend.encode_batch(respelled, add_special_tokens=False)))

    def as_prompt(self, ids: np.ndarray) -> np.ndarray:
        """Returns a text's ids as a decoder continues them: after an opening piece, if transformers adds one."""
        return self.bounded(ids)[:-1] if self._opens_prompts or not len(ids) else ids

    def decode(self, ids: Sequence[int]) -> str:
        """Returns the text of the pieces. Bytes that are not valid UTF-8 become U+FFFD."""
        return self._backend.decode([id_ for id_ in ids if id_ < self.size], skip_special_tokens=True)

    def units(self, text: str) -> list[str]:
        """Returns the pre-tokenised words of the text, as the vocabulary spells them. No piece spans two such units.

        A byte-level vocabulary spells a word differently after a space, so the first word is also returned in that
        form.
        """
        backend, text = self._backend, self.respell(text)
        parts = [text]
        if self.is_byte_level and (words := text.split()):
            parts.append(self.word_prefix + words[0])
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

    def locate(self, texts: Sequence[str]) -> list[Located]:
        """As for any inputs, but finer where the text is unknown.

        In a script without spaces, such as Thai, WordPiece can turn a whole line into a single unknown piece, and no
        span could then start or end inside the line. Such a piece is replaced by one piece for each of its characters.
        """
        located = []
        respelled = list(map(self.respell, texts))
        for original, text, split in zip(texts, respelled, self.split(respelled), strict=True):
            pieces = []
            for id_, (start, end) in zip(*split, strict=True):
                if id_ != self.unk_id or not UNSPACED.search(text, start, end):
                    pieces.append((id_, (start, end)))
                    continue
                for index in range(start, end):
                    alone = self._backend.encode(text[index], add_special_tokens=False).ids
                    pieces.append((alone[-1] if alone else id_, (index, index + 1)))
            located.append(self._located(original, ([id_ for id_, _ in pieces], [span for _, span in pieces])))
        return located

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

    @functools.cached_property
    def byte_counts(self) -> np.ndarray:
        """How many bytes of UTF-8 each piece stands for. A control piece has none, and the unknown piece one."""
        counts = np.zeros(self.size, np.int64)
        for id_, text in self.surfaces().items():
            name = self._backend.id_to_token(id_)
            counts[id_] = len(name) if self.is_byte_level else 1 if _BYTE_PIECE.fullmatch(name) else len(text.encode())
        counts[self.unk_id] = self.unk_id not in self._control_ids
        return counts

    @functools.cached_property
    def _opens_prompts(self) -> bool:
        return self._backend.encode("").ids[:1] == [self.cls_id]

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

    def _find_special_pieces(self, declared: Mapping[str, str | dict[str, str] | None]) -> None:
        """A decoder's tokenizer has fewer of them than BERT's, so one piece may serve in several roles."""

        def find(*roles: str, otherwise: int | None) -> int | None:
            given = (declared.get(role) for role in roles)
            names = [name["content"] if isinstance(name, dict) else name for name in given if name]
            usual = _USUAL_NAMES[roles[0]] if not declared.get(roles[0]) else ()
            ids = map(self._backend.token_to_id, (*names, *usual))
            return next((id_ for id_ in ids if id_ is not None), otherwise)

        sep = find("sep_token", "eos_token", otherwise=self._backend.token_to_id(_END_OF_TEXT))
        if sep is None:
            raise ValueError("it has no sep_token or eos_token")
        pad = find("pad_token", otherwise=sep)
        cls, unk = find("cls_token", "bos_token", otherwise=pad), find("unk_token", otherwise=pad)
        ids = (cls, sep, pad, unk, find("mask_token", otherwise=NO_PIECE))
        self.cls_id, self.sep_id, self.pad_id, self.unk_id, self.mask_id = (id_ or 0 for id_ in ids)

    def _sentinels(self) -> list[int]:
        ids: list[int] = []
        for name in map(SENTINEL.format, range(self.size)):
            # mT5's sentinels are ordinary pieces that start a word.
            if (id_ := self._backend.token_to_id(name) or self._backend.token_to_id(f"▁{name}")) is None:
                break
            ids.append(id_)
        return ids


def subwords(inputs: Inputs, user: str) -> Tokenizer:
    """Returns the inputs as a tokenizer, for `user`, which works on no other kind."""
    if not isinstance(inputs, Tokenizer):
        raise UserError(f"{user} needs a model of subwords, and this one reads {inputs.noun}")
    return inputs
