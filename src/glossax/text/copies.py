"""Recognising copies of a text, without keeping the text."""

import hashlib

from glossax.text.composing import folded


def fingerprint(text: str) -> int:
    """64 bits, the same for two texts that differ only in case, in spacing, or in how their accents are encoded."""
    plain = "".join(folded(text).split())
    return int.from_bytes(hashlib.blake2b(plain.encode(errors="surrogatepass"), digest_size=8).digest())


def warning(name: str, shared: int, examples: int, unit: str = "examples") -> str:
    advice = "see also the scores on the unseen ones" if shared < examples else "it has no unseen part to score"
    return (
        f"{name}: {shared:,} of its {examples:,} {unit} are also in the training data, "
        f"which flatters its scores; {advice}"
    )
