"""Continue a model on new text (thesis chapter 8). Scores and times are in `docs/results.md`.

glossax pretrain --config=mlm_tune --config.model=SOURCE --config.data.train=text.txt --workdir=runs/tuned
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.pretraining("mlm_tune")
    config.auto.epochs = 20
    config.auto.learning_rate = 5e-5
    return config
