"""A label for each text, or for each pair of texts.

glossax finetune --config=classify --config.data.train=reviews.csv --workdir=runs/classify
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.finetuning("classify")
    config.auto.epochs = 3
    # In fewer steps at the full rate, a base-size encoder may never get beyond the majority label.
    config.auto.min_steps = 600
    config.auto.learning_rate = 5e-5
    config.train.head_learning_rate = 2e-4
    config.train.head_dropout = 0.1
    return config
