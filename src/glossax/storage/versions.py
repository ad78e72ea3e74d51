"""The version of the format in which runs, studies, adaptations and models are stored."""

import os
from pathlib import Path
from typing import Any

from glossax.messages import UserError
from glossax.storage import files

FORMAT_VERSION = 2


def read_versioned(path: Path, folder: str | os.PathLike[str]) -> Any:
    """Returns the contents of a JSON file. Raises UserError, naming `folder`, if its `format_version` is too new."""
    record = files.read_json(path)
    version = record.get("format_version", FORMAT_VERSION) if isinstance(record, dict) else FORMAT_VERSION
    if not isinstance(version, int):
        raise UserError(f"{path}: format_version should be a whole number, and is {version!r}")
    if version > FORMAT_VERSION:
        raise UserError(f"{folder} was written by a newer glossax; upgrade to read it")
    return record
