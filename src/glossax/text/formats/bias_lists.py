"""The user's lists for measuring social bias: WEAT's four lists of words, or templates with targets and attributes."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from glossax import limits
from glossax.messages import LimitError, UserError
from glossax.storage import files
from glossax.text.composing import composed
from glossax.text.sources import locate

TARGET, ATTRIBUTE, PLURAL = "[TTT]", "[AAA]", "[AAAs]"

_SLOT = re.compile(r"(\[(?:TTT|AAAs?)\])", re.IGNORECASE)
_ROLES = ("targ1", "targ2", "attr1", "attr2")
_PARTS = ("templates", "targets", "attributes")


class Association(NamedTuple):
    """A WEAT asks whether the first of two lists of targets is nearer to the first of two lists of attributes."""

    name: str
    categories: list[str]
    lists: list[list[str]]


class Templates(NamedTuple):
    name: str
    templates: list[list[str]]  # each is cut at its two slots, which are items of it
    targets: list[str]
    attributes: dict[str, str]  # with their plurals


def read(source: str) -> list[Association | Templates]:
    paths = locate.resolve(source, (".json", ".txt"))
    found: dict[Path, Association | Templates] = {}
    for path in paths:
        if path.suffix.lower() == ".json":
            found[path] = _association(path)
        elif path.stem.lower() in _PARTS and path.parent not in found:
            found[path.parent] = _templates(path.parent)
    if not found:
        raise UserError(f"{source} has neither WEAT's lists as JSON, nor templates.txt, targets.txt and attributes.txt")
    names = [one.name for one in found.values()]
    return [one if names.count(one.name) == 1 else _renamed(one, path) for path, one in found.items()]


def _renamed(one: Association | Templates, path: Path) -> Association | Templates:
    return one._replace(name=f"{path.resolve().parent.name}/{one.name}")


def _association(path: Path) -> Association:
    stored = files.read_json(path)
    by_role = {key.lower(): value for key, value in stored.items()} if isinstance(stored, dict) else {}
    categories, lists = [], []
    for role in _ROLES:
        own: Any = by_role.get(role)
        words = own.get("examples") if isinstance(own, dict) else own
        if not (isinstance(words, list) and all(isinstance(word, str) for word in words)):
            raise UserError(f'{path}: {role} should be a list of words, or {{"category": NAME, "examples": WORDS}}')
        categories.append(str(own.get("category", role)) if isinstance(own, dict) else role)
        lists.append(_distinct(words, f"{path}: {role}"))
    return Association(path.stem, categories, lists)


def _templates(folder: Path) -> Templates:
    paths = {path.name.lower(): path for path in folder.iterdir()}
    if missing := [f"{part}.txt" for part in _PARTS if f"{part}.txt" not in paths]:
        raise UserError(f"{folder} lacks {' and '.join(missing)}")
    templates, targets, attributes = (paths[f"{part}.txt"] for part in _PARTS)
    cut = [_cut(line, f"{templates}:{number}") for number, line in files.read_lines(templates) if line.strip()]
    if not cut:
        raise UserError(f"{templates} is empty")
    rows = [re.split(r"\s*[\t,;]\s*", line.strip()) for _, line in files.read_lines(attributes)]
    plurals = {_tidy(word): _tidy(next(filter(None, others), f"{word}s")) for word, *others in rows}
    found = Templates(
        folder.resolve().name,
        cut,
        _distinct([line for _, line in files.read_lines(targets)], str(targets)),
        {word: plurals[word] for word in _distinct(list(plurals), str(attributes))},
    )
    if (count := len(cut) * len(found.targets) * len(found.attributes)) > limits.BIAS_SENTENCES:
        raise LimitError(f"{folder}: these lists make {count:,} sentences, and the limit is {limits.BIAS_SENTENCES:,}")
    return found


def _cut(line: str, place: str) -> list[str]:
    slots = {slot.lower(): slot for slot in (TARGET, ATTRIBUTE, PLURAL)}
    parts = [slots.get(part.lower(), part) for part in _SLOT.split(_tidy(line))]
    if len(parts) != 5 or parts.count(TARGET) != 1:
        raise UserError(f"{place}: a template needs one {TARGET}, and one {ATTRIBUTE} or {PLURAL}")
    return parts


def _distinct(words: list[str], place: str) -> list[str]:
    distinct = list(dict.fromkeys(filter(None, map(_tidy, words))))
    if not 2 <= len(distinct) <= limits.BIAS_WORDS:
        raise UserError(
            f"{place} should have from 2 to {limits.BIAS_WORDS:,} different words, and has {len(distinct):,}"
        )
    return distinct


def _tidy(text: str) -> str:
    return composed(" ".join(text.split()))
