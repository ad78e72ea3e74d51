"""Lexical normalisation as in chapter 6 of the thesis. Scores and times are in `docs/results.md`.

glossax finetune --config=normalize_thesis --config.data.train=train.norm --workdir=runs/normalize_thesis
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.on_mbert(common.finetuning("normalize_thesis"))
    config.auto.epochs = 10
    config.auto.learning_rate = 7e-5
    config.train.head_learning_rate = 2e-4
    config.train.head_dropout = 0.0
    return config
