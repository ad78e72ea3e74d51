"""What a model knows of languages' typology and morphology, and which of them to transfer from (survey V).

glossax study --config=typology --config.texts=pud/ --config.wals=wals/cldf/ --workdir=runs/typology
"""

from ml_collections import ConfigDict

from glossax.configs import common, keys


def get_config() -> ConfigDict:
    """It trains nothing, so it has none of a run's keys but `model` and `seed`."""
    own = common.declared([key for key in keys.STUDY if key.only_for], "typology")
    return ConfigDict(own | {"preset": "typology", "study": "typology", "model": common.MBERT, "seed": 0})
