"""What a model must never store: e-mail addresses, URLs, handles, and numbers of five digits or more.

The patterns are broad on purpose. A word that is taken for private by mistake is only treated as one never seen.
"""

import regex

_DIGIT = r"[\p{N}零一二三四五六七八九]"
_SEPARATOR = r"[\s\p{P}\p{Sm}\p{Cf}ー]"
_AT = r"[@\N{FULLWIDTH COMMERCIAL AT}]"

# Each repetition that can fail is bounded, so that the time stays in proportion to the length of the text.
_PRIVATE = regex.compile(
    "|".join(
        [
            r"(?<=://)\S+",  # a URL, less its scheme
            rf"(?<!\w)[\w.+'-]{{1,64}}+{_AT}[\w.-]*",  # an e-mail address
            rf"\w{_AT}[\w.-]*|{_AT}\w[\w.@-]*",  # the end of a longer one, or a handle
            r"(?:(?<!\w)[\w-]{1,64}+|\w)\.\p{L}{2}\S*",  # a domain, with any path
            rf"{_DIGIT}(?:{_SEPARATOR}{{0,3}}+{_DIGIT}){{4,}}",  # a long number
        ]
    )
)

# Every private stretch has one of these. Most lines have none, and this search is much quicker.
_SIGN = regex.compile(rf"://|{_AT}|\.\p{{L}}|{_DIGIT}")


def is_private(text: str) -> bool:
    """Whether any part of the text is."""
    return bool(spans(text))


def spans(text: str) -> list[tuple[int, int]]:
    """The start and end of each private stretch."""
    return [match.span() for match in _PRIVATE.finditer(text)] if _SIGN.search(text) else []


def spaced_out(text: str) -> str:
    """The text with spaces around each private character. A vocabulary learns those characters, but joins none."""
    return _PRIVATE.sub(lambda match: f" {' '.join(match[0])} ", text) if _SIGN.search(text) else text
