"""A small student of a fine-tuned model. Scores and times are in `docs/results.md`.

glossax distill --config.teacher=runs/ud --config.data.train=train.conllu --config.data.raw=text.txt \\
    --workdir=runs/small
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from glossax.configs import common, keys, studies


def get_config() -> ConfigDict:
    """Keys that are unset have the value of the preset of the teacher's task, or one that suits a student."""
    config = studies.unset("finetune", without=["preset", "task", "seed", "joint", "segmenter", "prune"])
    config.update({"preset": "distill", "task": placeholder(str), "seed": 0})
    config.update(common.declared(keys.DISTILL))
    return config
