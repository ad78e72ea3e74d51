"""Reads the articles of a MediaWiki XML dump, without their markup."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from xml.etree import ElementTree

import mwparserfromhell
from mwparserfromhell.nodes import Node, Tag, Wikilink
from mwparserfromhell.wikicode import Wikicode

from glossax import limits
from glossax.messages import UserError
from glossax.storage import files
from glossax.text.scrapes.records import NOT_TEXT, Record, Scraped, Skipped

_NOT_PROSE = ("ref", "references", "table", "gallery", "math", "code", "syntaxhighlight", "timeline")
_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}(-[a-z]+)*")
_LEFT_OVER = re.compile(r"__[A-Z]+__|'{2,}")


def read(path: Path) -> Iterator[Record]:
    namespaces = {"file", "image", "category"}  # every wiki takes these beside its own
    with files.opened(path) as file:
        try:
            events = ElementTree.iterparse(file, ("start", "end"))
            _, root = next(events)
            for event, element in events:
                name = element.tag.rpartition("}")[2] if event == "end" else None
                if name == "namespace" and element.get("key") in ("6", "14"):
                    namespaces.add((element.text or "").lower())
                elif name == "page":
                    yield _article(element, namespaces)
                    root.clear()
        except ElementTree.ParseError as error:
            raise UserError(f"{path}: this dump is damaged or cut short: {error}") from None


def _article(page: ElementTree.Element, namespaces: Collection[str]) -> Record:
    title, revisions = page.findtext("{*}title", ""), page.findall("{*}revision/{*}text")
    place, markup = page.findtext("{*}id", ""), (revisions[-1].text or "") if revisions else ""
    if page.findtext("{*}ns", "0") != "0" or page.find("{*}redirect") is not None:
        return Skipped(NOT_TEXT, place, f"{title} is not an article")
    if len(markup) > limits.PAGE_BYTES:
        return Skipped(NOT_TEXT, place, f"{title} has over {limits.PAGE_BYTES:,} characters")
    code = mwparserfromhell.parse(markup, skip_style_tags=True)
    _prune(code, namespaces)
    return Scraped(_LEFT_OVER.sub("", code.strip_code()).split("\n"), place, {"title": title})


def _prune(code: Wikicode, namespaces: Collection[str]) -> None:
    """Removes notes, tables, pictures, categories and links to other languages."""

    def is_prose(node: Node) -> bool:
        if isinstance(node, Wikilink):
            prefix, colon, _ = str(node.title).strip().partition(":")
            is_translation = _LANGUAGE_CODE.fullmatch(prefix) and not node.text
            return not (colon and (prefix.lower() in namespaces or is_translation))
        return not (isinstance(node, Tag) and str(node.tag).lower() in _NOT_PROSE)

    code.nodes[:] = filter(is_prose, code.nodes)
    for node in code.nodes:
        for child in node.__children__():
            _prune(child, namespaces)
