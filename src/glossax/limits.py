"""Limits on the size of inputs, and their checks. `docs/using-models.md` lists the limits."""

from typing import Any

from glossax.messages import LimitError

LINE_BYTES = 64 * 2**20
JSON_BYTES = 2**30  # a JSON document is read whole
NESTING = 100  # lists and objects within one another in JSON; real data has under ten levels
EXPANDED_BYTES = 128 * 2**20  # compressed data may always expand to this
EXPANSION = 256  # and beyond it, to this many times its size; text expands 3 to 20 times
WORDS = 100_000  # in a sentence, because the vectors of all its words are in memory at once
PARSED_WORDS = 5000  # in a sentence to parse, which takes quadratic time and memory
CHARACTERS = 1_000_000  # in a text to classify, a question or its context
SHEET_CELLS = 20_000_000  # from A1 to the last cell of a spreadsheet, which is read whole
SELECTED = 10_000  # examples that `select` chooses at once, each of which it compares with the others
PARALLEL_SENTENCES = 10_000  # for similarity, which compares every sentence with every other
PARALLEL_PAIRS = 1_000_000  # of sentences to train on, which are all held in memory
ALIGNED_PAIRS, ALIGNED_WORDS = 100_000, 1000  # of sentences to align; in one of them
PAGE_BYTES = 8 * 2**20  # a larger page of a scrape is skipped
CLEANED_PARAGRAPHS = 50_000_000  # among which copies are sought, at about 100 bytes each
VECTOR_CELLS = 30_000_000  # words times width; later words of a file of vectors are not read
VECTOR_TEXT = 200_000_000  # words to learn vectors from, which are all held in memory
LISTED_WORDS = 1_000_000  # rows of a dictionary, of ratings or of analogies
BIAS_WORDS, BIAS_SENTENCES = 1000, 1_000_000  # in one list; templates times targets times attributes
CRF_CELLS = 50_000_000  # training words times tags, for the recipe `linear`
ALIGNED_CELLS = 100_000_000  # the sum, over the pairs, of the product of their lengths


def check_words(count: int, place: str) -> None:
    if count > WORDS:
        raise LimitError(
            f"{place}: a sentence of more than {WORDS:,} words, which is the limit; add the breaks between sentences"
        )


def check_characters(text: str, place: str) -> None:
    if len(text) > CHARACTERS:
        raise LimitError(f"{place}: a text of {len(text):,} characters; the limit is {CHARACTERS:,}, so split it")


def check_expansion(expanded: int, stored: int, place: str) -> None:
    if expanded > max(EXPANDED_BYTES, EXPANSION * stored):
        raise LimitError(
            f"{place}: it expands to over {EXPANDED_BYTES:,} bytes and {EXPANSION} times its compressed size, "
            "which is the limit; if it really is so repetitive, unpack it and give the plain text"
        )


def check_nesting(value: Any, place: str) -> None:
    """Raises LimitError if parsed JSON is nested too deeply. It loops over levels, as recursion could overflow."""
    level = [value]
    for _ in range(NESTING + 1):
        containers = [item for item in level if isinstance(item, list | dict)]
        if not containers:
            return
        level = [item for one in containers for item in (one.values() if isinstance(one, dict) else one)]
    raise too_deep(place)


def too_deep(place: str) -> LimitError:
    return LimitError(f"{place}: JSON nested more than {NESTING} levels deep, which is the limit; flatten it")


def too_long_line(place: str) -> LimitError:
    return LimitError(f"{place}: a line of more than {LINE_BYTES:,} bytes, which is the limit; break it into lines")


def too_large_document(place: str) -> LimitError:
    return LimitError(f"{place}: the limit for one JSON document is {JSON_BYTES:,} bytes; use JSON Lines")
