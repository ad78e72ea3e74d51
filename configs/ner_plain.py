"""Named entities as in the thesis (5.3.1): multilingual BERT, fine-tuned whole.

glossax finetune --config=ner_plain --config.data.train=train.txt --workdir=runs/ner_plain
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.on_mbert(common.finetuning("ner_plain", "ner"))
    config.auto.epochs = 5
    config.auto.learning_rate = 6e-5
    return config
