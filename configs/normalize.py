"""Lexical normalisation by ranking candidates. Scores and times are in `docs/results.md`.

glossax finetune --config=normalize --config.data.train=train.norm --workdir=runs/normalize
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.finetuning("normalize")
    config.auto.epochs = 3
    config.auto.learning_rate = 3e-5
    config.train.head_learning_rate = 3e-3
    return config
