"""From a command's flags, as the command line or a function's keywords give them, to the dataclass that checks them."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any, TypeVar

from glossax.messages import UserError

Options = TypeVar("Options")


def from_keywords(kind: type[Options], flags: Mapping[str, Any]) -> Options:
    """A flag that is None keeps its default."""
    if unknown := flags.keys() - set(names := _names(kind)):
        raise UserError(f"{min(unknown)} is no flag; they are {', '.join(names)}")
    given = {name: value for name, value in flags.items() if value is not None}
    return kind(**{name: os.fspath(own) if isinstance(own, os.PathLike) else own for name, own in given.items()})


def from_arguments(kind: type[Options], arguments: object) -> Options:
    """Takes only the parsed arguments that `kind` has a field for."""
    return from_keywords(kind, {name: getattr(arguments, name, None) for name in _names(kind)})


def _names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]
