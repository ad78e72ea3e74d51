"""A biaffine dependency parser.

glossax finetune --config=parse --config.data.train=train.conllu --workdir=runs/parse
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    return common.word_task("parse")
