"""The keys that presets share. `docs/configuration.md` describes each."""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

MBERT = "google-bert/bert-base-multilingual-cased"


def _run(preset: str, task: str) -> ConfigDict:
    return ConfigDict(
        {
            "preset": preset,
            "task": task,
            "model": MBERT,
            "tokenizer": placeholder(str),
            "seed": 0,
            "data": {"train": placeholder(str), "dev": placeholder(str), "test": placeholder(str), "max_length": 128},
            "vocab": {"size": 4000, "algorithm": "bpe", "coverage": 1.0, "sample_lines": 1_000_000},
            "train": {
                "batch_size": 4,
                "steps": placeholder(int),
                "epochs": placeholder(float),
                "learning_rate": 1e-4,
                "head_learning_rate": placeholder(float),
                "warmup": 0.1,
                "weight_decay": 0.01,
                "beta2": 0.98,
                "clip_norm": 1.0,
                "dropout": placeholder(float),
                "precision": "auto",
                "accumulation": placeholder(int),
                "remat": False,
                "eval_every": placeholder(int),
                "patience": placeholder(int),
                "checkpoint_every": placeholder(int),
                "keep_every": placeholder(int),
                "log_every": 10,
            },
            "mesh": {"fsdp": 1, "tensor": 1},
        }
    )


def pretraining(preset: str) -> ConfigDict:
    config = _run(preset, "mlm")
    config.data.max_bytes = placeholder(int)
    config.masking = ConfigDict({"rate": 0.15, "whole_word": True})
    return config


def finetuning(preset: str) -> ConfigDict:
    config = _run(preset, preset)
    config.data.max_examples = placeholder(int)
    config.data.folds = placeholder(int)
    config.data.fold = 0
    config.train.epochs = 10
    config.train.learning_rate = 1.2e-4
    config.train.head_learning_rate = 1.5e-3
    config.train.head_dropout = 0.2
    return config
