"""Find the pieces that a small generator has replaced.

glossax pretrain --config=electra --config.data.train=corpus/ --workdir=runs/electra
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.objective("electra")
    config.masking.rate = 0.25
    return config
