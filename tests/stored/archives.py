"""Archives of the folders that each format stored. One that has been released never changes."""

import json
import signal
import tarfile
from pathlib import Path
from unittest import mock

from glossax.cli import main
from glossax.studies.cells import worker
from glossax.train.log import Log

# `adapt` stores absolute paths. An archive has this in place of its own folder.
FOLDER = "@FOLDER@"

# `adapt` names its trials for their model, so that must have one name everywhere: a hub id, in a cache of our own.
HUB_ID, HUB_CACHE = "stored/narrow", "hub"


def path_of(name):
    return Path(__file__).resolve().with_name(f"{name}.tar.xz")


def unpacked(name, folder, monkeypatch):
    """Works in a copy of the archive, and returns what its folders gave when it was made."""
    with tarfile.open(path_of(name)) as file:
        file.extractall(folder)
    monkeypatch.chdir(folder)
    replace_in_records(FOLDER, str(folder))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(folder / HUB_CACHE))
    monkeypatch.setattr(worker, "launch", lambda job, lock: worker.execute(job))
    return json.loads(Path("expected.json").read_text())


def replace_in_records(old, new):
    for path in (*Path().rglob("*.json"), *Path().rglob("*.py")):
        path.write_text(path.read_text().replace(old, new))


def interrupted(arguments, step, run=1):
    """Run a command until that step of the `run`th of its runs."""
    started = []

    def advance(_, now, values):
        if now == 1:
            started.append(now)
        if (len(started), now) == (run, step):
            signal.raise_signal(signal.SIGINT)

    with mock.patch.object(Log, "advance", advance):
        assert main(arguments) == 130
