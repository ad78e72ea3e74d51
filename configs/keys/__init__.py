"""Every config key, each declared once.

The presets, the checks, what may change on resuming, what names a file, and the manual's tables all follow from these
declarations. To add a key, add it to its group, and run `python -m tests.configs.generate`.
"""

import re
from collections.abc import Iterable

from glossax.configs.keys.key import Key, Kind
from glossax.configs.keys.runs import FINETUNING, JOINT, METHODS, PRETRAINING, RUN, TOKENIZER
from glossax.configs.keys.studies import ADAPT, SOURCES, STUDY, TARGETS
from glossax.configs.keys.training import TRAINING

# What pretraining and fine-tuning share.
SHARED = (*RUN, *TRAINING, *METHODS, *TOKENIZER)

# The sections whose parts the user names, as in `joint.NAME.train`.
NAMED = {"joint": JOINT, "sources": SOURCES, "targets": TARGETS}

ALL = (*SHARED, *PRETRAINING, *FINETUNING, *JOINT, *STUDY, *SOURCES, *TARGETS, *ADAPT)

_BY_NAME = {key.name: key for key in ALL}


def find(name: str) -> Key:
    """The declaration of a key. One that a user's own preset has added is an ordinary value, with no check."""
    general = re.sub(rf"^({'|'.join(NAMED)})\.\w+\.", r"\1.NAME.", name)
    return _BY_NAME.get(general) or Key(name, object, None, "")


def of_kind(names: Iterable[str], *kinds: Kind) -> list[str]:
    """Those of `names` that are of one of these kinds. `pretrain.KEY` is of the same kind as `KEY`."""
    return [name for name in names if find(name.removeprefix("pretrain.")).kind in kinds]
