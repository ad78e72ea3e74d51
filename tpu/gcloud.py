"""The gcloud commands that the launcher uses."""

import contextlib
import dataclasses
import json
import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from glossax.messages import UserError

# The TPU runtime version for each prefix of an accelerator type.
RUNTIMES = {
    "v4-": "tpu-ubuntu2204-base",
    "v5p-": "v2-alpha-tpuv5",
    "v5litepod-": "v2-alpha-tpuv5-lite",
    "v6e-": "v2-alpha-tpuv6e",
}

NODE, QUEUE = "tpu-vm", "queued-resources"

# The labels on the resources that the launcher creates: a hash of the run folder's path, and the kind of resource
# (NODE or QUEUE) that holds the slice.
RUN_LABEL, KIND_LABEL = "glossax-run", "glossax-kind"


class GcloudError(OSError):
    def __init__(self, command: Sequence[str], output: str) -> None:
        super().__init__(f"`{shlex.join(command[:6])}` failed:\n{output.strip()[-3000:]}")
        self.output = output


@dataclasses.dataclass(frozen=True, kw_only=True)
class Slice:
    """A TPU slice by name and zone. It need not exist yet."""

    name: str
    zone: str
    project: str
    dry_run: bool = False  # print each command in place of running it

    def __post_init__(self) -> None:
        for flag in ("name", "zone"):
            value = getattr(self, flag)
            if not re.fullmatch("[a-z][a-z0-9-]{0,49}", value):
                raise UserError(f"--{flag}={value}: it takes up to 50 small letters, digits and hyphens, from a letter")

    def describe(self, kind: str) -> dict[str, Any] | None:
        """Returns gcloud's description of the resource, or None if it does not exist."""
        try:
            return json.loads(self._tpus(kind, "describe", self.name, "--format=json") or "null")
        except GcloudError as error:
            if "NOT_FOUND" not in error.output:
                raise
            return None

    def create(
        self, kind: str, accelerator: str, runtime: str, spot: bool, labels: Mapping[str, str], startup: Path
    ) -> None:
        """Creates the slice. For a queued resource this returns at once, before the slice exists."""
        own = [f"--node-id={self.name}", f"--runtime-version={runtime}"] if kind == QUEUE else [f"--version={runtime}"]
        self._tpus(
            kind,
            "create",
            self.name,
            f"--accelerator-type={accelerator}",
            *own,
            *(["--spot"] if spot else []),
            f"--labels={','.join(f'{key}={value}' for key, value in labels.items())}",
            f"--metadata-from-file=startup-script={startup}",
            "--scopes=https://www.googleapis.com/auth/cloud-platform",
        )

    def deletion(self, kind: str, name: str | None = None) -> list[str]:
        flags = ["--force"] if kind == QUEUE else []
        return self._command(kind, "delete", name or self.name, *flags)

    def delete(self, kind: str) -> None:
        try:
            self._run(self.deletion(kind))
        except GcloudError as error:
            if "NOT_FOUND" not in error.output:
                raise

    def ssh(self, words: Sequence[str], worker: str = "all") -> str:
        """Runs a command on workers, and returns its output.

        gcloud repeats the command if the connection fails, so it must be safe to run twice.
        """
        return self._tpus(NODE, "ssh", self.name, f"--worker={worker}", f"--command={shlex.join(words)}")

    def copy(self, path: Path) -> None:
        """Copies a file to each worker's home folder."""
        self._tpus(NODE, "scp", str(path), f"{self.name}:{path.name}", "--worker=all", env=_for_copying())

    def read_object(self, url: str) -> str | None:
        try:
            return self._run(["gcloud", "storage", "cat", url, f"--project={self.project}"]) or None
        except GcloudError as error:
            if not re.search("matched no objects|not found|404", error.output, re.IGNORECASE):
                raise
            return None

    def _command(self, *words: str) -> list[str]:
        return ["gcloud", "compute", "tpus", *words, f"--project={self.project}", f"--zone={self.zone}", "--quiet"]

    def _tpus(self, *words: str, env: Mapping[str, str] | None = None) -> str:
        return self._run(self._command(*words), env)

    def _run(self, command: Sequence[str], env: Mapping[str, str] | None = None) -> str:
        if self.dry_run:
            print(shlex.join(command))
            return ""
        try:
            done = subprocess.run(
                command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
            )
        except FileNotFoundError:
            raise UserError("gcloud is not installed; see https://cloud.google.com/sdk/docs/install") from None
        if done.returncode:
            raise GcloudError(command, done.stdout + done.stderr)
        return done.stdout


def _for_copying() -> dict[str, str]:
    """Returns the environment for `scp`, without `SSH_AUTH_SOCK` unless the ssh-agent holds gcloud's key.

    gcloud refuses to copy to several workers if the agent holds only other keys. With no agent, it reads the key file.
    An agent that does hold the key is kept, since the key file may need a passphrase.
    """
    environment, public_key = dict(os.environ), Path.home() / ".ssh" / "google_compute_engine.pub"
    with contextlib.suppress(OSError):
        held = subprocess.run(["ssh-add", "-L"], capture_output=True, text=True, errors="replace").stdout.split()
        if any(key in held for key in public_key.read_text().split()[1:2]):
            return environment
    environment.pop("SSH_AUTH_SOCK", None)
    return environment


def labels(node: Mapping[str, Any] | None, queue: Mapping[str, Any] | None) -> dict[str, str]:
    """Returns the labels of a slice, or of the slice that a queued resource will create."""
    specs = (queue or {}).get("tpu", {}).get("nodeSpec") or [{}]
    return (node or specs[0].get("node", {})).get("labels", {})
