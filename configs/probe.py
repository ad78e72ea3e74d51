"""A linear tagger on each hidden state of a frozen model, beside a control task.

glossax study --config=probe --config.data.train=train.conllu --workdir=runs/probe
"""

from ml_collections import ConfigDict

from glossax.configs import studies


def get_config() -> ConfigDict:
    return studies.study("probe", task="pos_probe")
