"""Transfer after groups of layers have been drawn afresh (thesis tables 7.2 and 7.3, figure 7.2).

glossax study --config=random_init --config.layers=1-2,11-12 --config.data.train=en.conllu \
    --config.data.parallel=pud/en_pud.conllu --config.data.test=pud/ --workdir=runs/random_init
"""

from ml_collections import ConfigDict

from glossax.configs import studies


def get_config() -> ConfigDict:
    return studies.cross_lingual("random_init")
