"""Extends a tokenizer with pieces learned from new text, or trims it to the pieces that some text uses.

Both work on the pre-tokenised words that `Tokenizer.units` returns, and support WordPiece, BPE and unigram models.
"""

import heapq
import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from glossax.messages import UserError
from glossax.text import private
from glossax.text.inputs.inputs import NO_PIECE, TRANSLITERATION
from glossax.text.subwords.tokenizer import Tokenizer

_MIN_PAIR_COUNT = 5  # for a new merged piece; the embedding of a rarer one could not be learned
_LONGEST_UNIT = 100

_Pair = tuple[str, str]


class Resized(NamedTuple):
    tokenizer: Tokenizer
    # For each piece of the new tokenizer, the old ids that spell it. A kept piece has one id, and a piece that the old
    # vocabulary cannot spell has none.
    origins: list[list[int]]


def count_units(lines: Iterable[str], tokenizer: Tokenizer) -> Counter[str]:
    """Counts the pre-tokenised words (units) of the lines.

    A unit that occurs only within private text, such as an e-mail address, gets a count of 0. So its letters can be
    added to a vocabulary, but no longer piece is learned from it.
    """
    counts = Counter[str]()
    for line in lines:
        public = private.spaced_out(line)
        counts.update(tokenizer.units(public))
        if public != line:
            counts.update(dict.fromkeys(tokenizer.units(line), 0))
    return counts


def extend(tokenizer: Tokenizer, units: Mapping[str, int], count: int) -> Resized:
    """Returns the tokenizer with a new piece for each character that it lacks, and at most `count` longer pieces.

    The longer pieces are learned by byte-pair encoding, starting from the way that the tokenizer now splits the text.
    """
    spec, names = _read(tokenizer)
    origins = {name: [id_] for id_, name in enumerate(names)}
    prefix = spec["model"].get("continuing_subword_prefix") or ""
    for letter in _missing_letters(units, origins, prefix):
        # A vocabulary with byte fallback can spell even a missing letter.
        spelled = [] if prefix else tokenizer.encode_unit(letter)
        origins[letter] = [] if tokenizer.unk_id in spelled else spelled

    scores = dict(spec["model"]["vocab"]) if spec["model"]["type"] == "Unigram" else {}
    scores |= dict.fromkeys(origins.keys() - scores.keys(), min(scores.values(), default=0.0))
    with_letters = _write(tokenizer, spec, list(origins), scores)
    pieces = list(origins)
    words = {unit: with_letters.encode_unit(unit) for unit in units if len(unit) <= _LONGEST_UNIT}
    split = [
        ([pieces[id_] for id_ in ids], units[unit]) for unit, ids in words.items() if with_letters.unk_id not in ids
    ]

    merges = []
    for left, right in _frequent_pairs(split, prefix):
        if len(origins) >= len(pieces) + count:
            break
        merges.append([left, right])
        joined = left + right.removeprefix(prefix)
        if joined not in origins:
            origins[joined] = origins[left] + origins[right] if origins[left] and origins[right] else []
            # With this score, a unigram model prefers the new piece wherever it would have used both halves.
            scores[joined] = min(scores[left], scores[right])
    if spec["model"]["type"] == "BPE":
        spec["model"]["merges"] += merges
    return Resized(_write(tokenizer, spec, list(origins), scores), list(origins.values()))


