"""The config presets. Each module's `get_config` returns an ml-collections ConfigDict. Presets hold only data."""

import importlib
import pkgutil
from types import ModuleType

from glossax import plugins
from glossax.messages import UserError

_SHARED = ("common", "keys", "studies")
_NOT_TASKS = {
    "pretrain": (
        *("tiny", "tiny_modern", "small", "camembert_base", "camembert_large", "mlm_tune"),
        *("electra", "next_sentence", "xmod", "bytes", "canine", "pixel", "causal", "spans", "elmo", "context2vec"),
    ),
    "adapt": ("adapt",),
    "distill": ("distill",),
    "study": (
        "grid",
        "transfer",
        "random_init",
        "checkpoints",
        "probe",
        "tickets",
        "benchmark",
        "typology",
        "chapter7",
    ),
}

# The command that each preset is for. Any module that is not named above is a preset of `finetune`.
PRESETS = {name: command for command, names in _NOT_TASKS.items() for name in names}
PRESETS |= {name: "finetune" for _, name, _ in pkgutil.iter_modules(__path__) if name not in (*PRESETS, *_SHARED)}
_BUILT_IN = frozenset(PRESETS)
PRESETS |= {name: "finetune" for name in plugins.names(plugins.PRESET_GROUP) if name not in _BUILT_IN}


def preset_module(name: str) -> ModuleType:
    """Returns the module of a preset in `PRESETS`, from this folder or from another package."""
    module = plugins.find_module(plugins.PRESET_GROUP, name, is_built_in=name in _BUILT_IN)
    if module is None:
        return importlib.import_module(f"{__name__}.{name}")
    if not hasattr(module, "get_config"):
        raise UserError(f"the entry point of the preset {name} names {module.__name__}, which has no get_config")
    return module


def presets_of(command: str) -> list[str]:
    return [preset for preset, owner in PRESETS.items() if owner == command]


def baselines() -> dict[str, str]:
    """Returns, for each task, the preset that trains it with no encoder. Such a preset lists tasks in `BASELINE_OF`."""
    found: dict[str, str] = {}
    for preset in presets_of("finetune"):
        found |= dict.fromkeys(vars(preset_module(preset)).get("BASELINE_OF", ()), preset)
    return found
