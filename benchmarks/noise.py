"""Trains tiny taggers of subwords, bytes, characters and pixels for the same time, and scores them on corrupted text.

python benchmarks/noise.py --train=train.conllu --dev=dev.conllu --test=test.conllu --workdir=runs/noise

A corrupted letter is dropped, doubled, or replaced by a random letter of the text.
"""

import argparse
import json
import random
from pathlib import Path

import equal_time

import glossax
from glossax.text import conllu

SHARES = (0.0, 0.05, 0.15)

RUNS = {
    "subwords": {},
    "sampled_subwords": {"vocab.sampling": 0.1},
    "bytes": {"vocab.algorithm": "bytes", "data.max_length": 256},
    "characters": {"architecture": "canine", "data.max_length": 256},
    "pixels": {"architecture": "vit_mae"},
    "spelled_words": {"architecture": "elmo", "data.max_length": 64},
}


def corrupted(path: Path, share: float, target: Path) -> Path:
    sentences, rng = conllu.read(path), random.Random(0)
    letters = [letter for one in sentences for word in one.words for letter in word if letter.isalpha()]

    def changed(letter: str) -> str:
        return (
            rng.choice(["", 2 * letter, rng.choice(letters)]) if letter.isalpha() and rng.random() < share else letter
        )

    forms = (["".join(map(changed, word)) or word for word in one.words] for one in sentences)
    noisy = (one.with_columns({"form": own}) for one, own in zip(sentences, forms, strict=True))
    target.write_text(conllu.to_text(noisy), encoding="utf-8")
    return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "dev", "test", "workdir"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--minutes", type=float, default=5)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    args = parser.parse_args()
    args.workdir.mkdir(parents=True, exist_ok=True)
    tests = [corrupted(args.test, share, args.workdir / f"test-{share}.conllu") for share in SHARES]

    for name in args.runs:
        keys = {"model": "tiny", "data.train": str(args.train), "data.dev": str(args.dev), **RUNS[name]}
        with glossax.quiet():
            results = equal_time.train("pos_plain", keys, args.minutes, args.workdir / name)
            scores = [own["upos"] for own in glossax.evaluate(args.workdir / name, tests).values()]
        print(
            json.dumps(
                {
                    "run": name,
                    "steps": results["steps"],
                    "dev": results["dev"]["upos"],
                    "test": dict(zip(SHARES, scores, strict=True)),
                }
            ),
            flush=True,
        )


if __name__ == "__main__":
    main()
