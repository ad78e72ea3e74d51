"""Simulates the loop of annotation on a treebank: `glossax select` against random choice, by the words annotated.

python benchmarks/selection.py --pool=train.conllu --test=test.conllu --workdir=runs/loop --seeds 0 1 2
"""

import argparse
import random
from collections.abc import Sequence
from pathlib import Path

import glossax
from glossax.text import conllu
from glossax.text.conllu import Sentence

FIRST = 500  # random words, which both strategies start from
ROUNDS = (1600, 2800, 4000)
RANDOM = 5000


def up_to(words: int, sentences: Sequence[Sentence]) -> list[Sentence]:
    """The first sentences, as many as have at most so many words."""
    taken, total = [], 0
    for sentence in sentences:
        if (total := total + len(sentence)) > words:
            break
        taken.append(sentence)
    return taken


def train(args: argparse.Namespace, seed: int, name: str, sentences: Sequence[Sentence], steps: int) -> Path:
    config, run = glossax.config("ud"), args.workdir / f"{name}-{seed}"
    keys = {"model": args.model, "seed": seed, "head.members": 1, "train.steps": steps, "data.dev": "none"}
    config.update_from_flattened_dict(keys | {"segmenter.train": False, "head.morphology": False})
    (path := run.with_suffix(".conllu")).write_text(conllu.to_text(sentences), encoding="utf-8")
    glossax.finetune(config, run, train=path)
    return run


def simulate(args: argparse.Namespace, seed: int, pool: Sequence[Sentence]) -> dict[str, Path]:
    shuffled = random.Random(seed).sample(pool, len(pool))
    by_words = {tuple(sentence.words): sentence for sentence in pool}
    annotated = up_to(FIRST, shuffled)
    run = train(args, seed, "first", annotated, 150)
    for words in ROUNDS:
        chosen = glossax.select(run, list(by_words), count=400)
        annotated = up_to(words, [*annotated, *(by_words[tuple(w.form for w in one.words)] for one in chosen)])
        run = train(args, seed, f"{args.name}-{words}", annotated, 400 if words == ROUNDS[-1] else 200)
    return {f"select {ROUNDS[-1]}": run, f"random {RANDOM}": train(args, seed, "random", up_to(RANDOM, shuffled), 400)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("pool", "test", "workdir"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--model", default="none", help="the frozen encoder")
    parser.add_argument("--name", default="select", help="of the runs on chosen sentences")
    args = parser.parse_args()
    args.workdir.mkdir(parents=True, exist_ok=True)

    with glossax.quiet(warnings=False):
        for seed in args.seeds:
            for name, run in simulate(args, seed, conllu.read(args.pool)).items():
                (scores,) = glossax.evaluate(run, args.test).values()
                print(f"seed {seed}, {name} words: upos {scores['upos']:.2f}  las {scores['las']:.2f}", flush=True)


if __name__ == "__main__":
    main()
