"""Every config key, each declared once.

These declarations determine the presets, the validation, which keys may change on resuming, which keys name files, and
the tables in docs/configuration.md. To add a key, add it to its group, and run `python -m tests.configs.generate`.
"""

import re
from collections.abc import Iterable

from glossax.configs.keys.finetuning import FINETUNING, JOINT
from glossax.configs.keys.key import Key, Kind
from glossax.configs.keys.methods import METHODS
from glossax.configs.keys.pretraining import PRETRAINING, TOKENIZER
from glossax.configs.keys.runs import RUN
from glossax.configs.keys.studies import ADAPT, DISTILL, SOURCES, STUDY, TARGETS
from glossax.configs.keys.training import TRAINING
from glossax.configs.keys.words import WORDS

# The keys that pretraining and fine-tuning share.
SHARED = (*RUN, *TRAINING, *METHODS, *TOKENIZER)

# The config sections whose entries the user names, as in `joint.NAME.train`.
NAMED = {"joint": JOINT, "sources": SOURCES, "targets": TARGETS}

ALL = (*SHARED, *PRETRAINING, *FINETUNING, *WORDS, *JOINT, *STUDY, *SOURCES, *TARGETS, *ADAPT, *DISTILL)

_BY_NAME = {key.name: key for key in ALL}


def find(name: str) -> Key:
    """Returns the declaration of a key. A key added by a user's own preset is an ordinary value, with no validation."""
    general = re.sub(rf"^({'|'.join(NAMED)})\.\w+\.", r"\1.NAME.", name)
    return _BY_NAME.get(general) or Key(name, object, None, "")


def of_kind(names: Iterable[str], *kinds: Kind) -> list[str]:
    """Returns the keys in `names` that are of one of these kinds. `pretrain.KEY` is of the same kind as `KEY`."""
    return [name for name in names if find(name.removeprefix("pretrain.")).kind in kinds]
