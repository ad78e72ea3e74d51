"""Measures training speed on the available device. Weights and text are random, so nothing is downloaded.

It times glossax's real training step in alternation with a large matrix product, which shows the machine's peak rate.
If torch is installed, it also times transformers' `CamembertForMaskedLM` on the same rows, compiled on a GPU.
"""

import argparse
import dataclasses
import functools
import importlib.util
import json
import os

import jax
import jax.numpy as jnp
import numpy as np
import tokenizers
from timing import Turn, rates, spread

from glossax.devices import allocator, hardware, sharding
from glossax.models import families
from glossax.models.arrays import Params
from glossax.models.layers import attention, products
from glossax.models.model import SIZES, Model, new_model
from glossax.tasks.pretraining.mlm import MaskedLanguageModel
from glossax.tasks.registry import TASKS
from glossax.tasks.task import Objective
from glossax.text import packing
from glossax.text.conllu import Sentence
from glossax.text.packing import Arrays
from glossax.text.subwords.tokenizer import Tokenizer
from glossax.train.batches import Batches, Packed
from glossax.train.step import Stepper
from glossax.workflows import settings


def made_up_tokenizer(size: int) -> Tokenizer:
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *map(str, range(5, size))]
    model = tokenizers.models.WordLevel({piece: index for index, piece in enumerate(pieces)}, "<unk>")
    return Tokenizer({"tokenizer.json": tokenizers.Tokenizer(model).to_str().encode()})


