"""Detects duplicate texts by their hashes, so that the texts need not be kept."""

import hashlib

from glossax.text.composing import folded


def fingerprint(text: str) -> int:
    """Returns a 64-bit hash of the text that ignores case, whitespace and how accents are encoded."""
    plain = "".join(folded(text).split())
    return int.from_bytes(hashlib.blake2b(plain.encode(errors="surrogatepass"), digest_size=8).digest())


def warning(name: str, shared: int, examples: int, unit: str = "examples") -> str:
    """Returns a warning that the data set `name` overlaps the training data, in `shared` of its `examples` items."""
    advice = "see also the scores on the unseen ones" if shared < examples else "it has no unseen part to score"
    return (
        f"{name}: {shared:,} of its {examples:,} {unit} {'is' if shared == 1 else 'are'} also in the training data, "
        f"which flatters its scores; {advice}"
    )
