"""Writes and reads the rows of a shard, which is a file of packed rows from a tokenised corpus.

All rows have the same size in bytes, so each can be read without the others.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glossax.text import packing
from glossax.text.corpus.documents import Paragraph
from glossax.text.inputs.inputs import Inputs
from glossax.text.packing import Arrays

# The mark of each position in a row. The last three mark the first piece of a word, paragraph or document. `_PARAGRAPH`
# and `_DOCUMENT` only serve to cut the text into sequences, and are not stored.
_PADDING, _OPENING, _CLOSING, _INSIDE_WORD, _WORD, _PARAGRAPH, _DOCUMENT = range(7)
_WORD_STARTS = np.array([0, -1, -1, 0, 1], np.int32)

_CHARACTERS_AT_ONCE = 200_000


class Summary(NamedTuple):
    rows: int
    pieces: int  # including the boundary pieces
    counts: np.ndarray  # how often each piece occurs, not counting boundary pieces


def layout(tokenizer: Inputs, row_length: int) -> np.dtype:
    kind = "u1" if tokenizer.piece_shape else "<u2" if tokenizer.size <= 2**16 else "<u4"
    return np.dtype([("ids", kind, (row_length, *tokenizer.piece_shape)), ("marks", "u1", row_length)])


def pack(paragraphs: Sequence[Paragraph], tokenizer: Inputs, row_length: int) -> np.ndarray:
    """Tokenises paragraphs into packed rows of sequences.

    A sequence consists of consecutive whole paragraphs of one document (thesis 5.2.5).
    """
    ids, marks = _tokenise(paragraphs, tokenizer)
    cuts = _cut(marks, row_length - 2)
    marks = np.minimum(marks, _WORD)
    marks[cuts[:-1]] = _WORD

    plan = packing.plan_rows(np.diff(cuts) + 2, row_length)
    rows = np.zeros(len(plan), layout(tokenizer, row_length))
    for row_ids, row_marks, members in zip(rows["ids"], rows["marks"], plan, strict=True):
        first = 0
        for member in members:
            start, end = cuts[member : member + 2]
            last = first + end - start + 1
            row_ids[first] = tokenizer.cls_id
            row_ids[first + 1 : last] = ids[start:end]
            row_ids[last] = tokenizer.sep_id
            row_marks[first] = _OPENING
            row_marks[first + 1 : last] = marks[start:end]
            row_marks[last] = _CLOSING
            first = last + 1
    return rows


def unpack(row: np.void) -> Arrays:
    """Returns a stored row as the arrays that `packing.fill_row` makes, plus `word_starts`.

    `word_starts` is 1 at a word's first piece, 0 at its other pieces, and -1 at boundary pieces.
    """
    marks = row["marks"]
    is_filled = marks != _PADDING
    opens = marks == _OPENING
    places = np.arange(len(marks), dtype=np.int32)
    return {
        "ids": row["ids"].astype(np.int32 if row["ids"].ndim == 1 else np.uint8),
        "word_starts": _WORD_STARTS[marks],
        "segments": opens.cumsum(dtype=np.int32) * is_filled,
        "positions": (places - np.maximum.accumulate(places * opens)) * is_filled,
    }


def summarise(rows: np.ndarray, vocab_size: int) -> Summary:
    ids = rows["ids"][rows["marks"] >= _INSIDE_WORD]
    counts = np.bincount(ids, minlength=vocab_size) if ids.ndim == 1 else np.array([len(ids)])
    return Summary(len(rows), int(np.count_nonzero(rows["marks"])), counts)


def _tokenise(paragraphs: Sequence[Paragraph], tokenizer: Inputs) -> tuple[np.ndarray, np.ndarray]:
    """Returns the id and the mark of every piece in the paragraphs.

    A piece's mark says whether it starts a document, a paragraph or a word, or is inside a word.
    """
    ids = [tokenizer.as_ids([])]
    marks = [np.zeros(0, np.uint8)]
    previous = -1
    for batch in in_batches(paragraphs, _CHARACTERS_AT_ONCE):
        encoded = tokenizer.encode_text([text + tokenizer.paragraph_end for _, text in batch])
        for (document, _), pieces in zip(batch, encoded, strict=True):
            if len(pieces.ids):
                own = np.full(len(pieces.ids), _INSIDE_WORD, np.uint8)
                own[pieces.word_starts] = _WORD
                own[0] = _PARAGRAPH if document == previous else _DOCUMENT
                ids.append(pieces.ids)
                marks.append(own)
                previous = document
    joined = np.concatenate(marks)
    sizes = np.diff(np.flatnonzero(joined >= _WORD), append=len(joined))
    return np.concatenate(ids), np.maximum(joined, np.repeat(sizes > tokenizer.longest_word, sizes) * np.uint8(_WORD))


def _cut(marks: np.ndarray, capacity: int) -> list[int]:
    """Cuts the pieces into sequences of at most `capacity`. Returns the start of each, and then the end of the last.

    A sequence never spans two documents. A paragraph that is longer than `capacity` is cut between words.
    """
    cuts = [0]
    while cuts[-1] < len(marks):
        ahead = marks[cuts[-1] + 1 : cuts[-1] + capacity + 1]
        if len(ahead) and ahead.max() == _DOCUMENT:
            size = int(ahead.argmax()) + 1
        elif len(ahead) < capacity:
            size = len(ahead) + 1
        else:
            size = capacity - int(ahead[::-1].argmax())  # cut at the last paragraph start, or else word start
        cuts.append(cuts[-1] + size)
    return cuts


def in_batches(paragraphs: Iterable[Paragraph], characters: int) -> Iterator[list[Paragraph]]:
    batch, size = [], 0
    for paragraph in paragraphs:
        batch.append(paragraph)
        size += len(paragraph.text)
        if size >= characters:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
