"""Tags, features, lemmas and a parser as in the thesis (5.3.1): multilingual BERT, fine-tuned whole.

glossax finetune --config=ud_plain --config.data.train=train.conllu --workdir=runs/ud_plain
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    return common.on_mbert(common.finetuning("ud_plain", "ud"))
