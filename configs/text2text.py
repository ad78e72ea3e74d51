"""From a text to another, as in transliteration. By default, a new encoder-decoder that reads and writes bytes.

glossax finetune --config=text2text --config.data.train=pairs.tsv --workdir=runs/text2text
"""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from glossax.configs import common


def get_config() -> ConfigDict:
    config = common.finetuning("text2text")
    config.model = "tiny"
    config.architecture = placeholder(str)
    config.vocab.algorithm = "bytes"
    config.data.max_length = 256
    config.auto.learning_rate = 1e-4
    config.auto.min_steps = 1000
    config.train.head_learning_rate = placeholder(float)  # the head is the decoder
    return config
