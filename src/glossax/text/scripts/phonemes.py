"""Spells words in the International Phonetic Alphabet, by Epitran's tables (Mortensen, Dalmia and Littell 2018)."""

import functools
import importlib.resources
from collections.abc import Sequence
from typing import Any

from glossax.messages import UserError


def known_code(code: str) -> str:
    """Returns Epitran's spelling of a code such as `tur-Latn`. Only languages with a table have one."""
    tables = importlib.resources.files("epitran") / "data" / "map"
    known = {name.lower(): name for name in (table.name.removesuffix(".csv") for table in tables.iterdir())}
    if (found := known.get(code.strip().lower().replace("_", "-"))) is None:
        close = sorted(name for name in known.values() if name.startswith(code.strip()[:3].lower()))
        example = f"it has {', '.join(close[:8])}" if code.strip() and close else "a code is like tur-Latn or uig-Arab"
        raise UserError(f"Epitran has no table for {code!r}; {example}")
    return found


def spelled(letters: str, codes: Sequence[str]) -> str:
    """Spells the letters by the first code for their script. With no such code, they stay as they are."""
    from fontTools import unicodedata  # which the install without JAX lacks

    script = unicodedata.script(letters[0])
    code = next((code for code in codes if code.split("-")[1:2] == [script]), None)
    return "".join(_table(code).transliterate(letters).split()) if code else letters


@functools.cache
def _table(code: str) -> Any:
    from epitran import simple

    return simple.SimpleEpitran(code)
