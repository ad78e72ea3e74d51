"""A tokenizer with more pieces, learned from new text, or with only those that some text uses.

Both work on the words of a text as `Tokenizer.units` cuts them, and serve WordPiece, BPE and unigram models.
"""

import heapq
import itertools
import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from glossax.messages import UserError
from glossax.text import private
from glossax.text.subwords.tokenizer import TRANSLITERATION, Tokenizer

_FEWEST_USES = 5  # of a longer piece: the embedding of a rarer one could not be learned
_LONGEST_UNIT = 100

_Pair = tuple[str, str]


class Resized(NamedTuple):
    tokenizer: Tokenizer
    # For each of its pieces, the old ids that spell it: one for a piece that it kept, and none if they cannot.
    origins: list[list[int]]


def count_units(lines: Iterable[str], tokenizer: Tokenizer) -> Counter[str]:
    """A unit that is only part of something private is listed with a count of 0, so that it yields no new piece."""
    counts = Counter[str]()
    for line in lines:
        counts.update(tokenizer.units(public := private.spaced_out(line)))
        if public != line:
            counts.update(dict.fromkeys(tokenizer.units(line), 0))
    return counts


def extend(tokenizer: Tokenizer, units: Mapping[str, int], count: int) -> Resized:
    """With a piece for each character that it lacks, and at most `count` longer ones.

    Those come from going on with byte-pair encoding, from the way the tokenizer splits the text now.
    """
    spec, names = _read(tokenizer)
    origins = {name: [id_] for id_, name in enumerate(names)}
    prefix = spec["model"].get("continuing_subword_prefix") or ""
    for letter in _missing_letters(units, origins, prefix):
        # A vocabulary that falls back on bytes can spell even this.
        spelled = [] if prefix else tokenizer.encode_unit(letter)
        origins[letter] = [] if tokenizer.unk_id in spelled else spelled

    scores = dict(spec["model"]["vocab"]) if spec["model"]["type"] == "Unigram" else {}
    scores |= dict.fromkeys(origins.keys() - scores.keys(), min(scores.values(), default=0.0))
    lettered = _write(tokenizer, spec, list(origins), scores)
    pieces = list(origins)
    words = {unit: lettered.encode_unit(unit) for unit in units if len(unit) <= _LONGEST_UNIT}
    split = [([pieces[id_] for id_ in ids], units[unit]) for unit, ids in words.items() if lettered.unk_id not in ids]

    merges = []
    for left, right in _frequent_pairs(split, prefix):
        if len(origins) >= len(pieces) + count:
            break
        merges.append([left, right])
        if (joined := left + right.removeprefix(prefix)) not in origins:
            origins[joined] = origins[left] + origins[right] if origins[left] and origins[right] else []
            # A unigram model takes the piece wherever it would have taken both halves.
            scores[joined] = min(scores[left], scores[right])
    if spec["model"]["type"] == "BPE":
        spec["model"]["merges"] += merges
    return Resized(_write(tokenizer, spec, list(origins), scores), list(origins.values()))


def trim(tokenizer: Tokenizer, units: Iterable[str]) -> Resized:
    """With the pieces that split these units as before, and those that spell other words in their letters or ASCII."""
    spec, names = _read(tokenizer)
    model, ids = spec["model"], {name: id_ for id_, name in enumerate(names)}
    prefix = model.get("continuing_subword_prefix") or ""

    # RoBERTa counts positions from the padding id, so that may not move.
    special = (tokenizer.cls_id, tokenizer.sep_id, tokenizer.unk_id, tokenizer.mask_id, tokenizer.pad_id)
    kept = {names[id_] for id_ in (*special, *range(tokenizer.pad_id if tokenizer.pad_id < 8 else 0))}
    kept.update(token["content"] for token in spec["added_tokens"])
    kept.update(f"<0x{byte:02X}>" for byte in range(256))
    letters = set(map(chr, range(0x144 if tokenizer.is_byte_level else 0x80)))  # these stand for the 256 bytes
    for unit in units:
        found = tokenizer.encode_unit(unit)
        kept.update(names[id_] for id_ in found)
        letters.update(unit)
        if prefix and tokenizer.unk_id in found and len(unit) <= _LONGEST_UNIT:
            # Without the pieces that led WordPiece into a dead end, it might find a way through.
            kept.update(prefix * bool(a) + unit[a:b] for a, b in itertools.combinations(range(len(unit) + 1), 2))
    kept.update(mark + letter for letter in letters for mark in ("", prefix))

    if model["type"] == "BPE":
        halves: dict[str, list[str]] = defaultdict(list)
        for left, right in model["merges"]:
            halves[left + right] += [left, right]
        unvisited = list(kept)
        while unvisited:
            kept.update(needed := halves.pop(unvisited.pop(), []))
            unvisited += needed
        model["merges"] = [pair for pair in model["merges"] if {*pair, "".join(pair)} <= kept]

    chosen = [name for name in names if name in kept]
    scores = dict(model["vocab"]) if model["type"] == "Unigram" else {}
    return Resized(_write(tokenizer, spec, chosen, scores), [[ids[name]] for name in chosen])