def trim(tokenizer: Tokenizer, units: Iterable[str]) -> Resized:
    """Returns the tokenizer with only the pieces that it needs to split these units as before.

    It also keeps the units' letters and ASCII as single pieces, so that it can still spell other words.
    """
    spec, names = _read(tokenizer)
    model = spec["model"]
    ids = {name: id_ for id_, name in enumerate(names)}
    prefix = model.get("continuing_subword_prefix") or ""

    # RoBERTa counts positions from the padding id, so the pieces before it are kept, and that id does not change.
    special: tuple[int, ...] = (
        tokenizer.cls_id,
        tokenizer.sep_id,
        tokenizer.unk_id,
        tokenizer.mask_id,
        tokenizer.pad_id,
    )
    special = tuple(id_ for id_ in (*special, *tokenizer.sentinel_ids) if id_ != NO_PIECE)
    kept = {names[id_] for id_ in (*special, *range(tokenizer.pad_id if tokenizer.pad_id < 8 else 0))}
    kept.update(token["content"] for token in spec["added_tokens"])
    kept.update(f"<0x{byte:02X}>" for byte in range(256))
    letters = set(map(chr, range(0x144 if tokenizer.is_byte_level else 0x80)))  # these stand for the 256 bytes
    for unit in units:
        found = tokenizer.encode_unit(unit)
        kept.update(names[id_] for id_ in found)
        letters.update(unit)
        if prefix and tokenizer.unk_id in found and len(unit) <= _LONGEST_UNIT:
            # WordPiece is greedy. Without the pieces that led it into a dead end, it might split this unknown unit.
            for start, end in itertools.combinations(range(len(unit) + 1), 2):
                kept.add(prefix + unit[start:end] if start else unit[:end])
    kept.update(mark + letter for letter in letters for mark in ("", prefix))

    if model["type"] == "BPE":
        halves: dict[str, list[str]] = defaultdict(list)
        for left, right in model["merges"]:
            halves[left + right] += [left, right]
        unvisited = list(kept)
        while unvisited:
            needed = halves.pop(unvisited.pop(), [])
            kept.update(needed)
            unvisited += needed
        model["merges"] = [pair for pair in model["merges"] if {*pair, "".join(pair)} <= kept]

    chosen = [name for name in names if name in kept]
    scores = dict(model["vocab"]) if model["type"] == "Unigram" else {}
    return Resized(_write(tokenizer, spec, chosen, scores), [[ids[name]] for name in chosen])


def retire(tokenizer: Tokenizer, ids: Collection[int]) -> Tokenizer:
    """Returns the tokenizer with these pieces renamed to placeholders, so that their text splits into shorter pieces.

    No id changes.
    """
    spec, names = _read(tokenizer)
    model = spec["model"]
    gone = {names[id_] for id_ in ids}
    if model["type"] == "BPE":
        model["merges"] = [pair for pair in model["merges"] if gone.isdisjoint([*pair, "".join(pair)])]
    # No unit has a space in it, so no text can yield a placeholder.
    renamed = [f"<unused {id_:x}>" if name in gone else name for id_, name in enumerate(names)]
    scores = dict(model["vocab"]) if model["type"] == "Unigram" else {}
    scores |= dict.fromkeys(set(renamed) - scores.keys(), min(scores.values(), default=0.0))
    written = _write(tokenizer, spec, renamed, scores)
    return Tokenizer(tokenizer.contents | {"tokenizer.json": written.contents["tokenizer.json"]})


def _missing_letters(units: Mapping[str, int], known: Mapping[str, Any], prefix: str) -> list[str]:
    """Returns the single-letter pieces that the units need and that `known` lacks.

    WordPiece has one piece for a letter that starts a word, and another for the same letter within a word.
    """
    letters = {letter for unit in units for letter in unit}
    inner = {prefix + letter for unit in units if len(unit) > 1 for letter in unit}
    return sorted((letters | inner) - known.keys())


