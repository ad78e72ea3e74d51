"""An encoder-decoder that fills in hidden spans. With `model`, it continues one such as T5.

glossax pretrain --config=spans --config.data.train=corpus/ --workdir=runs/spans
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    return common.objective("spans")
