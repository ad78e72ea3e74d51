"""Runs over models, tasks, seeds and any config keys, with their means and paired differences.

glossax study --config=grid --config.data.train=train.conllu --config.vary.data.max_examples=10,100,1000 \
    --config.seeds=3 --workdir=runs/few_shot
"""

from ml_collections import ConfigDict

from glossax.configs import studies


def get_config() -> ConfigDict:
    return studies.study("grid")
