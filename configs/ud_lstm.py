"""A BiLSTM under the heads of `ud`, over a frozen encoder or, with `model=none`, alone (thesis 5.3.2).

glossax finetune --config=ud_lstm --config.data.train=train.conllu --workdir=runs/ud_lstm
"""

from ml_collections import ConfigDict

from glossax.configs import common

BASELINE_OF = ("ud", "pos", "parse")


def get_config() -> ConfigDict:
    return common.recurrent(common.finetuning("ud_lstm", "ud"))
