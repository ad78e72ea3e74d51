"""Another name for `tiny`.

glossax pretrain --config=tiny_modern --config.data.train=corpus/ --workdir=runs/tiny
"""

from ml_collections import ConfigDict

from glossax.configs import tiny


def get_config() -> ConfigDict:
    config = tiny.get_config()
    config.preset = "tiny_modern"
    return config
