"""Checks the device's fast arithmetic against its plain arithmetic, on the same weights and rows.

attention  the fused kernel against XLA's attention; where the device has none, the recomputing stand-in
precision  bfloat16, and float16 with loss scaling, against float32

It prints the relative difference of the losses and the cosine of the gradients, and fails if they are far apart.
"""

import argparse
import dataclasses
import functools
import json
import sys

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from throughput import made_up_data, made_up_tokenizer

from glossax.devices import hardware, sharding
from glossax.models.config import RECOMPUTED, EncoderConfig
from glossax.models.layers import attention
from glossax.models.model import CAMEMBERT, MODERNBERT, SIZES, new_model
from glossax.train import step
from glossax.train.batches import Batches, Packed

ROWS, ROW_LENGTH = 4, 128
MOST_DIFFERENCE, LEAST_COSINE = 0.01, 0.99


def compare(size: str, architecture: str, task: str) -> dict[str, dict[str, float]]:
    tokenizer = made_up_tokenizer(1000)
    model = new_model(size, tokenizer, ROW_LENGTH, jax.random.key(0), architecture)
    objective, segments = made_up_data(task, tokenizer, 2 * ROWS * ROW_LENGTH, ROW_LENGTH)
    batch = Batches(Packed(segments, ROW_LENGTH, 0), objective.finish_row, batch_size=ROWS, seed=0).at(1, ROWS)
    batch = {name: rows[None] for name, rows in batch.items()}
    params = model.params | {"head": objective.init_head(model.config, jax.random.key(1))}

    def computed(config: EncoderConfig) -> tuple[float, np.ndarray]:
        differentiate = step.with_loss_scaling if config.dtype == "float16" else step.loss_and_gradients
        run = jax.jit(functools.partial(differentiate, functools.partial(objective.losses, config)))
        loss, gradients, *_ = run(params, batch)
        return float(loss), np.asarray(ravel_pytree(gradients)[0], np.float64)

    plain = dataclasses.replace(model.config, attention_dropout=0.0)
    fast = {dtype: dataclasses.replace(plain, dtype=dtype) for dtype in ("bfloat16", "float16")}
    dtype = hardware.training_dtype(plain.width)
    kernel = attention.fused_kernel(jax.devices()[0], dtype, ROW_LENGTH, plain.head_size) or RECOMPUTED
    fast[f"{kernel} attention, {dtype}"] = dataclasses.replace(plain, dtype=dtype, kernel=kernel)

    found = {}
    loss, gradient = computed(plain)
    for name, config in fast.items():
        other_loss, other = computed(config)
        cosine = gradient @ other / (np.linalg.norm(gradient) * np.linalg.norm(other))
        found[f"{architecture} {task}, {name}"] = {"difference": abs(other_loss / loss - 1), "cosine": float(cosine)}
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", choices=SIZES, default="small")
    parser.add_argument("--architecture", choices=(CAMEMBERT, MODERNBERT), default=CAMEMBERT)
    parser.add_argument("--task", choices=("mlm", "ud"), default="mlm")
    args = parser.parse_args()

    sharding.make_mesh()
    found = compare(args.size, args.architecture, args.task)
    print(json.dumps(found))
    if not all(one["difference"] < MOST_DIFFERENCE and one["cosine"] > LEAST_COSINE for one in found.values()):
        sys.exit("the fast arithmetic differs from the plain")


if __name__ == "__main__":
    main()
