"""Trains a new tokenizer with SentencePiece (thesis 5.2.3), and converts it for the `tokenizers` library."""

import dataclasses
import io
import json
import random
import re
from collections.abc import Callable, Iterable

import sentencepiece
import tokenizers
from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers, processors

from glossax.messages import UserError, warn
from glossax.text import private
from glossax.text.subwords.tokenizer import Tokenizer

_CLS, _PAD, _SEP, _UNK, _MASK = _SPECIAL = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")  # in id order

# SentencePiece skips lines of more than 4,192 bytes, so longer ones are cut, at a space where there is one.
_SHORT_LINE = re.compile(r"\S.{0,999}(?= |$)|\S.{0,999}")

# SentencePiece also skips any line that has the character which it reserves for unknown text.
_RESERVED = re.compile("\u2585")

# SentencePiece's own default, NFKC, destroys spelling: ZWNJ becomes a space and `kʷʰ` becomes `kwh`.
NORMALIZER = normalizers.Sequence(
    [
        normalizers.Replace(Regex(r"[\s\x{2581}]+"), " "),
        normalizers.Replace(Regex(r"[\p{Cc}\x{AD}\x{200B}\x{200E}\x{200F}\x{2060}\x{FEFF}]"), ""),
        normalizers.Replace(Regex(" {2,}"), " "),
        normalizers.Strip(),
        normalizers.NFC(),
    ]
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class VocabularyOptions:
    size: int
    algorithm: str  # "bpe" or "unigram"
    coverage: float  # share of the text's characters that must have a piece
    sample_lines: int


def train_tokenizer(
    lines: Iterable[str], options: VocabularyOptions, seed: int, respell: Callable[[str], str] | None = None
) -> Tokenizer:
    if respell:
        lines = map(respell, sample(lines, options.sample_lines, seed))
    model = train_sentencepiece(lines, options, seed)
    if model.get_piece_size() < options.size:
        warn(f"the text yields only {model.get_piece_size():,} pieces, not the {options.size:,} of vocab.size")
    return from_sentencepiece(model, options.algorithm)


def train_sentencepiece(
    lines: Iterable[str], options: VocabularyOptions, seed: int
) -> sentencepiece.SentencePieceProcessor:
    short = [
        part
        for line in sample(lines, options.sample_lines, seed)
        for part in _SHORT_LINE.findall(private.spaced_out(NORMALIZER.normalize_str(_RESERVED.sub(" ", line))))
    ]
    if not short:
        raise UserError("cannot train a tokenizer: data.train has no visible text")

    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(short),
            model_writer=model,
            model_type=options.algorithm,
            vocab_size=options.size,
            hard_vocab_limit=False,
            character_coverage=options.coverage,
            normalization_rule_name="identity",
            bos_id=_SPECIAL.index(_CLS),
            pad_id=_SPECIAL.index(_PAD),
            eos_id=_SPECIAL.index(_SEP),
            unk_id=_SPECIAL.index(_UNK),
            control_symbols=[_MASK],
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        if needed := re.search(r"smaller than required_chars\. \d+ vs (\d+)", str(error)):
            raise UserError(
                f"vocab.size is {options.size:,}, but the text's characters alone need {int(needed[1]):,} pieces; "
                "raise it, or lower vocab.coverage"
            ) from None
        raise UserError(f"cannot train a tokenizer on data.train: {error}") from None
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def from_sentencepiece(model: sentencepiece.SentencePieceProcessor, algorithm: str) -> Tokenizer:
    """Returns a tokenizer that gives the same ids as `model`, both in glossax and in transformers."""
    pieces = [model.id_to_piece(index) for index in range(model.get_piece_size())]
    if algorithm == "unigram":
        scored = [(piece, model.get_score(index)) for index, piece in enumerate(pieces)]
        backend = tokenizers.Tokenizer(models.Unigram(scored, unk_id=model.unk_id()))
    else:
        # SentencePiece stores no merges. It merges the two neighbours that form the piece with the lowest id.
        ids = {piece: index for index, piece in enumerate(pieces)}
        merges = [
            (piece[:cut], piece[cut:])
            for piece in pieces[len(_SPECIAL) :]
            for cut in range(1, len(piece))
            if piece[:cut] in ids and piece[cut:] in ids
        ]
        backend = tokenizers.Tokenizer(models.BPE(ids, merges, unk_token=_UNK, fuse_unk=True))

    backend.normalizer = NORMALIZER
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoders.Metaspace()
    backend.post_processor = processors.TemplateProcessing(
        single=f"{_CLS} $A {_SEP}",
        pair=f"{_CLS} $A {_SEP} {_SEP} $B {_SEP}",
        special_tokens=[(name, _SPECIAL.index(name)) for name in (_CLS, _SEP)],
    )
    backend.add_special_tokens([tokenizers.AddedToken(name, special=True, lstrip=name == _MASK) for name in _SPECIAL])

    # The generic class uses `tokenizer.json` as it is. CamemBERT's own would rebuild it as a unigram model.
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": 512,
        "model_input_names": ["input_ids", "attention_mask"],
        "bos_token": _CLS,
        "cls_token": _CLS,
        "eos_token": _SEP,
        "sep_token": _SEP,
        "pad_token": _PAD,
        "unk_token": _UNK,
        "mask_token": _MASK,
    }
    return Tokenizer(
        {"tokenizer.json": backend.to_str().encode(), "tokenizer_config.json": json.dumps(config, indent=2).encode()}
    )


def is_learned(tokenizer: Tokenizer) -> bool:
    """Returns whether glossax trained this tokenizer, as opposed to loading it with somebody else's model.

    `train_tokenizer` gives every tokenizer the normaliser `NORMALIZER`, so this function checks for that normaliser.
    """
    return bool(json.loads(tokenizer.to_json())["normalizer"] == json.loads(NORMALIZER.__getstate__()))


def sample(lines: Iterable[str], size: int, seed: int) -> list[str]:
    """Returns a reservoir sample of `size` lines. SentencePiece's own sampling has only a process-wide seed."""
    rng = random.Random(seed)
    kept: list[str] = []
    for seen, line in enumerate(lines):
        if seen < size:
            kept.append(line)
        elif (slot := rng.randrange(seen + 1)) < size:
            kept[slot] = line
    return kept
