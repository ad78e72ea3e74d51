"""Lottery tickets: prune by magnitude, rewind and train again; then try each language's mask on the others (survey V).

glossax study --config=tickets --config.sources.fr.train=fr.conllu \\
    --config.sources.wo.train=wo.conllu --workdir=runs/tickets
"""

from ml_collections import ConfigDict

from glossax.configs import studies


def get_config() -> ConfigDict:
    return studies.study("tickets")
