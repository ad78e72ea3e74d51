"""Trains a new tokenizer (thesis 5.2.3), and writes it for the `tokenizers` library."""

import dataclasses
import io
import json
import random
import re
from collections.abc import Callable, Iterable, Sequence

import tokenizers
from etils import epy
from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers, processors

from glossax.messages import UserError, warn
from glossax.text import private
from glossax.text.inputs.inputs import CONFIG, Inputs
from glossax.text.subwords import byte_level
from glossax.text.subwords.tokenizer import SENTINEL, VOCABULARY, Tokenizer

with epy.lazy_imports():  # the install without JAX lacks it
    import sentencepiece

_CLS, _PAD, _SEP, _UNK, _MASK = _SPECIAL = ("<s>", "<pad>", "</s>", "<unk>", "<mask>")  # in id order
_BERT_SPECIAL = ("[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]")
_SENTINELS = 100
_LEARNED = "learned_by_glossax"

# What reads the pieces. That decides which special pieces transformers puts around a text.
ENCODER, DECODER, ENCODER_DECODER = "encoder", "decoder", "encoder-decoder"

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
    algorithm: str
    coverage: float  # share of the text's characters that must have a piece
    sample_lines: int
    byte_fallback: bool = False


def train_tokenizer(
    lines: Iterable[str], options: VocabularyOptions, seed: int, respell: Callable[[str], str] | None = None
) -> Tokenizer:
    if respell:
        lines = map(respell, sample(lines, options.sample_lines, seed))
    if options.algorithm == "bytes":
        return _finished(byte_level.of_bytes(_SPECIAL))
    if options.algorithm == "byte_bpe":
        if options.size < (least := 256 + len(_SPECIAL)):
            raise UserError(f"vocab.size is {options.size:,}, but the bytes alone need {least} pieces")
        tokenizer = _finished(byte_level.train_bpe(_short_lines(lines, options, seed), options.size, _SPECIAL))
    elif options.algorithm == "wordpiece":
        tokenizer = _finished(_train_wordpiece(lines, options, seed), _BERT_SPECIAL)
    else:
        tokenizer = from_sentencepiece(train_sentencepiece(lines, options, seed), options.algorithm)
    if tokenizer.size < options.size:
        warn(f"the text yields only {tokenizer.size:,} pieces, not the {options.size:,} of vocab.size")
    return tokenizer


def _short_lines(lines: Iterable[str], options: VocabularyOptions, seed: int) -> list[str]:
    short = [
        part
        for line in sample(lines, options.sample_lines, seed)
        for part in _SHORT_LINE.findall(private.spaced_out(NORMALIZER.normalize_str(_RESERVED.sub(" ", line))))
    ]
    if not short:
        raise UserError("cannot train a tokenizer: data.train has no visible text")
    return short


def _train_wordpiece(lines: Iterable[str], options: VocabularyOptions, seed: int) -> tokenizers.Tokenizer:
    """Merges by frequency, as `tokenizers` does, and not by gain in likelihood.

    That library's trainer breaks ties differently each time, so the merges come from SentencePiece.
    """
    splitter = pre_tokenizers.BertPreTokenizer()
    units = (
        " ".join(unit for unit, _ in splitter.pre_tokenize_str(line)) for line in _short_lines(lines, options, seed)
    )
    model = train_sentencepiece(units, dataclasses.replace(options, algorithm="bpe", byte_fallback=False), seed)
    learned = [model.id_to_piece(index) for index in range(len(_SPECIAL), model.get_piece_size())]
    letters = [mark + piece for piece in learned if len(piece) == 1 and piece != "▁" for mark in ("", "##")]
    longer = [piece[1:] if piece[0] == "▁" else f"##{piece}" for piece in learned if len(piece.lstrip("▁")) > 1]
    if options.size < (least := len(_BERT_SPECIAL) + len(letters)):
        raise _too_small(options, least)
    names = [*_BERT_SPECIAL, *letters, *longer][: options.size]
    backend = tokenizers.Tokenizer(models.WordPiece({name: id_ for id_, name in enumerate(names)}))
    backend.normalizer, backend.pre_tokenizer, backend.decoder = NORMALIZER, splitter, decoders.WordPiece()
    return backend


def _too_small(options: VocabularyOptions, least: int) -> UserError:
    return UserError(
        f"vocab.size is {options.size:,}, but the text's characters alone need {least:,} pieces; "
        "raise it, or lower vocab.coverage"
    )


def train_sentencepiece(
    lines: Iterable[str], options: VocabularyOptions, seed: int
) -> "sentencepiece.SentencePieceProcessor":
    short = _short_lines(lines, options, seed)
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(short),
            model_writer=model,
            model_type=options.algorithm,
            vocab_size=options.size,
            hard_vocab_limit=False,
            character_coverage=options.coverage,
            byte_fallback=options.byte_fallback,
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
            raise _too_small(options, int(needed[1])) from None
        raise UserError(f"cannot train a tokenizer on data.train: {error}") from None
    return sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())


