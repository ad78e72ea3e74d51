"""Builds the archive for the TPU workers: this copy of the code, its dependency versions, and the command to run."""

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
from glossax.messages import UserError, note, warn
from glossax.storage import buckets
from glossax.text.sources import locate

HOME = "glossax-launch"  # the bundle's folder on a worker, relative to the home directory
SCRIPT = f"{HOME}/worker.sh"

_MISTAKE = 2  # the exit status of a UserError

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
    arguments: list[str]  # the command-line arguments that a worker passes to glossax
    workdir: str
    config_file: Path | None
    uses_tfds: bool


def check(arguments: Sequence[str], is_new_machine: bool) -> Command:
    """Checks the user's command line, and returns the command that the workers will run.

    Raises UserError for a mistake that shows without reading the data, such as a bad config. For a new slice
    (`is_new_machine`), a path that exists only on this machine is also a mistake.
    """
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
    """Writes the bundle to `target` as a gzipped tar archive.

    Each entry of `settings` becomes a file of NUL-terminated strings, so that no shell ever parses them.
    """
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
    """Raises UserError if a config value names a file or folder that only this machine has."""
    kind = keys.find(key).kind
    if not source or kind == Kind.VALUE:
        return
    for name in locate.entries(source):
        is_hub_id_or_scheme = kind in (Kind.MODEL, Kind.SCHEME) and not Path(name).expanduser().exists()
        declines_dev = key.endswith(".dev") and name.lower() == "none"
        if not (buckets.is_remote(name) or locate.is_named(name) or is_hub_id_or_scheme or declines_dev):
            raise UserError(f"{key}: the workers will not have {name}; copy it to a gs:// bucket")


def _flags(arguments: Sequence[str]) -> Iterator[tuple[str, Any]]:
    """Yields (flag, value) for each argument. The value is None for an argument that has none."""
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
    """Returns the validated config values."""
    done = _dry_run(arguments)
    if done.returncode:
        raise UserError(_error_of(done))
    return json.loads(done.stdout)


def check_fit(arguments: Sequence[str], accelerator: str) -> None:
    """Prints the run's plan for a slice, or raises UserError if the run cannot fit on it."""
    note(f"planning the run for a {accelerator}, which may take a minute")
    done = _dry_run([*arguments, f"--device={accelerator}"])
    if done.returncode == _MISTAKE:
        raise UserError(_error_of(done))
    if done.returncode:  # as when only the workers may read the model's bucket
        warn(f"the run could not be planned, so it may not fit: {_error_of(done)}")
    else:
        note(done.stdout.strip())


def _dry_run(arguments: Sequence[str]) -> subprocess.CompletedProcess[str]:
    """It is a subprocess because it imports JAX, which would enlarge this process."""
    command = [sys.executable, "-P", "-m", "glossax", *arguments, "--dry_run"]
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def _error_of(done: subprocess.CompletedProcess[str]) -> str:
    return done.stderr.strip().rpartition("error: ")[2]


def _source_files() -> Iterator[tuple[str, Path]]:
    """Yields (path in an installed package, path on disk) for each of the package's files, committed or not."""
    package = Path(importlib.import_module("glossax").__path__[0])
    for folder, _, names in sorted(os.walk(package, followlinks=True)):
        for path in sorted(Path(folder, name) for name in names):
            name = path.relative_to(package).as_posix()
            if not re.search(r"(^|/)(\.|__pycache__)", name):
                yield f"glossax/{name}", path


def _pinned(with_tfds: bool) -> Iterator[str]:
    """Yields a requirement for each direct dependency, pinned to the version installed here. JAX gets `[tpu]`."""
    for requirement in importlib.metadata.requires("glossax") or ():
        is_wanted = "extra ==" not in requirement or (with_tfds and requirement.endswith('"tfds"'))
        if is_wanted and (match := re.match(r"([\w.-]+)(\[.*\])?", requirement)):
            extras = "[tpu]" if match[1] == "jax" else match[2] or ""
            with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                requirement = f"{match[1]}{extras}=={importlib.metadata.version(match[1]).partition('+')[0]}"
            yield requirement.partition("; extra ==")[0]
