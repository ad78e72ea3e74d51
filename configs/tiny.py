"""Two layers of width 128, for a laptop. Scores and times are in `docs/results.md`.

glossax pretrain --config=tiny --config.data.train=corpus/ --workdir=runs/tiny
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.pretraining("tiny")
    config.model = "tiny"
    config.masking.rate = 0.3
    config.train.batch_size = 16
    config.train.steps = 6800
    config.train.learning_rate = 2e-3
    return config
