"""Any label for each word, such as a gloss, a language or a chunk tag.

glossax finetune --config=tag --config.data.train=train.tsv --workdir=runs/tag
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    return common.word_task("tag")
