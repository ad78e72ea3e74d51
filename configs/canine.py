"""An encoder of characters, which predicts the subwords of masked words.

glossax pretrain --config=canine --config.data.train=corpus/ --workdir=runs/canine
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.objective("canine")
    config.data.max_length = 256
    config.auto.batch_size = 8
    config.masking.rate = 0.25
    return config
