"""A masked language model that reads the bytes of UTF-8.

glossax pretrain --config=bytes --config.data.train=corpus/ --workdir=runs/bytes
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.objective("bytes", "mlm")
    config.vocab.algorithm = "bytes"
    config.data.max_length = 256
    config.auto.batch_size = 8
    return config
