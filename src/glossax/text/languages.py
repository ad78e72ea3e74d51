"""Language codes, and what a file's path says of its language and its split."""

import re
from pathlib import Path
from typing import NamedTuple

import langcodes

from glossax.messages import UserError
from glossax.storage import files

_SPLITS = {"train": "train", "dev": "dev", "devel": "dev", "valid": "dev", "validation": "dev", "test": "test"}
_NOT_CODES = ("ner", "nli", "pos", "pud", "raw", "sib", "tag")  # each is also the code of a small language


class Named(NamedTuple):
    name: str  # of the data set, such as `de_pud`
    language: str
    split: str  # `test` if the path names none


def code(text: str) -> str | None:
    """Returns one code for all of a language's, such as `zh` for `zho` and `cmn_Hans`, or None if `text` is none."""
    first = re.split("[-_]", text.strip().lower())[0]
    if not (re.fullmatch("[a-z]{2,3}", first) and langcodes.tag_is_valid(first)):
        return None
    return langcodes.Language.get(first).prefer_macrolanguage().language


def in_words(language: str) -> str:
    """Returns the English name of the language that has this code."""
    return str(langcodes.Language.get(language).display_name())


def named(path: Path, folder: Path) -> Named:
    """Reads the part of `path` below `folder`, as in `de_pud-ud-test.conllu`, `xquad.de.json` or `wol_Latn/dev.tsv`."""
    stem, folders = Path(files.plain_name(path)).stem, "_".join(path.relative_to(folder).parent.parts)
    if not (_first_code(stem) or _first_code(folders)):
        folders = folder.resolve().name
    if _first_code(folders):
        stem = f"{folders}_{stem}"
    if not (language := _first_code(stem) or _first_code(stem.lower())):
        raise UserError(f"{path} does not name its language; put a code such as de or wol in its name or its folder's")
    splits = [_SPLITS[word] for word in re.split(r"[\W_]+", stem.lower()) if word in _SPLITS]
    return Named("_".join(dict.fromkeys(_words(stem))), language, splits[0] if splits else "test")


def _words(stem: str) -> list[str]:
    return [word for word in re.findall("[A-Za-z0-9]+", stem) if word.lower() not in (*_SPLITS, "ud")]


def _first_code(stem: str) -> str | None:
    return next(filter(None, (code(word) for word in _words(stem) if word.islower() and word not in _NOT_CODES)), None)
