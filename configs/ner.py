"""Named entities. Scores and times are in `docs/results.md`.

glossax finetune --config=ner --config.data.train=train.txt --config.data.dev=dev.txt --workdir=runs/ner
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.word_task("ner")
    config.auto.plain_epochs = 5
    config.auto.learning_rate = 6e-5
    return config
