"""Four layers of width 256, for one GPU or a night on a laptop.

glossax pretrain --config=small --config.data.train=corpus/ --workdir=runs/small
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.pretraining("small")
    config.model = "small"
    config.vocab.size = 8000
    config.masking.rate = 0.3
    config.train.batch_size = 32
    config.train.steps = 20_000
    config.train.learning_rate = 1e-3
    return config
