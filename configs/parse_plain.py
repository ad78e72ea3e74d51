"""A biaffine parser as in the thesis (5.3.1): multilingual BERT, fine-tuned whole.

glossax finetune --config=parse_plain --config.data.train=train.conllu --workdir=runs/parse_plain
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    return common.on_mbert(common.finetuning("parse_plain", "parse"))
