"""Turns a multiword token into its words by an edit of each character, which carries over to tokens never seen.

An edit is the text that replaces a character. In it, `SAME` stands for the character itself and a tab ends a word.
"""

import difflib
from collections.abc import Sequence

from glossax.tasks.segment.characters import lower

SAME = "\N{OBJECT REPLACEMENT CHARACTER}"
_END = "\t"
USUAL = (SAME, SAME + _END)


def between(form: str, words: Sequence[str]) -> list[str]:
    """Returns the edit of each character of `form` that gives `words`, apart from letter case."""
    source, target = lower(form), lower(_END.join(words))
    edits = [""] * len(source)
    inserted = ""  # before the first character
    for kind, start, end, first, last in difflib.SequenceMatcher(None, source, target, autojunk=False).get_opcodes():
        if kind == "equal":
            edits[start:end] = [SAME] * (end - start)
        elif kind == "replace":
            edits[start] = target[first:last]
        elif start:
            edits[start - 1] += target[first:last]
        else:
            inserted = target[first:last]
    return [inserted + edits[0], *edits[1:]]


def applied(form: str, edits: Sequence[str]) -> list[str]:
    text = "".join(edit.replace(SAME, letter) for letter, edit in zip(form, edits, strict=True))
    return [word.strip() for word in text.split(_END) if word.strip()]
