"""Measures `glossax clean`: what it keeps of a known mixture, or how its time and memory grow.

python benchmarks/cleaning.py --sample=clean.txt --wanted=wolof.txt --others=fr.txt,bm.conllu --workdir=runs/mixed
python benchmarks/cleaning.py --sample=clean.txt --wanted=wolof.txt --megabytes=100 --workdir=runs/large
"""

import argparse
import contextlib
import json
import random
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import psutil

from glossax.text import conllu, running
from glossax.text.corpus import documents
from glossax.text.sources import locate


def lines_of(source: str) -> list[str]:
    found: list[str] = []
    for path in locate.resolve(source):
        if conllu.is_conllu(path):
            found += [running.texts([sentence])[0] for sentence in conllu.read(path)]
        else:
            found += [text for _, text in documents.read_paragraphs([path])]
    return list(dict.fromkeys(found))


def mixture(wanted: list[str], others: list[str], rng: random.Random) -> list[tuple[str, str, int]]:
    """Returns (text, kind, the wanted sentence that it stands for or -1), in random order.

    For every five wanted sentences, there is one of each: a copy, a copy with a word replaced, and shuffled words.
    """
    long = [number for number, text in enumerate(wanted) if len(text.split()) >= 8]
    items = [(text, "wanted", number) for number, text in enumerate(wanted)] + [
        (t, "other language", -1) for t in others
    ]
    for kind in ("copy", "edited copy", "shuffled"):
        for number in rng.sample(long, len(wanted) // 5):
            words = wanted[number].split()
            if kind == "edited copy":
                words[rng.randrange(len(words))] = rng.choice(rng.choice(wanted).split())
            elif kind == "shuffled":
                rng.shuffle(words)
            items.append((" ".join(words), kind, -1 if kind == "shuffled" else number))
    return rng.sample(items, len(items))


def generated(wanted: list[str], megabytes: float, rng: random.Random) -> Iterator[str]:
    """Yields distinct documents of five paragraphs, from the word bigrams of `wanted`."""
    words, following = " ".join(wanted).split(), defaultdict(list)
    for word, after in zip(words, words[1:] + words[:1], strict=True):
        following[word].append(after)
    size = 0
    while size < megabytes * 1e6:
        paragraphs = []
        for _ in range(5):
            own = [rng.choice(wanted).split()[0]]
            while len(own) < 40 or not (own[-1].endswith(".") or len(own) > 120):
                own.append(rng.choice(following[own[-1]]))
            paragraphs.append(" ".join(own))
        yield (text := "\n".join(paragraphs) + "\n\n")
        size += len(text.encode())


def report(items: list[tuple[str, str, int]], corpus: Path) -> None:
    """Of a sentence and its copies, the first that is kept counts as wanted."""
    kept = [items[int(json.loads(line)["source"].rpartition(":")[2]) - 1] for line in corpus.open(encoding="utf-8")]
    found, total = len({number for *_, number in kept} - {-1}), sum(kind == "wanted" for _, kind, _ in items)
    print(f"recall {100 * found / total:.2f}  precision {100 * found / len(kept):.2f}")
    seen, left = {-1}, Counter[str]()
    for _, kind, number in kept:
        left[kind if number == -1 else "copies" if number in seen else "wanted"] += 1
        seen.add(number)
    given = Counter("copies" if "copy" in kind else kind for _, kind, _ in items)
    print(*(f"{kind}: kept {left[kind]:,} of {count:,}" for kind, count in given.items()), sep="\n")


def peak_memory(command: list[str]) -> int:
    peak, process = 0, psutil.Popen(command)
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
        time.sleep(0.1)
    if process.returncode:
        sys.exit(process.returncode)
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("sample", "wanted", "workdir"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--others", help="text in other languages")
    parser.add_argument("--megabytes", type=float, help="generate so much text, in place of a mixture")
    args, flags = parser.parse_known_args()
    (folder := Path(args.workdir)).mkdir(parents=True, exist_ok=True)
    rng, wanted = random.Random(0), lines_of(args.wanted)
    items = [] if args.megabytes else mixture(wanted, lines_of(args.others), rng)
    with (folder / "dirty.txt").open("w", encoding="utf-8") as file:
        file.writelines(generated(wanted, args.megabytes, rng) if args.megabytes else (f"{one[0]}\n" for one in items))

    start = time.perf_counter()
    places = f"--input={folder / 'dirty.txt'}", f"--sample={args.sample}", f"--output={folder / 'clean.jsonl'}"
    peak = peak_memory([sys.executable, "-m", "glossax", "clean", *places, *flags])
    print(f"{time.perf_counter() - start:.0f} seconds; all its processes together peaked at {peak / 1e9:.2f} GB")
    if items:
        report(items, folder / "clean.jsonl")


if __name__ == "__main__":
    main()
