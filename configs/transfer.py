"""Zero-shot transfer from sources to targets, and how it goes with their similarity (thesis 7.1, 7.6 and 8.4).

glossax study --config=transfer --config.data.train=en.conllu --config.data.parallel=pud/en_pud.conllu \
    --config.data.test=pud/ --workdir=runs/transfer
"""

from ml_collections import ConfigDict

from glossax.configs import studies


def get_config() -> ConfigDict:
    return studies.cross_lingual("transfer")
