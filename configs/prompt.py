"""Classifies by asking a language model which label is likeliest. By default, nothing is trained.

glossax finetune --config=prompt --config.data.train=topics.csv --workdir=runs/prompt
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.finetuning("prompt")
    config.model = "google/flan-t5-base"
    config.data.max_length = 256
    config.auto.epochs = 3
    config.train.head_learning_rate = 0.1
    return config
