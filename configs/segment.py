"""A segmenter alone, which finds sentences, tokens and words. Scores and times are in `docs/results.md`.

glossax finetune --config=segment --config.data.train=train.conllu --workdir=runs/segmenter
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.finetuning("segment")
    config.model = "none"
    config.data.max_length = 128  # characters
    config.train.batch_size = 8
    config.auto.epochs = 3  # of the sentences in up to ten orders
    config.auto.min_steps = 400
    config.train.head_learning_rate = 6e-3
    config.train.head_dropout = 0.35
    config.train.clip_norm = 1.0
    return config
