"""Presets: each module's `get_config` returns an ml-collections ConfigDict. Data only."""

import pkgutil

_SHARED = ("common", "keys", "studies")
_NOT_TASKS = {
    "pretrain": ("tiny", "tiny_modern", "small", "camembert_base", "camembert_large", "mlm_tune"),
    "adapt": ("adapt",),
    "study": ("grid", "transfer", "random_init", "checkpoints", "probe", "chapter7"),
}

# The command that each preset is for. Any module that is not named above is a preset of `finetune`.
PRESETS = {name: command for command, names in _NOT_TASKS.items() for name in names}
PRESETS |= {name: "finetune" for _, name, _ in pkgutil.iter_modules(__path__) if name not in (*PRESETS, *_SHARED)}


def presets_of(command: str) -> list[str]:
    return [preset for preset, owner in PRESETS.items() if owner == command]
