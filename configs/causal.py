"""A decoder that predicts the next piece. With `model`, it continues one such as GPT-2.

glossax pretrain --config=causal --config.data.train=corpus/ --workdir=runs/causal
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    return common.objective("causal")
