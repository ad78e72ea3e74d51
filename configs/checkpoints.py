"""Downstream scores and perplexity against the steps of pretraining (thesis figure 5.1).

glossax study --config=checkpoints --config.model=runs/tiny --config.data.train=train.conllu --workdir=runs/steps
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from glossax.configs import studies


def get_config() -> ConfigDict:
    config = studies.study("checkpoints")
    config.steps = placeholder(str)
    config.held_out = placeholder(str)
    return config
