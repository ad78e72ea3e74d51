"""Reads a cell as the type that a format expects of it."""

import ast
import contextlib
import json
import math
import re
import warnings
from typing import Any

import regex

from glossax import limits
from glossax.messages import UserError

_ITEM = re.compile(r"""[\s,]*('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|-?\d{1,18}(?:\.\d*)?)""")
_WHOLE_NUMBER = re.compile(r"([-+]?\d+)\.0*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Tibetan}\p{Line_Break=SA}]")


def as_string(cell: Any) -> str:
    """Returns any cell as text. A null or NaN is empty."""
    if isinstance(cell, str):
        return cell
    return "" if cell is None or (isinstance(cell, float) and math.isnan(cell)) else str(cell)


def as_list(cell: Any) -> list[Any] | None:
    """Returns a list, or one that is written out as JSON, Python or NumPy would write it. None for any other cell."""
    if isinstance(cell, list):
        return cell
    if not (isinstance(cell, str) and (text := cell.strip()).startswith("[") and text.endswith("]")):
        return None
    with contextlib.suppress(ValueError, RecursionError):
        limits.check_nesting(value := json.loads(text), "a cell")
        return list(value)
    items, end = [], 1
    while match := _ITEM.match(text, end):
        items.append(match[1])
        end = match.end()
    with contextlib.suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
        return None if text[end:-1].strip() else list(map(ast.literal_eval, items))
    return None


def without_zero_fraction(text: str) -> str:
    """pandas writes the label 1 as `1.0` in a column that has a gap."""
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(text)) else text


def as_number(text: str) -> float | None:
    """Returns the finite number that a text writes, with a point or a comma before its fraction."""
    if not re.fullmatch(r"[-+]?(?:[0-9]+[.,]?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?", text[:100]):
        return None
    with contextlib.suppress(ValueError):
        return number if math.isfinite(number := float(text.replace(",", "."))) else None
    return None


def without_surrogates(text: str) -> str:
    """Replaces each half of a surrogate pair, which JSON has where an emoji was cut in two. The length stays."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def is_unspaced(text: str) -> bool:
    """Whether the text has a letter of a script that is written without spaces."""
    return not text.isascii() and bool(_UNSPACED.search(text))


def checked_text(value: Any, name: str, place: str) -> str:
    """Returns `value`, after checking that it is a valid string and is short enough for a task's example."""
    if not isinstance(value, str):
        raise UserError(f"{place}: {name} " + ("is missing" if value is None else f"must be text, not {value!r:.40}"))
    if without_surrogates(value) != value:
        raise UserError(f"{place}: {name} has half of a surrogate pair, as where an emoji was cut in two")
    limits.check_characters(value, place)
    return value