def made_up_data(task: str, tokenizer: Tokenizer, pieces: int, row_length: int) -> tuple[Objective, list[Arrays]]:
    rng = np.random.default_rng(0)
    longest = row_length - 2 if task == "mlm" else min(60, row_length - 2)
    texts = [rng.integers(5, tokenizer.size, n) for n in rng.integers(2, longest + 1, 2 * pieces // longest)]
    if task == "mlm":
        return MaskedLanguageModel(tokenizer=tokenizer), [
            {
                "ids": tokenizer.bounded(ids),
                "word_starts": packing.bounded(np.append(True, rng.random(len(ids) - 1) < 0.7), -1, -1),
            }
            for ids in texts
        ]
    sentences = [
        Sentence.from_words(list(map(str, ids)), path="", line_number=0).with_columns(
            {
                "upos": list(map(str, ids % 17)),
                "head": list(map(str, range(len(ids)))),
                "deprel": list(map(str, ids % 40)),
            }
        )
        for ids in texts
    ]
    treebank = TASKS[task].but(labels=TASKS[task].learn_labels(sentences), dropout=0.2)
    return treebank, treebank.encode(sentences, tokenizer, row_length)


def glossax_turn(model: Model, objective: Objective, batches: Batches, steps: int, mesh: jax.sharding.Mesh) -> Turn:
    config = settings.preset("mlm_tune")
    config.data.train = "unused"
    config.train.learning_rate = config.auto.learning_rate
    options = settings.read_settings(config, "pretrain").train
    params = model.params | {"head": objective.init_head(model.config, jax.random.key(1))}
    losses = functools.partial(objective.losses, model.config)
    stepper = Stepper(losses, params, options, steps=10**6, passes=1, mesh=mesh, dtype=model.config.dtype)
    return turn_of_steps(stepper, params, batches, steps)


def turn_of_steps(stepper: Stepper, params: Params, batches: Batches, steps: int) -> Turn:
    advance = stepper.compile(batches.at(1, batches.batch_size))
    state = stepper.initial_state(params)

    def turn() -> float:
        nonlocal state
        pieces = 0
        for step in range(1, steps + 1):
            batch = batches.at(step, batches.batch_size)
            state, _ = advance(state, batch)
            pieces += int((batch["segments"] > 0).sum())
        jax.block_until_ready(state)
        return pieces

    return turn


def product_turn(dtype: str) -> Turn:
    size, repeats = (2048, 16) if jax.default_backend() == "cpu" else (8192, 64)
    matrix = jax.random.normal(jax.random.key(0), (size, size), dtype)
    multiply = jax.jit(
        functools.partial(jnp.dot, precision=products.precision(dtype), preferred_element_type=jnp.float32)
    )

    def turn() -> float:
        for _ in range(repeats):
            product = multiply(matrix, matrix)
        product.block_until_ready()
        return 2 * size**3 * repeats

    return turn


def transformers_turn(model: Model, batches: Batches, steps: int) -> Turn | None:
    """Returns a turn that trains transformers' model on the same rows, or None unless torch can use the one device.

    The peer gets no attention mask, so attention runs across the sequences of a row and padding needs no handling.
    """
    import torch
    import transformers

    device = {"cpu": "cpu", "gpu": "cuda" if torch.cuda.is_available() else None}.get(jax.default_backend())
    if device is None or jax.device_count() > 1:
        return None
    config = transformers.AutoConfig.for_model(**families.write_config(model.config, model.hf_config))
    peer = transformers.AutoModelForMaskedLM.from_config(config).to(device).train()
    if device == "cuda":
        peer.compile()
    optimizer = torch.optim.AdamW(peer.parameters(), lr=1e-5, fused=True)
    dtype = model.config.dtype

    def turn() -> float:
        pieces = 0
        for step in range(1, steps + 1):
            batch = batches.at(step, batches.batch_size)
            labels = np.full(batch["ids"].shape, -100)
            rows, slots = np.nonzero(batch["gold_ids"] != packing.IGNORE)
            labels[rows, batch["picked"][rows, slots]] = batch["gold_ids"][rows, slots]
            with torch.autocast(device, getattr(torch, dtype), enabled=dtype != "float32"):
                ids = torch.tensor(batch["ids"], dtype=torch.long, device=device)
                loss = peer(input_ids=ids, labels=torch.tensor(labels, device=device)).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(peer.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            pieces += int((batch["segments"] > 0).sum())
        loss.item()  # waits for the device
        return pieces

    return turn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=("mlm", "ud"), default="mlm")
    parser.add_argument("--size", choices=SIZES, default="base")
    parser.add_argument(
        "--vocab_size", type=int, help="default: 32,000, or for ud the 2,000 rows that a treebank trains"
    )
    parser.add_argument("--rows", type=int, help="for each device (default: 4 on a CPU, else 64)")
    parser.add_argument("--length", type=int, help="of a row (default: 128 on a CPU, else 512)")
    parser.add_argument("--steps", type=int, help="in a round (default: 2 on a CPU, else 20)")
    parser.add_argument(
        "--precision", choices=("float32", "bfloat16", "float16"), help="default: what a run would choose"
    )
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # leaves torch room on a GPU
    allocator.keep_freed_memory()
    mesh = sharding.make_mesh()
    rows, length, steps = (4, 128, 2) if jax.default_backend() == "cpu" else (64, 512, 20)
    rows, length, steps = (args.rows or rows) * mesh.size, args.length or length, args.steps or steps

    tokenizer = made_up_tokenizer(args.vocab_size or (32_000 if args.task == "mlm" else 2000))
    model = new_model(args.size, tokenizer, length, jax.random.key(0))
    config = dataclasses.replace(model.config, dtype=args.precision or hardware.training_dtype(model.config.width))
    if kernel := attention.fused_kernel(mesh.devices.flat[0], config.dtype, length, config.width // config.heads):
        config = dataclasses.replace(config, kernel=kernel, attention_dropout=0.0)  # as in `camembert_base`
    model = dataclasses.replace(model, config=config)
    objective, segments = made_up_data(args.task, tokenizer, (steps + 20) * rows * length, length)
    batches = Batches(Packed(segments, length, seed=0), objective.finish_row, batch_size=rows, seed=0)

    turns = {"glossax": glossax_turn(model, objective, batches, steps, mesh), "product": product_turn(config.dtype)}
    if args.task == "mlm" and importlib.util.find_spec("torch") and (peer := transformers_turn(model, batches, steps)):
        turns["transformers"] = peer
    measured = rates(turns, args.rounds)

    flops = measured["glossax"] * (config.training_flops(length) + objective.head_flops(config, length))
    report = {
        "devices": hardware.describe(mesh),
        "job": f"{args.task}, {args.size}, {tokenizer.size} pieces, {rows} rows of {length}, {config.dtype}",
        "attention": config.kernel,
        "pieces_per_second": spread(measured["glossax"]),
        "product_gflops_per_device": spread(measured["product"] / 1e9),
        "percent_of_product_rate": spread(100 * flops / (measured["product"] * mesh.size)),
    }
    if peak := hardware.peak_flops(mesh):
        report["mfu"] = spread(100 * flops / peak)
    if "transformers" in measured:
        report["transformers_pieces_per_second"] = spread(measured["transformers"])
        report["times_transformers"] = spread(measured["glossax"] / measured["transformers"])
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