def retire(tokenizer: Tokenizer, ids: Collection[int]) -> Tokenizer:
    """With placeholders for the names of these pieces, so that their text takes shorter ones. No id changes."""
    spec, names = _read(tokenizer)
    model, gone = spec["model"], {names[id_] for id_ in ids}
    if model["type"] == "BPE":
        model["merges"] = [pair for pair in model["merges"] if gone.isdisjoint([*pair, "".join(pair)])]
    # No unit has a space in it, so no text can yield a placeholder.
    renamed = [f"<unused {id_:x}>" if name in gone else name for id_, name in enumerate(names)]
    scores = dict(model["vocab"]) if model["type"] == "Unigram" else {}
    scores |= dict.fromkeys(set(renamed) - scores.keys(), min(scores.values(), default=0.0))
    written = _write(tokenizer, spec, renamed, scores)
    return Tokenizer(tokenizer.contents | {"tokenizer.json": written.contents["tokenizer.json"]})


def _missing_letters(units: Mapping[str, int], known: Mapping[str, Any], prefix: str) -> list[str]:
    """WordPiece has one piece for a letter that starts a word, and another for the same letter within one."""
    letters = {letter for unit in units for letter in unit}
    inner = {prefix + letter for unit in units if len(unit) > 1 for letter in unit}
    return sorted((letters | inner) - known.keys())


def _frequent_pairs(words: Sequence[tuple[list[str], int]], prefix: str) -> Iterator[_Pair]:
    """The most frequent pair of neighbours, again and again, each joined before the next is found."""
    counts, holders = Counter[_Pair](), defaultdict[_Pair, set[int]](set)

    def tally(index: int, sign: int) -> list[_Pair]:
        pieces, uses = words[index]
        for pair in (pairs := list(itertools.pairwise(pieces))):
            counts[pair] += sign * uses
            holders[pair].add(index)
        return pairs

    for index in range(len(words)):
        tally(index, 1)
    heapq.heapify(queue := [(-uses, pair) for pair, uses in counts.items()])
    while queue and -queue[0][0] >= _FEWEST_USES:
        uses, pair = heapq.heappop(queue)
        if -uses != counts[pair]:
            continue  # a later entry has its count
        yield pair
        changed = set()
        for index in holders.pop(pair):
            changed.update(tally(index, -1))
            pieces, place = words[index][0], 0
            while (place := place + 1) < len(pieces):
                if (pieces[place - 1], pieces[place]) == pair:
                    pieces[place - 1] += pieces.pop(place).removeprefix(prefix)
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
    """A tokenizer like `spec` that has these pieces, in this order."""
    ids, old_names = {name: id_ for id_, name in enumerate(names)}, old.names()
    model = spec["model"] | {"vocab": ids}
    if model["type"] == "Unigram":
        model |= {"vocab": [[name, scores.get(name, 0.0)] for name in names], "unk_id": ids[old_names[old.unk_id]]}
    spec = spec | {
        "model": model,
        "added_tokens": [token | {"id": ids[token["content"]]} for token in spec["added_tokens"]],
        "post_processor": _renumbered(spec["post_processor"], ids),
    }

    # A family's own class in transformers would rebuild the tokenizer its own way. The generic one takes it as it is.
    roles = {"cls": old.cls_id, "sep": old.sep_id, "pad": old.pad_id, "unk": old.unk_id, "mask": old.mask_id}
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": json.loads(old.contents.get("tokenizer_config.json", "{}")).get("model_max_length", 512),
        "model_input_names": ["input_ids", *["token_type_ids"] * old.second_type, "attention_mask"],
        **{f"{role}_token": old_names[id_] for role, id_ in roles.items()},
    }
    written = {"tokenizer.json": spec, "tokenizer_config.json": config}
    contents = {name: json.dumps(value, ensure_ascii=False).encode() for name, value in written.items()}
    return Tokenizer(contents | {name: value for name, value in old.contents.items() if name == TRANSLITERATION})


def _renumbered(processor: dict[str, Any] | None, ids: Mapping[str, int]) -> dict[str, Any] | None:
    """What puts the boundary pieces around a text has ids of its own for them."""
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
