"""Carries tags, trees and entities across links (Yarowsky et al. 2001; Hwa et al. 2005). What it cannot is BLANK."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from glossax.alignment.links import Links, Pair
from glossax.text.conllu import BLANK
from glossax.text.formats.words import iob

# A projected tag is kept if its word gets it at least this often, relative to the word's most usual tag.
_USUAL = 0.3


def plausible(pair: Pair, links: Links) -> Links:
    """Returns the links, without those between a word and a punctuation mark."""
    source, target = ([any(map(str.isalnum, word)) for word in words] for words in pair)
    return {(i, j) for i, j in links if source[i] == target[j]}


def origins(links: Links, length: int, depths: Sequence[int] | None = None) -> list[int | None]:
    """Returns, for each of `length` target words, the source word whose annotation it takes.

    A source word with several links gives nothing. Of several source words, a target word takes the one nearest to the
    root, if their `depths` are known.
    """
    candidates: list[list[int]] = [[] for _ in range(length)]
    for i, j in sorted(_destinations(links).items()):
        candidates[j].append(i)
    if depths:
        return [min(own, key=depths.__getitem__, default=None) for own in candidates]
    return [own[0] if len(own) == 1 else None for own in candidates]


def tags(
    pairs: Sequence[Pair], given: Sequence[Sequence[str]], taken: Sequence[Sequence[int | None]]
) -> list[list[str]]:
    """Returns the target's tags, from the source's and each target word's `origins`.

    A tag that is unusual for its word, over the whole text, probably comes from a wrong link. It is dropped, unless
    the two words are spelled alike.
    """
    copied = [[BLANK if i is None else own[i] for i in sources] for own, sources in zip(given, taken, strict=True)]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for (_, words), own in zip(pairs, copied, strict=True):
        for word, tag in zip(words, own, strict=True):
            counts[word.casefold()][tag] += tag != BLANK

    for (source, words), sources, own in zip(pairs, taken, copied, strict=True):
        for j, (word, i) in enumerate(zip(words, sources, strict=True)):
            usual = counts[word.casefold()]
            if i is not None and word != source[i] and usual[own[j]] < _USUAL * max(usual.values()):
                own[j] = BLANK
    return copied


def depths(heads: Sequence[int | None]) -> list[int]:
    """Returns each word's distance from the root, or from the first word above it that has no head."""
    found = []
    for head in heads:
        depth = 0
        while head:
            depth, head = depth + 1, heads[head - 1]
        found.append(depth)
    return found


def heads(given: Sequence[int | None], links: Links, taken: Sequence[int | None]) -> list[int | None]:
    """Returns the target's heads, counting from 1, where both ends of a source arc have a link.

    With `origins` by depth, every arc leads to a word whose origin is nearer to the root, so there is no cycle.
    """
    places = {0: 0} | {i + 1: j + 1 for i, j in _destinations(links).items()}
    return [None if i is None or (head := given[i]) is None else places.get(head) for i in taken]


def entities(given: Sequence[str], links: Links, length: int) -> list[str]:
    """Returns IOB2 tags for the target. An entity becomes the smallest span over its links.

    It is dropped if it then overlaps another, or is over twice as long as it was, plus a word. In a sentence that loses
    an entity, only words with a link to the outside of one are known to be outside.
    """
    wanted, spans = iob.find(given), []
    for start, end, kind in wanted:
        if (linked := [j for i, j in links if start <= i < end]) and max(linked) - min(linked) <= 2 * (end - start):
            spans.append(iob.Span(min(linked), max(linked) + 1, kind))
    claims = Counter(j for span in spans for j in range(span.start, span.end))
    kept = [span for span in spans if all(claims[j] == 1 for j in range(span.start, span.end))]
    found = iob.from_spans(kept, length)
    if len(kept) == len(wanted) and BLANK not in given:
        return found
    outside = {j for i, j in links if given[i] == iob.OUTSIDE} - {j for i, j in links if given[i] != iob.OUTSIDE}
    return [tag if tag != iob.OUTSIDE or j in outside else BLANK for j, tag in enumerate(found)]


def _destinations(links: Links) -> dict[int, int]:
    """The target of each source word that has exactly one."""
    counts = Counter(i for i, _ in links)
    return {i: j for i, j in links if counts[i] == 1}
