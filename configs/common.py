"""The keys that presets share. `docs/configuration.md` describes each."""

from collections.abc import Callable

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
            "architecture": placeholder(str),
            "transliteration": placeholder(str),
            "random_init": placeholder(str),
            "drop_layers": placeholder(str),
            "freeze": placeholder(str),
            "adapter": {"width": placeholder(int)},
            "lora": {"rank": placeholder(int)},
            "seed": 0,
            "data": _strings("train", "dev", "test") | {"max_length": 128, "group_copies": True},
            # What a run goes by when `train` has no length or no rate.
            "auto": {"epochs": 10.0, "min_steps": 100, "learning_rate": 1.2e-4},
            "vocab": {
                "size": 4000,
                "algorithm": "bpe",
                "coverage": 1.0,
                "sample_lines": 1_000_000,
                "add": placeholder(int),
                "trim": placeholder(str),
            },
            "train": {
                "batch_size": 4,
                "steps": placeholder(int),
                "epochs": placeholder(float),
                "optimizer": "adamw",
                "learning_rate": placeholder(float),
                "head_learning_rate": placeholder(float),
                "warmup": 0.1,
                "min_warmup_steps": placeholder(int),
                "weight_decay": 0.01,
                "beta2": 0.98,
                "clip_norm": 1.0,
                "dropout": placeholder(float),
                "attention_dropout": placeholder(float),
                "fused_attention": True,
                "precision": "auto",
                "accumulation": placeholder(int),
                "remat": False,
                "eval_every": placeholder(int),
                "patience": placeholder(int),
                "checkpoint_every": placeholder(int),
                "checkpoint_minutes": 20.0,
                "keep_every": placeholder(int),
                "log_every": 10,
            },
            "mesh": {"fsdp": 1, "tensor": 1},
        }
    )


def pretraining(preset: str) -> ConfigDict:
    config = _run(preset, "mlm")
    config.data.columns = placeholder(str)
    config.data.cache = placeholder(str)
    config.data.max_bytes = placeholder(int)
    config.data.exponent = placeholder(float)
    config.masking = ConfigDict({"rate": 0.15, "whole_word": True, "vocabulary": "all"})
    config.parallel = ConfigDict(_strings("source", "target") | {"tlm": 1.0, "alignment": 0.0})
    return config


def finetuning(preset: str, task: str | None = None, **head: bool | float | str) -> ConfigDict:
    config = _run(preset, task or preset)
    config.head = ConfigDict(head)
    # With no pretraining, ModernBERT's block learns to parse far more slowly.
    config.architecture = "camembert"
    config.fast = False
    config.grow_head = True
    config.joint = ConfigDict()
    config.data.columns = placeholder(str)
    config.data.max_examples = placeholder(int)
    config.data.max_dev_examples = placeholder(int)
    config.data.dev_share = placeholder(float)
    config.data.folds = placeholder(int)
    config.data.fold = 0
    config.train.head_learning_rate = 1.5e-3
    config.train.head_dropout = 0.2
    return config


def recurrent(config: ConfigDict) -> ConfigDict:
    """A word task's config, changed to train a BiLSTM over the frozen encoder. A row then holds words."""
    config.head.lstm = True
    config.data.max_length = 64
    config.train.batch_size = 8
    config.auto.epochs = 40
    config.train.head_learning_rate = 3e-3
    config.train.head_dropout = 0.33
    config.train.warmup = 0.03
    config.train.clip_norm = 5.0
    return config


def _strings(*keys: str) -> dict[str, object]:
    return {key: placeholder(str) for key in keys}


# The sections whose parts the user names, and the keys under each `SECTION.NAME`.
NAMED: dict[str, Callable[[], ConfigDict]] = {
    "joint": lambda: ConfigDict(
        _strings("task", "train", "dev", "test", "columns") | {"weight": 1.0, "own_head": False}
    ),
    "sources": lambda: ConfigDict(_strings("task", "train", "dev", "test", "columns", "language", "parallel")),
    "targets": lambda: ConfigDict(_strings("task", "test", "columns", "language", "parallel")),
}
