"""Natural language inference. Scores and times are in `docs/results.md`.

glossax finetune --config=nli --config.data.train=train.tsv --config.data.dev=dev.tsv --workdir=runs/nli
"""

from ml_collections import ConfigDict

from glossax.configs import classify


def get_config() -> ConfigDict:
    config = classify.get_config()
    config.preset = config.task = "nli"
    return config