def from_sentencepiece(model: "sentencepiece.SentencePieceProcessor", algorithm: str) -> Tokenizer:
    """Returns a tokenizer that gives the same ids as `model`, both in glossax and in transformers."""
    pieces = [model.id_to_piece(index) for index in range(model.get_piece_size())]
    has_bytes = any(map(model.is_byte, range(len(pieces))))
    if algorithm == "unigram":
        scored = [(piece, model.get_score(index)) for index, piece in enumerate(pieces)]
        backend = tokenizers.Tokenizer(models.Unigram(scored, unk_id=model.unk_id(), byte_fallback=has_bytes))
    else:
        # SentencePiece stores no merges. It merges the two neighbours that form the piece with the lowest id.
        ids = {piece: index for index, piece in enumerate(pieces)}
        merges = [
            (piece[:cut], piece[cut:])
            for piece in pieces[len(_SPECIAL) :]
            for cut in range(1, len(piece))
            if piece[:cut] in ids and piece[cut:] in ids
        ]
        backend = tokenizers.Tokenizer(models.BPE(ids, merges, unk_token=_UNK, fuse_unk=True, byte_fallback=has_bytes))

    backend.normalizer = NORMALIZER
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    backend.decoder = decoders.Metaspace()
    if has_bytes:
        # A byte's piece must not match its own name, such as `<0x41>`, in a text.
        names = pre_tokenizers.Split(Regex("<(?=0x)"), "isolated")
        backend.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), names])
        backend.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()])
    return _finished(backend)


def _finished(backend: tokenizers.Tokenizer, special: Sequence[str] = _SPECIAL) -> Tokenizer:
    cls, pad, sep, unk, mask = special
    is_bert = special == _BERT_SPECIAL
    backend.post_processor = processors.TemplateProcessing(
        single=f"{cls} $A {sep}",
        pair=f"{cls} $A {sep} $B:1 {sep}:1" if is_bert else f"{cls} $A {sep} {sep} $B {sep}",
        special_tokens=[(name, backend.token_to_id(name)) for name in (cls, sep)],
    )
    backend.add_special_tokens([tokenizers.AddedToken(name, special=True, lstrip=name == mask) for name in special])

    # The generic class uses `tokenizer.json` as it is. CamemBERT's own would rebuild it as a unigram model.
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": 512,
        "model_input_names": ["input_ids", *(["token_type_ids"] if is_bert else []), "attention_mask"],
        "bos_token": cls,
        "cls_token": cls,
        "eos_token": sep,
        "sep_token": sep,
        "pad_token": pad,
        "unk_token": unk,
        "mask_token": mask,
    }
    if backend.normalizer is None:  # a byte-level vocabulary, which keeps all whitespace
        config |= {"paragraph_end": "\n", _LEARNED: backend.get_vocab_size() > 256 + len(special)}
    return Tokenizer({VOCABULARY: backend.to_str().encode(), CONFIG: json.dumps(config, indent=2).encode()})


def for_reader(tokenizer: Tokenizer, reader: str) -> Tokenizer:
    """Returns the tokenizer with the special pieces of a new `ENCODER`, `DECODER` or `ENCODER_DECODER`."""
    if reader == ENCODER:
        return tokenizer
    backend = tokenizers.Tokenizer.from_str(tokenizer.to_json())
    id_ = tokenizer.cls_id if reader == DECODER else tokenizer.sep_id
    mark = backend.id_to_token(id_)
    templates = ("mark $A", "mark $A mark $B") if reader == DECODER else ("$A mark", "$A mark $B mark")
    backend.post_processor = processors.TemplateProcessing(*templates, [{"id": "mark", "ids": [id_], "tokens": [mark]}])
    if reader == ENCODER_DECODER:
        backend.add_special_tokens(list(map(SENTINEL.format, range(_SENTINELS))))
    config = json.loads(tokenizer.contents.get(CONFIG, "{}")) | {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_input_names": ["input_ids", "attention_mask"],
    }
    return tokenizer.with_files({VOCABULARY: backend.to_str().encode(), CONFIG: json.dumps(config, indent=2).encode()})


def is_learned(tokenizer: Inputs) -> bool:
    """Returns whether glossax trained this tokenizer, as opposed to loading it with somebody else's model.

    Such a tokenizer has the normaliser `NORMALIZER`, or if it is byte-level a mark in its config.
    """
    if not isinstance(tokenizer, Tokenizer):
        return False
    is_marked = json.loads(tokenizer.contents.get(CONFIG, "{}")).get(_LEARNED, False)
    return bool(is_marked or json.loads(tokenizer.to_json())["normalizer"] == json.loads(NORMALIZER.__getstate__()))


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
