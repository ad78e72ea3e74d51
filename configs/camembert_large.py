"""CamemBERT with 24 layers of width 1,024 (thesis 5.7). The thesis gives one recipe for both sizes.

glossax pretrain --config=camembert_large --config.data.train=corpus/ --workdir=runs/camembert_large
"""

from ml_collections import ConfigDict

from glossax.configs import camembert_base


def get_config() -> ConfigDict:
    config = camembert_base.get_config()
    config.preset = "camembert_large"
    config.model = "large"
    return config