def _frequent_pairs(words: Sequence[tuple[list[str], int]], prefix: str) -> Iterator[_Pair]:
    """Yields BPE merges, most frequent first. Each is a pair of adjacent pieces.

    `words` has the pieces and the count of each word. Each pair is merged there, in place, before the next is chosen.
    """
    counts = Counter[_Pair]()
    words_with_pair = defaultdict[_Pair, set[int]](set)

    def tally(index: int, sign: int) -> list[_Pair]:
        pieces, uses = words[index]
        pairs = list(itertools.pairwise(pieces))
        for pair in pairs:
            counts[pair] += sign * uses
            words_with_pair[pair].add(index)
        return pairs

    for index in range(len(words)):
        tally(index, 1)
    queue = [(-uses, pair) for pair, uses in counts.items()]
    heapq.heapify(queue)
    while queue and -queue[0][0] >= _MIN_PAIR_COUNT:
        uses, pair = heapq.heappop(queue)
        if -uses != counts[pair]:
            continue  # this entry is stale, and another one has the pair's current count
        yield pair
        changed = set()
        for index in words_with_pair.pop(pair):
            changed.update(tally(index, -1))
            pieces = words[index][0]
            place = 1
            while place < len(pieces):
                if (pieces[place - 1], pieces[place]) == pair:
                    pieces[place - 1] += pieces.pop(place).removeprefix(prefix)
                place += 1
            changed.update(tally(index, 1))
        for other in changed:
            heapq.heappush(queue, (-counts[other], other))


def _read(tokenizer: Tokenizer) -> tuple[dict[str, Any], list[str]]:
    spec = json.loads(tokenizer.to_json())
    model = spec["model"]
    has_marks = model["type"] == "BPE" and (model["continuing_subword_prefix"] or model["end_of_word_suffix"])
    if model["type"] not in ("WordPiece", "BPE", "Unigram") or has_marks:
        raise UserError("only WordPiece, SentencePiece and byte-level vocabularies can be extended or trimmed")
    return spec, tokenizer.names()


def _write(old: Tokenizer, spec: dict[str, Any], names: Sequence[str], scores: Mapping[str, float]) -> Tokenizer:
    """Returns a tokenizer like `spec` whose pieces are `names`, in that order."""
    ids = {name: id_ for id_, name in enumerate(names)}
    old_names = old.names()
    model = spec["model"] | {"vocab": ids}
    if model["type"] == "Unigram":
        model |= {"vocab": [[name, scores.get(name, 0.0)] for name in names], "unk_id": ids[old_names[old.unk_id]]}
    spec = spec | {
        "model": model,
        "added_tokens": [token | {"id": ids[token["content"]]} for token in spec["added_tokens"]],
        "post_processor": _renumbered(spec["post_processor"], ids),
    }

    # transformers' model-specific tokenizer classes would rebuild the tokenizer. The generic class loads it unchanged.
    roles = {"cls": old.cls_id, "sep": old.sep_id, "pad": old.pad_id, "unk": old.unk_id, "mask": old.mask_id}
    type_inputs = ["token_type_ids"] if old.second_type else []
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": json.loads(old.contents.get("tokenizer_config.json", "{}")).get("model_max_length", 512),
        "model_input_names": ["input_ids", *type_inputs, "attention_mask"],
        **{f"{role}_token": old_names[id_] for role, id_ in roles.items() if id_ != NO_PIECE},
    }
    if old.paragraph_end:
        config |= {"paragraph_end": old.paragraph_end, "eos_token": old_names[old.sep_id]}
    written = {"tokenizer.json": spec, "tokenizer_config.json": config}
    contents = {name: json.dumps(value, ensure_ascii=False).encode() for name, value in written.items()}
    return Tokenizer(contents | {name: value for name, value in old.contents.items() if name == TRANSLITERATION})


def _renumbered(processor: dict[str, Any] | None, ids: Mapping[str, int]) -> dict[str, Any] | None:
    """Returns a copy of the post-processor in which the special pieces have their new `ids`.

    The post-processor is the part of `tokenizer.json` that adds the boundary pieces, and it stores their ids itself.
    """
    if processor is None:
        return None
    changes: dict[str, Any] = {r: [processor[r][0], ids[processor[r][0]]] for r in ("cls", "sep") if r in processor}
    if "processors" in processor:
        changes["processors"] = [_renumbered(part, ids) for part in processor["processors"]]
    if "special_tokens" in processor:
        changes["special_tokens"] = {
            key: token | {"ids": [ids[name] for name in token["tokens"]]}
            for key, token in processor["special_tokens"].items()
        }
    return processor | changes
