"""A tagger for the UPOS column, whatever labels it holds.

glossax finetune --config=pos --config.data.train=train.conllu --workdir=runs/pos
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    return common.word_task("pos")
