"""From an unseen language to its best model. Scores and times are in `docs/results.md`.

glossax adapt --config.data.train=train.conllu --config.data.raw=text.txt --workdir=runs/adapted
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from glossax.configs import common, keys, studies


def get_config() -> ConfigDict:
    """Keys that are unset have the value of the task's preset, or one that `adapt` chooses."""
    config = studies.unset("finetune", without=["preset", "task", "model", "seed", "tokenizer", "architecture"])
    config.update({"preset": "adapt", "task": "ud", "model": placeholder(str), "seed": 0})
    config.update(common.declared(keys.ADAPT))
    tuning = studies.unset("pretrain", without=[])
    config.pretrain = ConfigDict({key: tuning[key] for key in ("train", "masking", "parallel")})
    return config
