"""Whether a command describes the run that its folder already holds."""

import itertools
import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from glossax.configs import PRESETS, keys
from glossax.configs.keys.key import Affects, Kind
from glossax.messages import UserError, note
from glossax.storage import buckets, files
from glossax.storage.files import File
from glossax.train.folder.run_folder import RunFolder
from glossax.workflows.defaults import Defaults
from glossax.workflows.settings import Settings, Values, flatten, preset_values

Checksums = dict[str, dict[str, str]]  # by key, and then by file


def as_begun(settings: Settings, run: RunFolder) -> Settings:
    """Where the command leaves a key to its default, a run that has begun keeps the value that it began with."""
    if (record := run.read_record()) is None:
        return settings
    values, stored = settings.values, stored_values(record)
    preset = values["preset"]
    kept = {}
    if preset == stored["preset"]:
        today = preset_values(preset)
        outdated = Defaults(record).outdated(preset)
        kept = {key: was for key, was in outdated.items() if stored[key] == was and values.get(key) == today.get(key)}
    if kept and not run.has_finished:
        note(f"keeping the defaults that this run began with: {listed(kept)}")
    chosen = {key: stored[key] for key in record.get("chosen", ()) if (values | kept).get(key) is None}
    return settings.but(kept | chosen)


def stored_values(record: dict[str, Any]) -> Values:
    """The stored config of a run, with defaults for the keys that have been added since it began."""
    return Defaults(record).of(record["config"]["preset"]) | flatten(record["config"])


def checksums_of(paths: Mapping[str, Sequence[File]]) -> Checksums:
    return {key: {str(path): files.checksum(path) for path in own} for key, own in paths.items()}


def listed(values: Values) -> str:
    return ", ".join(f"{key}={value}" for key, value in values.items())


def check_same_run(run: RunFolder, record: dict[str, Any], settings: Settings, checksums: Checksums) -> None:
    stored = stored_values(record)
    if "defaults" not in record:  # glossax 0.1.0 guessed the columns of some files that must now have them named
        stored |= {
            key: value for key, value in settings.values.items() if key.endswith(".columns") and not stored.get(key)
        }
    if found := differences(stored, settings.values, record["data_checksums"], checksums):
        lines = "".join(f"\n  {difference}" for difference in found)
        advice = "to continue from that run's model" if run.has_model else "to start again"
        command = _new_command(run, settings.given)
        raise UserError(f"{run} holds a different run:{lines}\nUse a new folder; {advice}:\n  {command}")


def affects_result(key: str) -> bool:
    return keys.find(key).affects != Affects.NOTHING


def differences(stored: Values, values: Values, stored_checksums: Checksums, checksums: Checksums) -> list[str]:
    """A line for each change that affects the result. Files are compared by their contents, not by their paths."""
    found = [
        f"{key}: was {stored.get(key)}, now {values.get(key)}"
        for key in values | stored
        if affects_result(key) and key not in checksums and not _same(key, stored.get(key), values.get(key))
    ]
    for key, now in checksums.items():
        before = stored_checksums.get(key, {})
        if list(before.values()) == list(now.values()):
            continue
        if list(before) == list(now):
            found += [f"{key}: {name} has changed" for name in now if now[name] != before[name]]
        else:
            found.append(f"{key}: was {_summary(before)}, now {_summary(now)}")
    return found


def _same(key: str, stored: Any, value: Any) -> bool:
    if keys.find(key).kind == Kind.MODEL and stored and value:
        return os.path.realpath(stored) == os.path.realpath(value)
    return bool(stored == value)


def _summary(checksums: dict[str, str]) -> str:
    names = list(checksums)
    return (", ".join(names[:3]) or "nothing") + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _new_command(run: RunFolder, values: Values) -> str:
    usual = preset_values(values["preset"])
    place = str(run) if buckets.is_remote(str(run)) else os.path.abspath(str(run))  # noqa: PTH100
    if run.has_model:
        values = values | {"model": place, "tokenizer": None, "architecture": usual["architecture"]}
    changed = [f"--config.{key}={value}" for key, value in values.items() if value not in (None, usual.get(key))]
    names = (f"{place}-{number}" for number in itertools.count(2))
    workdir = next(name for name in names if not os.path.lexists(name))
    command = ["glossax", PRESETS[values["preset"]], f"--config={values['preset']}", *changed, f"--workdir={workdir}"]
    return shlex.join(command)
