"""Masked language modelling, and BERT's prediction of whether one text follows another.

glossax pretrain --config=next_sentence --config.data.train=corpus/ --workdir=runs/next_sentence
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.objective("next_sentence")
    config.masking.rate = 0.3
    return config
