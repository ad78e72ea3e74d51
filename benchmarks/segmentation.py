"""Trains glossax's segmenter and UDPipe 1's on the same treebank, and scores both with the official UD scorer.

python benchmarks/segmentation.py --train=train.conllu --dev=dev.conllu --test=test.conllu --workdir=runs/segmenters
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

from udtools import udeval
from ufal import udpipe

import glossax
from glossax.text import conllu, running


def udpipe_sentences(path: Path) -> udpipe.Sentences:
    reader, sentences = udpipe.InputFormat.newConlluInputFormat(), udpipe.Sentences()
    reader.setText(path.read_text(encoding="utf-8"))
    while reader.nextSentence(sentence := udpipe.Sentence()):
        sentences.push_back(sentence)
    return sentences


def with_udpipe(args: argparse.Namespace, text: str) -> str:
    path = args.workdir / "tokenizer.udpipe"
    if not path.exists():
        data = map(udpipe_sentences, (args.train, args.dev))
        path.write_bytes(udpipe.Trainer.train("morphodita_parsito", *data, udpipe.Trainer.DEFAULT, "none", "none"))
    model = udpipe.Model.load(str(path))
    return udpipe.Pipeline(model, "tokenize", "none", "none", "conllu").process(text)


def with_glossax(args: argparse.Namespace, text: str) -> str:
    glossax.finetune(glossax.config("segment"), args.workdir / "glossax", train=args.train, dev=args.dev)
    return glossax.load(args.workdir / "glossax")(text).to_conllu()


def as_trees(treebank: str) -> Iterator[str]:
    """The scorer needs trees, so each word gets the one before it as its head."""
    for fields in (line.split("\t") for line in treebank.split("\n")):
        if fields[0].isdecimal():
            fields[6:9] = str(int(fields[0]) - 1), "dep", "_"
        yield "\t".join(fields) + "\n"


def main() -> None:
    systems = {"udpipe": with_udpipe, "glossax": with_glossax}
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "dev", "test", "workdir"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--systems", nargs="+", choices=systems, default=list(systems))
    args = parser.parse_args()
    args.workdir.mkdir(parents=True, exist_ok=True)

    text = "\n\n".join(running.texts(conllu.read(args.test)))
    for name in args.systems:
        start = time.perf_counter()
        (output := args.workdir / f"{name}.conllu").write_text(
            "".join(as_trees(systems[name](args, text).strip() + "\n")), encoding="utf-8"
        )
        scores = udeval.evaluate(udeval.load_conllu_file(str(args.test)), udeval.load_conllu_file(str(output)))
        shown = "  ".join(f"{unit.lower()} {100 * scores[unit].f1:.2f}" for unit in ("Tokens", "Words", "Sentences"))
        print(f"{name}: {shown}  seconds {time.perf_counter() - start:.0f}")


if __name__ == "__main__":
    main()
