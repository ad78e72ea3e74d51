"""Choosing the paragraphs of a corpus to hold out: in one pass, in bounded memory, and by their text alone."""

import heapq
import json
import zlib
from collections.abc import Iterable

from glossax.storage import cache
from glossax.storage.cache import Cache
from glossax.text.composing import composed
from glossax.text.corpus import documents
from glossax.text.corpus.documents import Paragraph
from glossax.text.corpus.tokenizing import Excerpt, Text

_VERSION = 1

# In characters, of which a row of 128 pieces has about 500.
FEWEST, MOST = 5_000, 1_000_000
_USUAL_SHARE, _LARGEST_SHARE = 0.02, 0.1

_HASHES = 2**32


def held_out(text: Text, place: Cache) -> Excerpt:
    """It is chosen from all of the files, since a sample of them depends on the seed. The cache keeps the choice."""
    whole = Text(paths=text.paths, field=text.field)
    name = f"held-out/{cache.key(_VERSION, FEWEST, MOST, whole.key, text.max_bytes)}.json"
    if (content := place.read(name)) is None:
        content = json.dumps(choose(documents.read_paragraphs(text.paths, text.field), text.max_bytes)).encode()
        place.write(name, content)
    return Excerpt(chosen=[Paragraph(*pair) for pair in json.loads(content)])


def choose(paragraphs: Iterable[Paragraph], sample_size: int | None = None) -> list[Paragraph]:
    """2% of the distinct text, or of `sample_size` if that is less; up to 10% where that is needed to reach `FEWEST`.

    Paragraphs with the lowest hashes are taken, once each, and returned in their original order.
    """
    candidates, size = _lowest_hashes(paragraphs)
    size = min(size, sample_size or size)
    room = min(max(_USUAL_SHARE * size, FEWEST), _LARGEST_SHARE * size, MOST)
    chosen = {}
    for position, paragraph in candidates:
        if len(paragraph.text) <= room:
            chosen[position] = paragraph
            room -= len(paragraph.text)
    return [chosen[position] for position in sorted(chosen)]


def _lowest_hashes(paragraphs: Iterable[Paragraph]) -> tuple[list[tuple[int, Paragraph]], float]:
    """Up to `MOST` characters of paragraphs, with their positions, lowest hash first; and the distinct text's size.

    Where not all fit, that size is estimated from the share of all hashes that they cover.
    """
    kept: dict[int, tuple[int, Paragraph]] = {}
    highest_first: list[int] = []  # a heap of the negated keys of `kept`
    size, ceiling = 0, _HASHES
    for position, (document, written) in enumerate(paragraphs):
        text = composed(written)
        # This runs on one core, and a fingerprint would take several times as long as reading does.
        value = zlib.crc32(text.encode(errors="surrogatepass"))
        if value >= ceiling or value in kept or len(text) > _LARGEST_SHARE * MOST:
            continue
        kept[value] = position, Paragraph(document, text)
        heapq.heappush(highest_first, -value)
        size += len(text)
        while size > MOST:
            ceiling = -heapq.heappop(highest_first)
            size -= len(kept.pop(ceiling)[1].text)
    return [kept[value] for value in sorted(kept)], size * _HASHES / ceiling
