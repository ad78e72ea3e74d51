"""Transliterates text word by word (thesis 8.5), and tracks the source of each character of the output."""

import functools
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import regex

from glossax.messages import UserError
from glossax.storage import buckets, files
from glossax.text.composing import composed
from glossax.text.formats.tables import delimited
from glossax.text.formats.tables.columns import fold
from glossax.text.formats.tables.delimited import Delimited
from glossax.text.formats.tables.opening import open_file
from glossax.text.scripts import phonemes
from glossax.text.scripts.alphabets import TABLES, Rule
from glossax.text.sources import locate

UROMAN = "uroman"
SCHEMES = (*TABLES, UROMAN)
IPA = "ipa:"  # and then Epitran's codes for some languages, such as tur-Latn+uig-Arab

_Part = tuple[int, int, str]  # the start and end of a span of a word, and its transliteration

_HEADERS = ({"from", "source", "original", "letter", "letters"}, {"to", "target", "latin", "transliteration"})

_FOREIGN_LETTER = regex.compile(r"[\pL--[\p{Latin}\p{Common}]]", regex.VERSION1)
_WORD = regex.compile(r"\S+")
_CONTEXT = 8  # characters of output that a rule can look back at

# uroman would also strip the accents from Latin letters. It slows down on long inputs, as in unspaced scripts.
_NOT_LATIN = r"[^\p{scx=Latin}\p{scx=Common}\p{scx=Inherited}]"
_FOREIGN_RUN = regex.compile(rf"{_NOT_LATIN}(?:{_NOT_LATIN}|[\pM\u200c\u200d]){{0,99}}")

# Joined forms of Arabic letters, which text from PDFs and old fonts has.
_PRESENTATION_FORM = regex.compile("[\ufb50-\ufdff\ufe70-\ufefc]")


class Transliteration:
    """Transliterates by a table of rules, of which the longest match applies, or with none by uroman or Epitran."""

    def __init__(self, name: str, rules: Sequence[Rule] = ()) -> None:
        self.name, self.rules = name, list(rules)
        self._by_first: dict[str, list[tuple[Rule, Any, Any]]] = defaultdict(list)
        for rule in sorted(rules, key=lambda rule: (-len(rule.source), rule.source.islower())):
            contexts = regex.compile(rf"(?:{rule.after})\Z"), regex.compile(rule.before)
            self._by_first[rule.source[0].lower()].append((rule, *contexts))
        self._parts = functools.lru_cache(200_000)(self._rewrite)

    @classmethod
    def from_json(cls, content: bytes) -> "Transliteration":
        stored = json.loads(content)
        return cls(stored["name"], [Rule(*fields) for fields in stored["rules"]])

    def to_json(self) -> bytes:
        """Serialises the rules themselves, so that a model does not depend on a table's file or on a built-in table."""
        return json.dumps({"name": self.name, "rules": self.rules}, ensure_ascii=False).encode()

    def convert(self, text: str) -> str:
        """Returns the transliterated text. Whitespace is unchanged, and no word is split or deleted."""
        return _WORD.sub(lambda word: "".join(part[2] for part in self._parts(word[0])), text)

    def origins(self, text: str) -> np.ndarray:
        """Returns [characters, 2]: the start and end in `text` of the source of each character of `convert(text)`."""
        spans: list[tuple[int, int]] = []
        for match in regex.finditer(r"\s|\S+", text):
            for start, end, target in self._parts(match[0]):
                spans += [(match.start() + start, match.start() + end)] * len(target)
        return np.array(spans, np.int32).reshape(-1, 2)

    def _rewrite(self, word: str) -> list[_Part]:
        # Tables are written for composed letters in their plain forms.
        plain = ""
        places: list[tuple[int, int]] = []
        for cluster in regex.finditer(r"\X", word):
            letters = unicodedata.normalize("NFKC" if _PRESENTATION_FORM.match(cluster[0]) else "NFC", cluster[0])
            letters = letters.replace(" ", "") if cluster[0] != " " else letters
            own = [(index, index + 1) for index in range(*cluster.span())]
            places += own if letters == cluster[0] else [cluster.span()] * len(letters)
            plain += letters

        # A deleted letter joins the next part, or at the end of the word the last part, so that a span can include it.
        parts: list[_Part] = []
        done = 0
        for start, end, target in self._converted(plain):
            if target:
                source_start = min(done, places[start][0])
                done = places[end - 1][1]
                parts.append((source_start, done, target))
        if not parts:
            return [(0, len(word), word)]
        return [*parts[:-1], (parts[-1][0], len(word), parts[-1][2])]

    def _converted(self, word: str) -> Iterator[_Part]:
        if self.rules:
            return self._by_table(word)
        return _by_epitran(word, self.name) if self.name.startswith(IPA) else _by_uroman(word)

    def _by_table(self, word: str) -> Iterator[_Part]:
        is_all_capitals = word.isupper() and sum(map(str.isupper, word)) > 1
        start, written = 0, ""
        while start < len(word):
            source = target = word[start]
            for rule, after, before in self._by_first.get(word[start].lower(), ()):
                end = start + len(rule.source)
                found = word[start:end]
                if rule.source in (found, found.lower()) and after.search(written) and before.match(word, end):
                    source, target = found, rule.target
                    if found != rule.source:
                        target = target.upper() if is_all_capitals else target.capitalize()
                    break
            yield start, start + len(source), target
            start += len(source)
            written = (written + target)[-_CONTEXT:]


