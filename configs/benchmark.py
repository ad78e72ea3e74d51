"""Several models on a suite of tasks and languages, scored as XTREME scores them (survey IV-G and V).

glossax study --config=benchmark --config.suite=suite/ --config.speakers=speakers.tsv --workdir=runs/benchmark
"""

from ml_collections import ConfigDict

from glossax.configs import studies


def get_config() -> ConfigDict:
    return studies.cross_lingual("benchmark", task=None)
