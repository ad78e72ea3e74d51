"""An encoder of drawn text, which redraws hidden patches.

glossax pretrain --config=pixel --config.data.train=corpus/ --workdir=runs/pixel
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.objective("pixel")
    config.masking.rate = 0.25
    return config