def find(scheme: str) -> Transliteration:
    """Returns the built-in scheme of this name, or else the table in the file of this name."""
    if scheme.lower().startswith(IPA):
        return Transliteration(IPA + "+".join(map(phonemes.known_code, re.split("[+,]", scheme[len(IPA) :]))))
    if (path := table_file(scheme)) is None:
        return Transliteration(scheme.lower(), TABLES.get(scheme.lower(), ()))
    return Transliteration(path.name, read_table(path))


def table_file(scheme: str) -> Path | None:
    if scheme.lower() in SCHEMES or scheme.lower().startswith(IPA):
        return None
    if not buckets.is_remote(scheme) and not files.local_path(scheme).exists():
        raise UserError(f"the transliteration {scheme!r} is neither a file nor one of {', '.join(SCHEMES)}, {IPA}CODE")
    return locate.one_file(scheme)


def read_table(path: Path) -> list[Rule]:
    """Reads rules from a file of two columns: letters, and their transliteration, which may be empty."""
    file = open_file(path)
    tables = [*file.tables, *([Delimited(path, delimited.TABS, file.lines)] if file.lines else [])]
    if not tables or tables[0].has_keys:
        raise UserError(f"{path}: expected letters and what they become, in two columns")
    table = max(tables, key=lambda one: sum(len(row.cells) >= 2 for row in one.start if not row.is_empty))
    targets: dict[str, tuple[str, int]] = {}
    columns: list[int] = []
    for found in table.rows():
        if found.is_empty:
            continue
        number, row = found.number, [str(table.value(cell)).strip(" ") for cell in found.cells[: found.width]]
        if row[0].startswith("#") and (row[0] != "#" or len(row) > 2):
            continue  # a comment, as opposed to a rule for the character #
        named = [[index for index, cell in enumerate(row) if fold(cell) in names] for names in _HEADERS]
        if not targets and all(named):
            columns = [found[0] for found in named]
            continue
        if columns:
            row = [row[index] if index < len(row) else "" for index in columns]
        source = _letters(row[0], bare_code=True)
        target = _letters(row[1] if len(row) > 1 else "", bare_code=False)
        if not targets and regex.search("[A-Za-z]{4}|^sep=", source):
            continue  # a title, or a header of other names
        if len(row) > 2 or not source or regex.search(r"\s", source + target):
            raise UserError(f"{path}:{number}: expected letters and what they become, in two columns with no spaces")
        if len(row) == 1 and len(source) > 2 and not row[0][-1].isdigit():
            raise UserError(f"{path}:{number}: {source[:40]!r} has no second column; other lines use another separator")
        earlier = targets.setdefault(source, (target, number))
        if earlier[0] != target:
            raise UserError(f"{path}:{number}: {source!r} already becomes {earlier[0]!r}, on line {earlier[1]}")
    if not any(target for target, _ in targets.values()):
        raise UserError(f"{path}: no rules; each line needs letters, and then what they become")
    # A table typed in capitals serves small letters too.
    small = {source.lower(): (target.lower(), 0) for source, (target, _) in targets.items()}
    return [Rule(source, target) for source, (target, _) in (small | targets).items()]


