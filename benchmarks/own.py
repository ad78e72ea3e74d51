"""The measurements for `commands.py` that need JAX. They run in a separate process, which frees the GPU on exit."""

import json
import sys
import time
from pathlib import Path

import jax
from throughput import product_turn
from timing import rates

import glossax
from glossax.devices import hardware
from glossax.devices.hardware import default_dtype
from glossax.models import huggingface
from glossax.text import conllu
from glossax.workflows import model_sources


def machine(model: str) -> dict[str, object]:
    config = huggingface.load_config(model_sources.find_model(model).folder)
    precisions = {"training": hardware.training_dtype(config.width), "prediction": default_dtype()}
    return {
        "device": jax.devices()[0].device_kind,
        "precision": precisions,
        "flops_a_piece": config.training_flops(128),
    }


def device() -> dict[str, object]:
    return {"platform": jax.default_backend(), "kind": jax.devices()[0].device_kind, "count": jax.device_count()}


def product_rate(precision: str) -> float:
    return float(rates({"": product_turn(precision)}, 2)[""].max())


def prediction_rate(model: str, treebank: str) -> float:
    sentences = [sentence.words for sentence in conllu.iterate(Path(treebank))]
    loaded = glossax.load(model)
    loaded.predict(sentences)
    start = time.perf_counter()
    loaded.predict(sentences)
    seconds = time.perf_counter() - start
    return sum(len(pieces.ids) + 2 for pieces in model_sources.find_tokenizer(model).encode_words(sentences)) / seconds


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (device, machine, product_rate, prediction_rate)}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))
