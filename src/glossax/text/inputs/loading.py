"""Reads a model's inputs, of whichever kind, from its folder."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from glossax.messages import UserError
from glossax.text.inputs import characters, pixels, spellings
from glossax.text.inputs.inputs import CONFIG, TRANSLITERATION, Inputs
from glossax.text.subwords import byte_level
from glossax.text.subwords.tokenizer import VOCABULARY, Tokenizer

# `FILES` are those that are saved with a model. From `OLDER_FILES`, transformers can build a missing `tokenizer.json`.
FILES = (VOCABULARY, CONFIG, "special_tokens_map.json", TRANSLITERATION, pixels.FONT)
OLDER_FILES = (
    *("vocab.txt", "vocab.json", "merges.txt", "added_tokens.json"),
    *("sentencepiece.bpe.model", "spiece.model", "spm.model"),
)

# The inputs that have no `tokenizer.json`, by their `tokenizer_class`.
_BY_CLASS: dict[str, Callable[[dict[str, bytes]], Inputs]] = {
    characters.CLASS_NAME: characters.Characters,
    spellings.CLASS_NAME: spellings.Spellings,
    pixels.CLASS_NAME: pixels.Pixels,
    byte_level.BYT5: byte_level.of_byt5,
}


def load(folder: Path) -> Inputs:
    try:
        contents = _read(folder)
        if VOCABULARY in contents:
            return Tokenizer(contents)
        if kind := _BY_CLASS.get(json.loads(contents.get(CONFIG, "{}")).get("tokenizer_class")):
            return kind(contents)
        if any((folder / name).exists() for name in OLDER_FILES):
            return Tokenizer(_convert(folder))
    except ImportError:
        raise
    except Exception as error:  # tokenizers raises nothing narrower
        raise UserError(f"{folder}: cannot read the tokenizer: {error}") from None
    raise UserError(f"{folder} has no tokenizer: tokenizer.json is missing")


def _read(folder: Path) -> dict[str, bytes]:
    contents = {name: (folder / name).read_bytes() for name in FILES if (folder / name).exists()}
    # transformers 5 lists these tokens under a key for which transformers 4 needs a dict. Both read the older key.
    config = json.loads(contents.get(CONFIG, "{}"))
    if isinstance(config.get("extra_special_tokens"), list):
        config["additional_special_tokens"] = config.pop("extra_special_tokens")
        contents[CONFIG] = json.dumps(config, indent=2, ensure_ascii=False).encode()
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