def _letters(cell: str, bare_code: bool) -> str:
    """Returns the letters, in NFC, that a cell of a transliteration table stands for.

    The cell may write a letter as its code point, such as `U+0627`. With `bare_code`, it may leave out the `U+`.
    """
    if bare_code and regex.fullmatch("[0-9][0-9A-Fa-f]{3}", cell):
        cell = f"U+{cell}"
    cell = regex.sub(r"(?i) ?U\+(?!D[89A-F]..\b)([0-9A-F]{4,5})", lambda code: chr(int(code[1], 16)), cell)
    return composed(cell)


def _by_epitran(word: str, scheme: str) -> Iterator[_Part]:
    for run in regex.finditer(r"[\pL\pM]+|.", word, regex.DOTALL):
        yield run.start(), run.end(), phonemes.spelled(run[0], scheme.removeprefix(IPA).split("+"))


def _by_uroman(word: str) -> Iterator[_Part]:
    done = 0
    for run in _FOREIGN_RUN.finditer(word):
        yield from ((index, index + 1, word[index]) for index in range(done, run.start()))
        for start, end, romanised in _romanised(run[0], run.start()):
            # Some scripts have a mark between words, where uroman puts a space or nothing.
            target = "".join(romanised.split())
            if not target and regex.fullmatch(r"\pP+", word[start:end]):
                target = "·"
            yield start, end, target
        done = run.end()
    yield from ((index, index + 1, word[index]) for index in range(done, len(word)))


def _romanised(text: str, offset: int) -> list[_Part]:
    """uroman fails on some unfinished numerals, such as 百分之 with no number after it. It then gets each half."""
    try:
        return [(offset + edge.start, offset + edge.end, edge.txt) for edge in _uroman()(text)]
    except (AttributeError, TypeError, ValueError, IndexError, ArithmeticError):
        if (middle := len(text) // 2) == 0:
            return [(offset, offset + 1, text)]
        return _romanised(text[:middle], offset) + _romanised(text[middle:], offset + middle)


@functools.cache
def _uroman() -> Any:
    """Returns uroman's function. It is loaded on first use, because reading its tables takes seconds."""
    import uroman

    return functools.partial(uroman.Uroman().romanize_string, rom_format=uroman.RomFormat.EDGES)


def choose_scheme(words: Mapping[str, int]) -> str | None:
    """The table that has the text's letters, or else uroman; None for a text that is mostly in Latin letters."""
    letters = Counter[str]()
    for word, count in words.items():
        for letter in _FOREIGN_LETTER.findall(word.lower()):
            letters[letter] += count
    if 4 * letters.total() <= sum(count * sum(map(str.isalpha, word)) for word, count in words.items()):
        return None

    def covered(name: str) -> int:
        script = find(name)
        return sum(
            count for letter, count in letters.items() if not _FOREIGN_LETTER.search(script.convert(f"a{letter}"))
        )

    best = max(TABLES, key=covered)
    return best if covered(best) >= 0.99 * letters.total() else UROMAN
