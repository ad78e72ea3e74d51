"""A BiLSTM-CRF for entities, over a frozen encoder or, with `model=none`, alone (thesis 5.3.2).

glossax finetune --config=ner_lstm --config.data.train=train.txt --workdir=runs/ner_lstm
"""

from ml_collections import ConfigDict

from glossax.configs import common

BASELINE_OF = ("ner",)


def get_config() -> ConfigDict:
    return common.recurrent(common.finetuning("ner_lstm", "ner", crf=True))
