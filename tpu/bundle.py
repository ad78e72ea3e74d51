"""What the workers are sent: this copy of the code, the versions of its dependencies, and the command to run."""

import contextlib
import importlib
import importlib.metadata
import io
import json
import os
import re
import subprocess
import sys
import tarfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from glossax.configs import keys
from glossax.configs.keys.key import Kind
from glossax.messages import UserError
from glossax.storage import buckets
from glossax.text.sources import locate

HOME = "glossax-launch"  # on a worker, within its home
SCRIPT = f"{HOME}/worker.sh"

_PROJECT = """[project]
name = "glossax"
version = {version}
dependencies = {dependencies}

[tool.setuptools.packages.find]
include = ["glossax*"]

[tool.setuptools.package-data]
"*" = ["*"]
"""


class Command(NamedTuple):
    arguments: list[str]  # as a worker gives them to glossax
    workdir: str
    config_file: Path | None
    uses_tfds: bool


def check(arguments: Sequence[str], is_new_machine: bool) -> Command:
    """Refuse here what would fail on the workers, as far as that can be told without the data."""
    if not arguments or arguments[0] not in ("pretrain", "finetune"):
        raise UserError("after --, give the command to run: pretrain or finetune, and its flags")
    flags = dict(_flags(arguments))
    values = _config_values(arguments)
    if is_new_machine:
        if not buckets.is_remote(flags["--workdir"]):
            raise UserError("the slice is deleted when the run ends, so --workdir must be a gs:// folder")
        for key, source in values.items():
            _check_reachable(key, source)

    config = locate.one_file(flags["--config"]) if flags["--config"].endswith(".py") else None
    sent = [flag if value is None else f"{flag}={value}" for flag, value in _flags(arguments)]
    sent = [f"--config={HOME}/config.py" if config and word.startswith("--config=") else word for word in sent]
    return Command(sent, flags["--workdir"].rstrip("/"), config, "tfds:" in json.dumps(values))


def write(target: Path, command: Command, settings: Mapping[str, Sequence[str]]) -> None:
    """`settings` become files of words, each ended by a zero byte, so that no shell ever parses them."""
    contents = {name: "".join(f"{word}\0" for word in words).encode() for name, words in settings.items()}
    contents["worker.sh"] = Path(__file__).with_name("worker.sh").read_bytes()
    if command.config_file:
        contents["config.py"] = command.config_file.read_bytes()
    contents |= {f"source/{name}": path.read_bytes() for name, path in _source_files()}
    project = {"version": importlib.metadata.version("glossax"), "dependencies": list(_pinned(command.uses_tfds))}
    contents["source/pyproject.toml"] = _PROJECT.format(**{k: json.dumps(v) for k, v in project.items()}).encode()

    with tarfile.open(target, "w:gz") as archive:
        for name, content in contents.items():
            entry = tarfile.TarInfo(f"{HOME}/{name}")
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def _check_reachable(key: str, source: Any) -> None:
    """Refuse a config value that names something which only this machine has."""
    kind = keys.find(key).kind
    if not source or kind == Kind.VALUE:
        return
    for name in locate.entries(source):
        is_hub_id_or_scheme = kind in (Kind.MODEL, Kind.SCHEME) and not Path(name).expanduser().exists()
        declines_dev = key.endswith(".dev") and name.lower() == "none"
        if not (buckets.is_remote(name) or locate.is_named(name) or is_hub_id_or_scheme or declines_dev):
            raise UserError(f"{key}: the workers will not have {name}; copy it to a gs:// bucket")


def _flags(arguments: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """Each word, with its value if it is a flag that has one."""
    words = iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if equals:
            yield flag, value
        elif flag in ("--config", "--workdir"):
            yield flag, next(words, "")
        else:
            yield flag, None


def _config_values(arguments: Sequence[str]) -> dict[str, Any]:
    """The checked config, from a dry run in another process: the check imports JAX, and this process stays small."""
    command = [sys.executable, "-P", "-m", "glossax", *arguments, "--dry_run"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise UserError(done.stderr.strip().rpartition("error: ")[2])
    return json.loads(done.stdout)


def _source_files() -> Iterator[tuple[str, Path]]:
    """The package's files as they are on disk, committed or not, each with its path in an installed package."""
    package = Path(importlib.import_module("glossax").__path__[0])
    for folder, _, names in sorted(os.walk(package, followlinks=True)):
        for path in sorted(Path(folder, name) for name in names):
            name = path.relative_to(package).as_posix()
            if not re.search(r"(^|/)(\.|__pycache__)", name):
                yield f"glossax/{name}", path


def _pinned(with_tfds: bool) -> Iterator[str]:
    """Each direct dependency at the version that is installed here, and JAX with its TPU library."""
    for requirement in importlib.metadata.requires("glossax") or ():
        is_wanted = "extra ==" not in requirement or (with_tfds and requirement.endswith('"tfds"'))
        if is_wanted and (match := re.match(r"([\w.-]+)(\[.*\])?", requirement)):
            extras = "[tpu]" if match[1] == "jax" else match[2] or ""
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                requirement = f"{match[1]}{extras}=={importlib.metadata.version(match[1]).partition('+')[0]}"
            yield requirement.partition("; extra ==")[0]
