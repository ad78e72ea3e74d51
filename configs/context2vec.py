"""LSTMs over spelled words, which predict a word from both sides.

glossax pretrain --config=context2vec --config.data.train=corpus/ --workdir=runs/context2vec
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.objective("context2vec")
    config.data.max_length = 64
    config.auto.learning_rate = 3e-3
    return config
