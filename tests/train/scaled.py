"""Prints the program of a preset's step, from shapes alone. It is a script, since it needs devices of its own.

python -m tests.train.scaled PRESET PLATFORM LAYERS ROWS FSDP TENSOR
"""

import dataclasses
import functools
import sys

import jax
import numpy as np

import glossax
from glossax.devices import sharding
from glossax.models import model
from glossax.models.config import SPLASH, XLA
from glossax.tasks.pretraining.mlm import MaskedLanguageModel
from glossax.text import packing
from glossax.text.subwords.tokenizer import Tokenizer
from glossax.train.step import Stepper
from glossax.workflows.settings import read_settings


def program(preset, platform, layers, rows, fsdp, tensor):
    config = glossax.config(preset)
    config.data.train = "unused"
    settings, mesh = read_settings(config, "pretrain"), sharding.make_mesh(fsdp, tensor)
    assert settings.train.attention_dropout == 0
    tokenizer = Tokenizer.from_pieces([f"p{n}" for n in range(settings.vocab.size - 5)])
    config = model.new_config(settings.model, tokenizer, settings.row_length)
    kernel = SPLASH if platform == "tpu" else XLA
    config = dataclasses.replace(
        config, layers=layers or config.layers, attention_dropout=0, dtype="bfloat16", kernel=kernel
    )
    jax.default_backend = lambda: "tpu"  # which chooses the form of the products

    task = MaskedLanguageModel(tokenizer=tokenizer)
    params = {
        "encoder": config.shapes(),
        "head": jax.eval_shape(lambda: task.init_head(config, jax.random.key(0))),
    }
    segment = {"ids": np.full(9, 7, np.int32), "word_starts": np.ones(9, np.int32)}
    row = task.finish_row(packing.fill_row([segment], settings.row_length), np.random.default_rng(0))
    batch = packing.stack_rows([row | {"seeds": np.uint32(0)}], rows or settings.train.batch_size)
    stepper = Stepper(functools.partial(task.losses, config), params, settings.train, steps=9, passes=2, mesh=mesh)
    lowered = stepper.lower(batch, platform)
    return (lowered if platform == "tpu" else lowered.compile()).as_text()


if __name__ == "__main__":
    print(program(*sys.argv[1:3], *map(int, sys.argv[3:])))
