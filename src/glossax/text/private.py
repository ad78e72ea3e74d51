"""Finds private text, which a model must never store: e-mail addresses, URLs, handles, and numbers of 5+ digits.

The patterns are broad on purpose. A word that is wrongly taken as private is merely treated as an unseen word.
"""

import regex

_DIGIT = r"[\p{N}零一二三四五六七八九]"
_SEPARATOR = r"[\s\p{P}\p{Sm}\p{Cf}ー]"
_AT = r"[@\N{FULLWIDTH COMMERCIAL AT}]"

# Every repetition that can fail to match is bounded, so that matching takes time linear in the length of the text.
_PRIVATE = regex.compile(
    "|".join(
        [
            r"(?<=://)\S+",  # a URL, without its scheme
            rf"(?<!\w)[\w.+'-]{{1,64}}+{_AT}[\w.-]*",  # an e-mail address
            rf"\w{_AT}[\w.-]*|{_AT}\w[\w.@-]*",  # the end of a longer address, or a handle
            r"(?:(?<!\w)[\w-]{1,64}+|\w)\.\p{L}{2}\S*",  # a domain, with any path
            rf"{_DIGIT}(?:{_SEPARATOR}{{0,3}}+{_DIGIT}){{4,}}",  # a long number
        ]
    )
)

# Every private span contains one of these. Most lines contain none, and this search is much faster than the full one.
_QUICK_FILTER = regex.compile(rf"://|{_AT}|\.\p{{L}}|{_DIGIT}")


def is_private(text: str) -> bool:
    """Returns whether any part of the text is private."""
    return bool(spans(text))


def spans(text: str) -> list[tuple[int, int]]:
    """Returns the start and end of each private span of the text."""
    return [match.span() for match in _PRIVATE.finditer(text)] if _QUICK_FILTER.search(text) else []


def spaced_out(text: str) -> str:
    """Returns the text with spaces around each character of a private span.

    A vocabulary that is trained on the result learns those characters, but no longer piece made of them.
    """
    return _PRIVATE.sub(lambda match: f" {' '.join(match[0])} ", text) if _QUICK_FILTER.search(text) else text
