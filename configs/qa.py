"""Extractive question answering. Scores and times are in `docs/results.md`.

glossax finetune --config=qa --config.data.train=train.json --config.data.dev=dev.json --workdir=runs/qa
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.finetuning("qa")
    config.data.max_length = 384
    config.auto.batch_size = 4
    config.auto.epochs = 2
    config.auto.learning_rate = 7e-5
    config.train.head_learning_rate = 5e-4
    config.train.head_dropout = 0.0
    return config
