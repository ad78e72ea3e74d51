"""Measures the speed of the pretraining pipeline on one core, with CamemBERT's settings, on the given text.

Tokenising is compared with the bare `tokenizers` library on the same text. Building batches, which reads, shuffles and
masks rows, is compared with transformers' collator, if that is installed, on rows that are already in memory.
`--workers` also times building them in so many processes, and the reading that is then left to the main one.
"""

import argparse
import contextlib
import importlib.util
import itertools
import json
import os
import pickle
import tempfile
from collections.abc import Iterator

import tokenizers
from timing import Turn, rates, spread

from glossax.storage import cache
from glossax.tasks.pretraining.mlm import MaskedLanguageModel
from glossax.text.corpus import documents, shards
from glossax.text.corpus.documents import Paragraph
from glossax.text.corpus.tokenized import Shuffled
from glossax.text.corpus.tokenizing import SHARD_CHARACTERS, Text, Tokenizing
from glossax.text.packing import Arrays
from glossax.text.sources import locate
from glossax.text.subwords import vocabulary
from glossax.text.subwords.tokenizer import Tokenizer
from glossax.train import ahead
from glossax.train.batches import Batches, Mixture

ROW_LENGTH, ROWS = 512, 512


def tokenising_turns(paragraphs: list[Paragraph], tokenizer: Tokenizer) -> dict[str, Turn]:
    texts = [text for _, text in paragraphs]
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    bare = tokenizers.Tokenizer.from_str(tokenizer.to_json())

    def own() -> float:
        shards.pack(paragraphs, tokenizer, ROW_LENGTH)
        return megabytes

    def peer() -> float:
        for first in range(0, len(texts), 1000):
            [encoding.ids for encoding in bare.encode_batch(texts[first : first + 1000])]
        return megabytes

    return {"tokenising": own, "tokenizers": peer}


def worker_turns(batches: Batches, coming: Iterator[Arrays]) -> dict[str, Turn]:
    def pieces(batch: Arrays) -> int:
        return int((batch["segments"] > 0).sum())

    def reading() -> float:
        for step in range(1, 33):
            pickle.dumps(batches.read(step))
        return 32 * batches.rows.piece_count / batches.steps_per_epoch

    return {"workers": lambda: sum(map(pieces, itertools.islice(coming, 64))), "reading": reading}


def batch_turns(batches: Batches, tokenizer: Tokenizer) -> dict[str, Turn]:
    def own() -> float:
        return sum(int((batches.at(step, ROWS)["segments"] > 0).sum()) for step in range(1, 9))

    if not importlib.util.find_spec("transformers"):
        return {"batches": own}
    import transformers

    wrapped = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(tokenizer.to_json()), mask_token="<mask>", pad_token="<pad>"
    )
    collator = transformers.DataCollatorForLanguageModeling(wrapped, return_tensors="np")
    rows = batches.read(1).rows
    lines = [{"input_ids": row["ids"][row["segments"] > 0].tolist()} for row in rows]
    return {"batches": own, "collator": lambda: int(collator(lines)["attention_mask"].sum())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", required=True, help="a data source of ten megabytes or more")
    parser.add_argument("--workers", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    text = Text(paths=locate.resolve(args.text))
    lines = (line for _, line in documents.read_paragraphs(text.paths))
    options = vocabulary.VocabularyOptions(size=32_000, algorithm="bpe", coverage=0.9995, sample_lines=100_000)
    tokenizer = vocabulary.train_tokenizer(lines, options, seed=0)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    with tempfile.TemporaryDirectory() as folder:
        corpus = Tokenizing(text, tokenizer, ROW_LENGTH, cache.at(folder)).load()
        shard = next(shards.in_batches(text.paragraphs(), SHARD_CHARACTERS))
        finish_row = MaskedLanguageModel(tokenizer=tokenizer).finish_row
        batches = Batches(Shuffled(corpus, 0), finish_row, batch_size=ROWS, seed=0)
        measured = rates(tokenising_turns(shard, tokenizer) | batch_turns(batches, tokenizer), args.rounds)
        if args.workers:
            coming = ahead.batches(Mixture([batches], [1], 0), 0, 10**6, ROWS, None, args.workers)
            with contextlib.closing(coming):
                measured |= rates(worker_turns(batches, coming), args.rounds)

    report = {
        "bytes_a_piece": round(sum(len(line.encode()) for _, line in text.paragraphs()) / corpus.piece_count, 2),
        "tokenising_megabytes_per_second": spread(measured["tokenising"]),
        "times_tokenizers": spread(measured["tokenising"] / measured["tokenizers"]),
        "batch_pieces_per_second": spread(measured["batches"]),
    }
    if "collator" in measured:
        report["times_collator"] = spread(measured["batches"] / measured["collator"])
    if args.workers:
        report |= {f"{name}_pieces_per_second": spread(measured[name]) for name in ("workers", "reading")}
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
