"""Finds an objective of pretraining by name."""

import importlib
import pkgutil

from glossax.messages import UserError
from glossax.tasks import pretraining
from glossax.tasks.pretraining.objective import Pretraining

_MODULES = (module.name for module in pkgutil.iter_modules(pretraining.__path__, f"{pretraining.__name__}."))

OBJECTIVES: dict[str, type[Pretraining]] = {
    objective.name: objective
    for name in _MODULES
    if name != __name__
    for objective in vars(importlib.import_module(name)).get("OBJECTIVES", ())
}


def find_objective(name: str) -> type[Pretraining]:
    if name not in OBJECTIVES:
        raise UserError(f"pretrain has the tasks {', '.join(OBJECTIVES)}, not {name}")
    return OBJECTIVES[name]
