"""Chooses the paragraphs of a corpus to hold out for evaluation.

The corpus is read once, in bounded memory. Paragraphs are chosen by a hash of their text, and not by a seed.
"""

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

# Bounds on the size of the held-out text, in characters. A row of 128 pieces has about 500 characters.
FEWEST, MOST = 5_000, 1_000_000
_USUAL_SHARE, _LARGEST_SHARE = 0.02, 0.1

_HASHES = 2**32


def held_out(text: Text, place: Cache) -> Excerpt:
    """Returns the paragraphs to hold out of `text`. The choice is cached.

    They are chosen from all of the files even if `text` is a sample, because a sample depends on the seed.
    """
    whole = Text(paths=text.paths, field=text.field)
    name = f"held-out/{cache.key(_VERSION, FEWEST, MOST, whole.key, text.max_bytes)}.json"
    if (content := place.read(name)) is None:
        content = json.dumps(choose(documents.read_paragraphs(text.paths, text.field), text.max_bytes)).encode()
        place.write(name, content)
    return Excerpt(chosen=[Paragraph(*pair) for pair in json.loads(content)])


def choose(paragraphs: Iterable[Paragraph], sample_size: int | None = None) -> list[Paragraph]:
    """Returns the distinct paragraphs with the lowest hashes, in their original order.

    They make up 2% of the distinct text, or of `sample_size` if that is less. The share rises to at most 10% if that is
    needed to reach `FEWEST` characters.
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
    """Returns the paragraphs with the lowest hashes, and the number of characters of distinct text.

    The paragraphs come with their positions, lowest hash first, and have at most `MOST` characters in all. If the text
    is larger, its size is estimated from the share of the range of hashes that they cover.
    """
    kept: dict[int, tuple[int, Paragraph]] = {}
    highest_first: list[int] = []  # a heap of the negated keys of `kept`
    size, ceiling = 0, _HASHES
    for position, (document, written) in enumerate(paragraphs):
        text = composed(written)
        # CRC-32 is used because this loop runs on one core, where `fingerprint` would be several times slower than
        # reading.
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
