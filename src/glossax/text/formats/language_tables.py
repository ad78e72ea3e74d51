"""Tables about languages: the World Atlas of Language Structures (WALS) in CLDF, and numbers of speakers."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from glossax.messages import UserError
from glossax.storage import files
from glossax.text import languages
from glossax.text.formats import word_lists
from glossax.text.formats.tables import cells, opening


class Language(NamedTuple):
    family: str
    values: dict[str, str]  # by feature, such as 81A


class Wals(NamedTuple):
    features: dict[str, str]  # their names
    languages: dict[str, Language]  # by `languages.code`


def read_wals(name: str) -> Wals:
    """Where several of WALS's languages share a code, the best described one stands for it."""
    folder = files.local_path(name)
    folder = folder / "cldf" if (folder / "cldf").is_dir() else folder
    for file in ("languages.csv", "parameters.csv", "values.csv"):
        if not (folder / file).is_file():
            raise UserError(f"{name} has no {file}; wals must be the folder of WALS's CLDF tables")
    values: dict[str, dict[str, str]] = defaultdict(dict)
    for _, (language, feature, value) in _columns(folder / "values.csv", "language_id", "parameter_id", "value"):
        if value not in ("", "?"):
            values[language.lower()][feature.upper()] = value
    listed = _columns(folder / "languages.csv", "id", "iso639p3code", "family")
    rows = [(id_.lower(), iso, family) for _, (id_, iso, family) in listed]
    rows.sort(key=lambda row: len(values[row[0]]))
    found = {code: Language(family or id_, values[id_]) for id_, iso, family in rows if (code := languages.code(iso))}
    return Wals({id_.upper(): title for _, (id_, title) in _columns(folder / "parameters.csv", "id", "name")}, found)


def read_speakers(path: Path) -> dict[str, int]:
    """Of rows that share a code, as a macrolanguage and its varieties do, the largest counts."""
    found: dict[str, int] = {}
    for place, (text, number) in _columns(path, "code|iso*|bcp*|language*code|language", "*speakers*"):
        is_grouped = re.fullmatch(r"\d{1,3}([,. \xa0\u202f']\d{3})+", number)
        count = cells.as_number(re.sub(r"\D", "", number) if is_grouped else number or "0")
        if count is None or count < 0 or not count.is_integer():
            raise UserError(f"{place}: the speakers should be a whole number, not {number!r:.40}")
        if count and (code := languages.code(text)):
            found[code] = max(int(count), found.get(code, 0))
    if not found:
        raise UserError(f"{path} has no row with a language's code, such as wo or wol, and its number of speakers")
    return found


def _columns(path: Path, *wanted: str) -> Iterator[tuple[str, list[str]]]:
    """Yields each row's place, and its cells under the `wanted` headings, where `*` is any text and `|` is or."""
    for table in opening.open_file(path).tables:
        rows = word_lists.cells_of(table)
        headers = [list(table.start[0].cells)] if table.has_keys and table.start else (row for _, row in rows)
        for header, _ in zip(headers, range(20), strict=False):  # a title may stand above it
            indices = [_index(header, names) for names in wanted]
            if -1 not in indices:
                yield from ((place, [row[i] if i < len(row) else "" for i in indices]) for place, row in rows)
                return
    raise UserError(
        f"{path}: expected a table with the columns {', '.join(re.sub('[*]|[|].*', '', one) for one in wanted)}"
    )


def _index(header: list[str], names: str) -> int:
    patterns = names.replace("*", ".*").split("|")
    return next((i for one in patterns for i, cell in enumerate(header) if re.fullmatch(one, cell, re.IGNORECASE)), -1)
