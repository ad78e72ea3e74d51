"""Tasks and presets that other packages declare as entry points. Each is imported only when it is needed."""

import functools
import importlib
import importlib.metadata
import sys
from types import ModuleType

from glossax.messages import UserError

TASK_GROUP = "glossax.tasks"
PRESET_GROUP = "glossax.presets"


def names(group: str) -> list[str]:
    return sorted(_declared(group, tuple(sys.path)).names)


def find_module(group: str, name: str, is_built_in: bool) -> ModuleType | None:
    """The module that an installed package declares under this name, or None. A name with two owners is refused."""
    entries = list(_declared(group, tuple(sys.path)).select(name=name))
    if not entries:
        return None
    owners = [entry.dist.name if entry.dist else entry.value for entry in entries]
    if is_built_in:
        owners.insert(0, "glossax")
    if len(owners) > 1:
        raise UserError(
            f"the packages {' and '.join(owners)} each have a {name!r} in {group}; "
            f"rename the entry point of {owners[-1]}, or uninstall it"
        )
    try:
        return importlib.import_module(entries[0].module)
    except ImportError as error:
        raise UserError(
            f"{name!r} in {group} comes from the package {owners[0]}, which cannot be imported ({error}); "
            "repair or uninstall that package"
        ) from error


@functools.lru_cache(8)
def _declared(group: str, search_path: tuple[str, ...]) -> importlib.metadata.EntryPoints:
    """Cached for each `sys.path`, since it reads a file of every package, and a study asks thousands of times."""
    return importlib.metadata.entry_points(group=group)
