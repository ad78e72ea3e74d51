"""A rough estimate of a study's arithmetic and time. It uses no device, since the study's own process must not."""

import dataclasses
import functools
import time

import numpy as np

from glossax.configs.keys.words import FROZEN
from glossax.devices import catalogue
from glossax.messages import duration
from glossax.models.backbone import Backbone
from glossax.models.config import EncoderConfig
from glossax.tasks.registry import find_task
from glossax.tasks.task import TrainingScope
from glossax.workflows import planning
from glossax.workflows.settings import Settings, Values, section_of
from glossax.workflows.training import recipes
from glossax.workflows.training.start import parts

BYTES_A_PIECE = 3.5  # multilingual vocabularies have about 2.5 to 4.5

_BYTES_A_WORD = 6
_BILSTM_FLOPS = 6e7  # for a word of a parser's head, at the usual width
_MOST_WORDS = max(recipes.CPU_WORDS.values())

_SHARE_OF_PRODUCT_RATE = 0.6


def of_training(run: Settings, config: Backbone, text_bytes: float) -> float:
    """Returns the FLOP of a run's encoder and BiLSTMs. `text_bytes` is the size of its training text."""
    if run.values.get(recipes.KEY) == FROZEN:
        return of_reading(config, text_bytes) + _of_bilstms(run.values, text_bytes / _BYTES_A_WORD)
    run, epoch = planning.filled(run), text_bytes / BYTES_A_PIECE
    values, step = run.values, run.train.batch_size * run.row_length
    if isinstance(config, EncoderConfig):
        config = dataclasses.replace(config, layers=config.layers - len(parts.dropped_layers(values, config.layers)))
    if run.command == "finetune":
        task = find_task(values["task"]).but(options=section_of(values, "head"))
        if task.trains == TrainingScope.HEAD:
            return of_reading(config, text_bytes)
    usual = max((values["auto.epochs"] or 0) * epoch, (values["auto.min_steps"] or 0) * step)
    pieces = (values["train.steps"] or 0) * step or (values["train.epochs"] or 0) * epoch or usual
    return float(pieces * config.training_flops(run.row_length))


def _of_bilstms(values: Values, words: float) -> float:
    """An ensemble's length depends on the device, so this takes that of the fastest CPU."""
    epochs = values["train.epochs"] or recipes.VALUES[FROZEN]["auto.epochs"]
    read = words * epochs * (values["head.members"] or recipes.MOST_MEMBERS)
    return _BILSTM_FLOPS * (read if values["train.epochs"] and values["head.members"] else min(read, _MOST_WORDS))


def of_reading(config: Backbone, text_bytes: float) -> float:
    return text_bytes / BYTES_A_PIECE * config.training_flops(128) / 3


def describe(flops: float) -> str:
    chip = catalogue.find("a100").chip
    assert chip
    here = duration(flops / (_SHARE_OF_PRODUCT_RATE * _product_rate()))
    there = duration(flops / (planning.UTILISATION * chip.teraflops * 1e12))
    return (
        f"cost: about {flops / 1e12:,.1f} TFLOP, or {here} on this machine's CPU and {there} on an A100, "
        "besides starting and scoring"
    )


@functools.cache
def _product_rate() -> float:
    matrix, times = np.ones((768, 768), np.float32), []
    for _ in range(5):
        started = time.perf_counter()
        np.dot(matrix, matrix)
        times.append(time.perf_counter() - started)
    return 2 * len(matrix) ** 3 / min(times)
