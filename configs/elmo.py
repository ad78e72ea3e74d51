"""LSTMs over spelled words, which predict the next word and the previous one.

glossax pretrain --config=elmo --config.data.train=corpus/ --workdir=runs/elmo
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.objective("elmo")
    config.data.max_length = 64
    config.auto.learning_rate = 3e-3
    return config
