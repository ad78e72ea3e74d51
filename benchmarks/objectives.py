"""Pretrains a tiny model by each objective for the same time, and fine-tunes each as a tagger and parser.

python benchmarks/objectives.py --text=wolof/ --train=train.conllu --dev=dev.conllu --workdir=runs/objectives
"""

import argparse
import json
from pathlib import Path

import equal_time

import glossax

# A preset, and how the run differs from it.
RUNS = {
    "mlm": ("tiny", {}),
    "electra": ("electra", {}),
    "next_sentence": ("next_sentence", {}),
    "static_masks": ("tiny", {"masking.static": True}),
    "masked_spans": ("tiny", {"masking.spans": True}),
    "causal": ("causal", {}),
    "spans": ("spans", {}),
    "elmo": ("elmo", {}),
    "context2vec": ("context2vec", {}),
    "deberta": ("tiny", {"architecture": "deberta-v2"}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("text", "train", "dev", "workdir"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--minutes", type=float, default=7)
    parser.add_argument("--runs", nargs="+", choices=RUNS, default=list(RUNS))
    args = parser.parse_args()

    for name in args.runs:
        (preset, keys), folder = RUNS[name], Path(args.workdir, name)
        with glossax.quiet():
            pretrained = equal_time.train(preset, keys | {"data.train": args.text}, args.minutes, folder)
            tuning = {"model": str(folder), "data.train": args.train, "data.dev": args.dev, "train.epochs": 6.0}
            tuning |= {"train.learning_rate": 1e-3, "train.eval_every": 10_000}
            config = equal_time.config_of("ud_plain", tuning)
            tuned = glossax.finetune(config, f"{folder}-parser")
        print(
            json.dumps({"run": name, "steps": pretrained["steps"], "held_out": pretrained["dev"], "dev": tuned["dev"]}),
            flush=True,
        )


if __name__ == "__main__":
    main()
