"""Downstream scores and perplexity against the steps of pretraining (thesis figure 5.1).

glossax study --config=checkpoints --config.model=runs/tiny --config.data.train=train.conllu --workdir=runs/steps
"""

from ml_collections import ConfigDict

from glossax.configs import studies


def get_config() -> ConfigDict:
    return studies.study("checkpoints")
