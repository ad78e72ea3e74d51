"""Scores both aligners on one language of XL-WA, beside whichever of SimAlign, NLTK and eflomal are installed.

The statistical ones learn from the words of all three splits, and join their directions by grow-diag-final-and.
"""

import argparse
import importlib.util
import json
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from glossax.alignment import links
from glossax.alignment.links import Links, Pair
from glossax.configs.keys.runs import MBERT
from glossax.workflows.translations.aligners import NEURAL, STATISTICAL, Aligner


def parsed(line: str) -> Links:
    return {(int(i), int(j)) for i, j in (item.split("-") for item in line.split())}


def read(path: Path) -> tuple[list[Pair], list[Links]]:
    rows = [line.split("\t") for line in path.read_text(encoding="utf-8").splitlines()]
    return [(row[0].split(), row[1].split()) for row in rows], [parsed(row[2]) for row in rows]


def with_simalign(pairs: Sequence[Pair], model: str) -> list[Links]:
    import simalign

    aligner = simalign.SentenceAligner(model=model, token_type="bpe", matching_methods="a")
    return [set(aligner.get_word_aligns(*pair)["inter"]) for pair in pairs]


def with_nltk(pairs: Sequence[Pair]) -> list[Links]:
    from nltk.translate import AlignedSent, IBMModel2

    def one_way(way: int) -> list[Links]:
        text = [AlignedSent(*([word.lower() for word in side] for side in pair[::way])) for pair in pairs]
        IBMModel2(text, 5)
        return [{link[::way] for link in one.alignment if None not in link} for one in text]

    return list(map(links.grown, one_way(-1), one_way(1)))


def with_eflomal(pairs: Sequence[Pair]) -> list[Links]:
    import eflomal

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("forward", "backward")]
        sides = ([" ".join(pair[side]) for pair in pairs] for side in range(2))
        aligner = eflomal.Aligner(source_prefix_len=4, target_prefix_len=4)
        aligner.align(*sides, links_filename_fwd=str(paths[0]), links_filename_rev=str(paths[1]))
        return list(map(links.grown, *(map(parsed, path.read_text().splitlines()) for path in paths)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, required=True, help="with train.tsv, dev.tsv and test.tsv")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--model", default=MBERT)
    parser.add_argument("--layers", type=int, nargs="*", default=[8])
    args = parser.parse_args()

    pairs, gold = read(args.folder / f"{args.split}.tsv")
    others = (name for name in ("train", "dev", "test") if name != args.split)
    text = pairs + [pair for name in others for pair in read(args.folder / f"{name}.tsv")[0]]
    systems = {
        f"neural, layer {layer}": lambda layer=layer: Aligner(method=NEURAL, model=args.model, layer=layer).align(pairs)
        for layer in args.layers
    }
    systems["statistical"] = lambda: Aligner(method=STATISTICAL).align(text)
    peers = {
        "simalign": lambda: with_simalign(pairs, args.model),
        "nltk": lambda: with_nltk(text),
        "eflomal": lambda: with_eflomal(text),
    }
    for name, align in (systems | {name: own for name, own in peers.items() if importlib.util.find_spec(name)}).items():
        started = time.perf_counter()
        scores = links.scores(align()[: len(pairs)], gold, gold) | {"seconds": time.perf_counter() - started}
        print(json.dumps({name: {key: round(value, 2) for key, value in scores.items()}}), flush=True)


if __name__ == "__main__":
    main()
