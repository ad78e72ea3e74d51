"""Tags, features, lemmas and a parser on one encoder. Scores and times are in `docs/results.md`.

glossax finetune --config=ud --config.data.train=train.conllu --config.data.dev=dev.conllu --workdir=runs/ud
"""

from ml_collections import ConfigDict

from glossax.configs import common


def get_config() -> ConfigDict:
    return common.word_task("ud")
