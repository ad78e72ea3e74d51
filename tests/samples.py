"""The files, and the small runs on them, that tests share."""

import json
import os
import re
from pathlib import Path

import pytest

import glossax
from glossax.configs.keys.words import TREEBANK_TASKS

ROOT = Path(__file__).parent.parent
INPUTS = ROOT / "tests" / "inputs"
PACKAGE = ROOT / "src" / "glossax"
SAMPLE = PACKAGE / "workflows" / "sample"

# The number of words in each sentence of each awkward CoNLL-U file.
AWKWARD = {
    "01_vanishing_words": [11, 3, 1],
    "02_lookalike_words": [11, 9],
    "03_spaces_and_separators": [6, 6],
    "04_mwt_empty_nodes": [5, 7],
    "05_partial_heads": [3, 4, 3],
    "06_bom_crlf_no_final_blank": [1, 3, 1],
    "07_long": [3, 200, 4, 3],
    "08b_labels_test": [3, 4],
}


def awkward(number):
    (path,) = INPUTS.glob(f"{number}*")
    return path


def real_data(name):
    if "GLOSSAX_DATA" not in os.environ:
        pytest.skip("GLOSSAX_DATA is not set")
    return Path(os.environ["GLOSSAX_DATA"]) / name


def command(name, preset, workdir, keys):
    return [
        name,
        f"--config={preset}",
        f"--workdir={workdir}",
        *(f"--config.{k}={v}" for k, v in keys.items() if v is not None),
    ]


def pretrain_command(workdir, changes=()):
    keys = {
        "data.train": SAMPLE / "raw.txt",
        "data.dev": SAMPLE / "dev.conllu",
        "data.max_length": 32,
        "vocab.size": 400,
        "architecture": "camembert",  # the block of the hub models that it stands in for
        "masking.rate": 0.15,
        "train.batch_size": 8,
        "train.steps": 60,
        "train.eval_every": 20,
        "train.log_every": 1,
    }
    return command("pretrain", "tiny", workdir, keys | dict(changes))


def finetune_command(model, workdir, changes=(), preset="ud"):
    keys = {
        "model": model,
        "data.train": SAMPLE / "train.conllu",
        "data.dev": SAMPLE / "dev.conllu",
        "data.max_length": 32,
        "train.batch_size": 8,
        "train.steps": 60,
        "train.learning_rate": 1e-3,
        "train.eval_every": 20,
        "train.checkpoint_every": 10,
        "train.keep_every": 20,
        "train.log_every": 1,
    }
    if preset in TREEBANK_TASKS:
        keys["segmenter.train"] = False
    return command("finetune", preset, workdir, keys | dict(changes))


def study_command(preset, workdir, changes):
    keys = {
        "data.train": SAMPLE / "train.conllu",
        "data.dev": SAMPLE / "dev.conllu",
        "data.max_length": 32,
        "train.batch_size": 8,
        "train.steps": 60,
        "train.learning_rate": 1e-3,
        "train.eval_every": 60,
    }
    return command("study", preset, workdir, keys | dict(changes))


def load_uncalibrated(source):
    """The model with its own probabilities as its confidences, as transformers gives them."""
    model = glossax.load(source)
    for head in model._runner.model.heads.values():
        head.tables["calibration"] = {}
    return model


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def losses(run):
    return [(line["step"], line["loss"]) for line in metrics(run)]


def results(run):
    return json.loads((run / "results.json").read_text())


def only_message(said):
    """Returns the one line of a command's standard error that does not just say what it read or chose."""
    (message,) = (line for line in said.splitlines() if not re.match(r"\S+: read as |recipe: ", line))
    return message


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def is_tree(heads):
    """One root, which every word reaches."""

    def reaches_root(word):
        for _ in heads:
            word = heads[word - 1]
            if word == 0:
                return True
        return False

    return list(heads).count(0) == 1 and all(map(reaches_root, range(1, len(heads) + 1)))
