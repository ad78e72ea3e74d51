"""Vocabularies that start from the 256 bytes, and so can spell any text: bytes alone, or byte-level BPE."""

import json
from collections.abc import Iterable, Sequence

import tokenizers
from tokenizers import decoders, models, pre_tokenizers, processors, trainers

from glossax.text.inputs.inputs import CONFIG
from glossax.text.subwords.tokenizer import SENTINEL, VOCABULARY, Tokenizer

BYT5 = "ByT5Tokenizer"

_BYT5_SPECIAL = ("<pad>", "</s>", "<unk>")  # the bytes follow these
_BYT5_SENTINELS = 125


def of_bytes(special: Sequence[str] = ()) -> tokenizers.Tokenizer:
    """Returns a piece for each byte, with the ids of ByT5 (Xue et al. 2022). Further `special` pieces come last."""
    names = dict.fromkeys([*_BYT5_SPECIAL, *_byte_names(), *special])
    return _byte_level(models.BPE({name: id_ for id_, name in enumerate(names)}, []))


def train_bpe(lines: Iterable[str], size: int, special: Sequence[str]) -> tokenizers.Tokenizer:
    backend = _byte_level(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=size, special_tokens=list(special), initial_alphabet=_byte_names(), show_progress=False
    )
    backend.train_from_iterator(lines, trainer)
    return backend


def of_byt5(contents: dict[str, bytes]) -> Tokenizer:
    """ByT5's folder has no vocabulary, since transformers computes its ids."""
    sentinels = list(map(SENTINEL.format, range(_BYT5_SENTINELS)))
    backend = of_bytes(sentinels)
    backend.add_special_tokens([*_BYT5_SPECIAL, *sentinels])
    backend.post_processor = processors.TemplateProcessing("$A </s>", "$A </s> $B </s>", [("</s>", 1)])
    config = json.loads(contents[CONFIG]) | {"paragraph_end": "\n"}
    return Tokenizer(contents | {VOCABULARY: backend.to_str().encode(), CONFIG: json.dumps(config).encode()})


def _byte_level(model: models.Model) -> tokenizers.Tokenizer:
    backend = tokenizers.Tokenizer(model)
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return backend


def _byte_names() -> list[str]:
    """Returns the character that stands for each byte. A printable byte is itself, and the others are from U+0100."""
    alphabet = set(pre_tokenizers.ByteLevel.alphabet())
    others = iter(sorted(name for name in alphabet if ord(name) > 0xFF))
    return [chr(byte) if chr(byte) in alphabet else next(others) for byte in range(256)]
