"""A linear tagger on one hidden state of a frozen model. The study `probe` runs it for each.

glossax finetune --config=pos_probe --config.head.layer=6 --config.data.train=train.conllu --workdir=runs/layer6
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.on_mbert(common.finetuning("pos_probe"))
    config.train.batch_size = 8
    config.auto.epochs = 30
    config.train.eval_every = 200
    config.train.head_learning_rate = 1e-2
    config.train.head_dropout = 0.0
    return config
