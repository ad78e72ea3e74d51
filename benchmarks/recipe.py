"""Times the steps of the frozen recipe, which is the default for `ud`, beside the same network in PyTorch.

Both train one network on the same sentences, with random vectors in place of an encoder's. glossax packs them into
rows and exchanges subtrees. The peer groups them by length, and is left out if torch is not installed.
"""

import argparse
import dataclasses
import functools
import importlib.util
import json
import os
from pathlib import Path

import jax
import numpy as np
from throughput import made_up_tokenizer, turn_of_steps
from timing import rates, spread

from glossax.configs.keys.words import FROZEN
from glossax.devices import allocator, hardware, sharding
from glossax.models.model import new_config
from glossax.tasks.features import layers
from glossax.text import conllu
from glossax.train.batches import Batches, Packed
from glossax.train.step import Stepper
from glossax.workflows.defaults import Defaults
from glossax.workflows.training import datasets, recipes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--treebank", type=Path, required=True)
    parser.add_argument("--width", type=int, default=recipes.NETWORK["head.width"], help="of the BiLSTM")
    parser.add_argument("--steps", type=int, default=20, help="in a round")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leaves torch room on a GPU
    allocator.keep_freed_memory()
    keys = recipes.VALUES[FROZEN] | recipes.NETWORK | {recipes.KEY: FROZEN, "head.width": args.width}
    settings = Defaults().resolve("ud", keys | {"data.train": str(args.treebank)})
    tokenizer, options, row_length = made_up_tokenizer(8), settings.train, settings.row_length
    config = dataclasses.replace(new_config("base", tokenizer, row_length), dtype=hardware.training_dtype(args.width))

    sentences, task = conllu.read(args.treebank), datasets.declare(settings)[0].reader
    task = task.but(labels=task.learn_labels(sentences)).fit(sentences, tokenizer)
    rng, shape = np.random.default_rng(0), (len(layers.groups(config.layers)), config.width)
    words = [tuple(task.words(sentence)) for sentence in sentences]
    task = task.but(vectors={own: rng.standard_normal((1 + len(own), *shape)).astype(np.float16) for own in words})
    segments = task.encode(sentences, tokenizer, row_length)
    task = task.with_segments(segments)

    mesh = sharding.narrowed(sharding.make_mesh(), 1)
    batches = Batches(Packed(segments, row_length, 0), task.finish_row, batch_size=options.batch_size, seed=0)
    params, losses = {"head": task.init_head(config, jax.random.key(0))}, functools.partial(task.losses, config)
    stepper = Stepper(losses, params, options, steps=10**6, passes=1, mesh=mesh, dtype=config.dtype)
    turns = {"glossax": turn_of_steps(stepper, params, batches, args.steps)}
    if importlib.util.find_spec("torch") and jax.default_backend() != "tpu":
        import recipe_peer

        counts = {name: len(labels) for name, labels in task.labels.items()}
        step_words = options.batch_size * row_length
        turns["pytorch"] = recipe_peer.turn(segments, counts, args.width, config.dtype, step_words, args.steps)
    measured = rates(turns, args.rounds)

    report = {"devices": hardware.describe(mesh), "precision": config.dtype}
    report |= {f"{name}_words_per_second": spread(own) for name, own in measured.items()}
    if "pytorch" in measured:
        report["times_pytorch"] = spread(measured["glossax"] / measured["pytorch"])
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
