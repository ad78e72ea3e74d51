"""A masked language model with modules for each of several languages. Each has a corpus in `data.train`.

glossax pretrain --config=xmod --config.data.train=wolof/,french/ --workdir=runs/xmod
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.objective("xmod", "mlm")
    config.architecture = "xmod"
    config.data.exponent = 0.7
    return config
